import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

CHAPTER = Path(__file__).parents[2] / "book" / "04-envy.ipynb"


@pytest.fixture
def lab(tmp_path):
    """The address of one chapter, alone in a folder, in a real JupyterLab."""
    shutil.copy(CHAPTER, tmp_path)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, token = probe.getsockname()[1], secrets.token_hex()
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    private = dict.fromkeys(
        ["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"], str(tmp_path / ".jupyter")
    )
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | private) as server:
        for _ in range(300):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/lab/tree/{CHAPTER.name}?token={token}"
        server.terminate()


def test_a_widget_moves_under_a_live_kernel(page, lab):
    page.set_viewport_size({"width": 1280, "height": 12_000})  # JupyterLab draws only what shows
    page.goto(lab)
    status = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
    page.wait_for_function(f"{status} === 'idle'", timeout=90_000)
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
    image = page.locator("img.widget-image")
    image.wait_for(timeout=90_000)
    for move in (
        lambda: page.locator(".noUi-handle").first.press("ArrowRight"),
        lambda: page.get_by_label("Fined for going right").select_option(label="both"),
    ):
        before = image.get_attribute("src")
        move()
        expect(image).not_to_have_attribute("src", before, timeout=30_000)
    page.wait_for_function("image => image.naturalWidth > 0", arg=image.element_handle())

    # JupyterLab draws cells when it is idle, and each shows its source for a moment first.
    cells = json.loads(CHAPTER.read_text(encoding="utf-8"))["cells"]
    prose = sum(cell["cell_type"] == "markdown" for cell in cells)
    expect(page.locator(".jp-MarkdownCell:has(.myst)")).to_have_count(prose, timeout=90_000)
    text = page.locator(".jp-Notebook").inner_text()
    assert ":::" not in text and "Traceback" not in text
