"""The book's house rules, the package's structure, and the README."""

import ast
import inspect
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CHAPTERS = sorted((ROOT / "book").glob("*.ipynb"))
CORE = {"errors", "inputs", "results", "progress", "validation", "mdp", "policies", "dynamic"}
MAY_IMPORT = dict.fromkeys(CORE, CORE) | {
    "welfare": {"inputs"},
    "readers": CORE,
    "teaching": CORE,
    "planning": CORE | {"welfare"},
    "learning": CORE | {"welfare", "planning", "readers"},
    "examples": CORE | {"teaching"},
    "display": CORE | {"teaching"},
}


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_keeps_the_house_rules(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    prose, code = (
        "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == kind)
        for kind in ("markdown", "code")
    )
    assert len(re.sub(r"\$\$.*?\$\$|\$.*?\$|^:.*?$", "", prose, flags=re.S | re.M).split()) >= 1500
    assert prose.count("{exercise}") == prose.count("{solution}") >= 3
    assert "{prf:proof}" in prose or "The full proof" in prose
    assert "explore(" in code and code.count("assert ") >= 8
    assert not any(cell.get("outputs") for cell in cells)
    # These three swallow exceptions, so a broken cell would pass.
    assert not re.search(r"interact\(|interactive_output|Output\(", code)
    assert path.stem in (ROOT / "_toc.yml").read_text()


@pytest.mark.parametrize(
    "path",
    sorted((ROOT / "fairrl").rglob("*.py"))[1:],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_imports_point_one_way(path):
    part = path.relative_to(ROOT / "fairrl").parts[0].removesuffix(".py")
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    names = [
        f"{n.module}.{a.name}" for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names
    ]
    used = {name.split(".")[1] for name in names if name.startswith("fairrl.")}
    handed_on = {"readers"} if part == "mdp" else set()  # by from_table and to_table, when called
    assert used <= MAY_IMPORT[part] | {part} | handed_on


def test_importing_loads_nothing_slow():
    script = "import sys, fairrl; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"matplotlib", "ipywidgets", "cvxpy", "pandas", "gymnasium"}


@pytest.mark.parametrize(
    "module", ["", ".teaching", ".planning", ".learning", ".examples", ".display"]
)
def test_every_public_name_is_in_the_reference_with_an_example(module):
    package = import_module("fairrl" + module)
    reference = (ROOT / "book" / "api.md").read_text(encoding="utf-8")
    whole = f"automodule:: fairrl{module}\n   :members:\n" in reference
    for name in package.__all__:
        thing = getattr(package, name)
        assert whole or re.search(rf"\b{name}\b", reference), name
        assert (
            not (inspect.isfunction(thing) or inspect.isclass(thing)) or ">>>" in thing.__doc__
        ), name


def test_the_readme_example(capsys):
    example = re.search(
        r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.S
    )[1]
    exec(example, {})
    printed = capsys.readouterr().out.splitlines()
    assert printed == re.findall(r"^print.*# (.*)$", example, re.M) != []
