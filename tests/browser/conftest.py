"""Serve the built site from a sub-path, and open it in the Chromium on PATH."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

BUILD = Path(__file__).parents[2] / "_build"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def site():
    assert (BUILD / "html" / "index.html").exists(), "Run `make book` first."
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=BUILD)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/html/"
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "The browser tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A page on which outside requests are blocked. `page.faults` lists what went wrong."""
    page = browser.new_context(viewport={"width": 1280, "height": 900}).new_page()
    page.faults = faults = []

    def block(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    page.route(
        lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"), block
    )
    page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
    page.on(
        "response",
        lambda reply: reply.status >= 400 and faults.append(f"{reply.status}: {reply.url}"),
    )
    yield page
    page.context.close()
