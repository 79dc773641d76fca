"""A browser that can reach only this machine, and the built site served to it from a sub-path."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

BOOK_DIRECTORY = Path(__file__).resolve().parents[2] / "_book"
PREFIX = "/some/where/"
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


class PrefixRequestHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith(PREFIX):
            self.path = self.path.removeprefix(PREFIX[:-1])
            super().do_GET()
        else:  # the browser requests a favicon by default
            self.send_response(204 if self.path == "/favicon.ico" else 404)
            self.end_headers()

    def log_message(self, *message):
        pass


@pytest.fixture(scope="session")
def book():
    assert (BOOK_DIRECTORY / "index.html").exists(), "Run `make book` first."
    return BOOK_DIRECTORY


@pytest.fixture(scope="session")
def site(book):
    """The base URL of the served site."""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(PrefixRequestHandler, directory=book)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{PREFIX}"
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    assert (chromium := shutil.which("chromium")), "These tests need `chromium` on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[ONLY_LOOPBACK])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        yield context.new_page()
