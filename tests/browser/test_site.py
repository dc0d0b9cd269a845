import json
import re
from pathlib import Path
from urllib.parse import urldefrag
from urllib.request import urlopen

import matplotlib.pyplot as plt
import pytest
from axe_playwright_python.sync_playwright import Axe

from fairrl.display import Dropdown, Slider, explore, explorer

BOOK = Path(__file__).parents[2] / "book"
CHAPTERS = sorted(path.stem for path in BOOK.glob("*.ipynb"))
PAGES = CHAPTERS + sorted(path.stem for path in BOOK.glob("*.md"))


def visit(page, site, name):
    """Open a page, unfold it, and wait for its mathematics."""
    page.goto(f"{site}book/{name}.html")
    page.evaluate("window.MathJax?.startup?.promise")
    page.locator("article details").evaluate_all("all => all.forEach(d => d.open = true)")
    folded = page.locator("article .toggle-hidden")
    folded.evaluate_all("all => all.forEach(d => d.classList.remove('toggle-hidden'))")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_sound(page, site, name):
    visit(page, site, name)
    article = page.locator("article.bd-article")
    assert article.locator("mjx-container").count() == article.locator(".math").count()
    assert article.locator('mjx-merror, mjx-mtext[style*="red"]').count() == 0
    prose = "\n".join(article.locator("p, td, h1, h2").all_inner_texts())
    assert not re.findall(r".*(?:\\[a-z(\[]|\$|:::|\*\*).*", prose)
    assert article.locator(".stderr, .traceback").count() == 0
    assert not re.findall(
        r"<\w[\w.]*[ :].*>|Text\(", "\n".join(article.locator(".text_plain").all_inner_texts())
    )
    for image in article.locator("img").all():
        assert len(image.get_attribute("alt").split()) >= 8 and image.evaluate(
            "i => i.naturalWidth"
        )

    links = article.locator("a[href]").evaluate_all("links => links.map(a => a.href)")
    for address, anchor in {urldefrag(link) for link in links if link.startswith(site)}:
        with urlopen(address) as reply:
            assert not anchor or f'id="{anchor}"' in reply.read().decode()
    assert len(page.request.get(page.url).body()) < 2_000_000

    for theme, width in [("light", 1280), ("dark", 360)]:
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate(
            "t => Object.assign(document.documentElement.dataset, {theme: t, mode: t})", theme
        )
        page.wait_for_function("document.getAnimations().length === 0")  # the theme's transitions
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        # The theme cuts off an inline formula that is wider than its line.
        cut = "f => f.offsetWidth > f.closest('.math').offsetWidth + 2"
        formulas = article.locator("span.math mjx-math")
        assert not formulas.evaluate_all(f"all => all.filter({cut}).length")
        found = Axe().run(page, "article.bd-article", {"preload": False}).response["violations"]
        serious = [v for v in found if v["impact"] in ("serious", "critical")]
        assert not [
            (theme, v["id"], v["nodes"][0]["html"][:150], v["nodes"][0]["failureSummary"])
            for v in serious
        ]
    assert not page.faults


@pytest.mark.parametrize("name", CHAPTERS)
def test_every_control_changes_its_picture_from_the_keyboard(page, site, name):
    visit(page, site, name)
    explorers = page.locator(".fairrl-explore")
    assert explorers.count() >= 1
    for root in explorers.all():
        page.wait_for_function("root => root.dataset.ready", arg=root.element_handle())
        image = root.locator("img")
        for control in root.locator("input, select").all():
            opening, before = control.input_value(), image.get_attribute("src")
            forward, back = (
                ("ArrowRight", "ArrowLeft")
                if control.get_attribute("type")
                else ("ArrowDown", "ArrowUp")
            )
            forward, back = (forward, back) if opening == "0" else (back, forward)
            control.press(forward)
            assert control.input_value() != opening and image.get_attribute("src") != before
            image.evaluate("image => image.decode()")
            control.press(back)
            assert image.get_attribute("src") == before
    assert page.url.endswith(f"{name}.html") and not page.faults


def test_the_right_frame_is_shown_and_names_stay_text(page, monkeypatch):
    def draw(size, name):
        figure = plt.figure(figsize=(1, 1))
        figure.set_gid(f"frame-{size}-{len(name)}")
        return figure

    shown, names = [], ["<b>", "$x_1$", "Zoë</script>"]
    monkeypatch.setenv(explorer.STATIC, "1")
    monkeypatch.setattr(explorer, "display", shown.append)
    explore(draw, '"<i>', size=Slider("<u>", [1, 2, 3, 4], start=2), name=Dropdown("Who", names))
    page.set_content(shown[0].data)
    page.wait_for_selector("[data-ready]")
    assert page.locator("option").all_inner_texts() == names
    assert page.locator("b, u, i").count() == 0 and page.get_attribute("img", "alt") == '"<i>'
    assert "frame-2-3" in page.get_attribute("img", "src")
    page.get_by_label("<u>").fill("3")
    page.get_by_label("Who").select_option(label="$x_1$")
    assert "frame-4-5" in page.get_attribute("img", "src")


def test_the_contents_open_on_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(site)
    page.locator(".primary-toggle:visible").first.click()
    page.locator(".bd-sidebar-primary").get_by_text("Three kinds of envy").click()
    page.wait_for_url("**/04-envy.html")
    assert not page.faults


def test_search(page, site):
    visit(page, site, "welcome")
    page.locator(".search-button__button:visible").first.click()
    page.keyboard.type("Farkas\n")
    page.locator("#search-results").get_by_text("When a fair scheme exists").first.click()
    page.wait_for_url("**/05-existence.html*")
    assert not page.faults


def test_a_chapter_can_be_downloaded(page, site):
    visit(page, site, "04-envy")
    page.locator(".dropdown-download-buttons").hover()
    link = page.locator(".btn-download-source-button")
    assert link.is_visible()
    notebook = json.loads(page.request.get(link.evaluate("a => a.href")).body())
    assert notebook == json.loads((BOOK / "04-envy.ipynb").read_text(encoding="utf-8"))
