"""Real Chromium. The app, the API and the bucket are three origins, so CORS applies as it does on AWS."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.pages import LIBRARY, App, Workbench
from tests.support.standins import require_program

expect.set_options(timeout=30_000)


def pytest_itemcollected(item):
    """pytest calls this only for the tests in this folder."""
    item.add_marker(pytest.mark.slow)


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


# Not for the whole session: Playwright runs an event loop in this thread, and asyncio tests need their own.
@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails its test on an uncaught error, or on anything that a CSP had to block."""
    with browser.new_context(viewport={"width": 1280, "height": 760}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack or str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
        assert faults == []


@pytest.fixture(scope="session")
def site(tmp_path_factory, app_listener):
    """A customer's site, with the library among its own files: its folder and its URL."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(LIBRARY / "client", folder / "holdall")
    (folder / "index.html").write_text('<!doctype html><title>App</title><input type="file" multiple>')
    handler = partial(QuietFiles, directory=folder)
    with ThreadingHTTPServer(app_listener.getsockname(), handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = app_listener.dup()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://localhost:{app_listener.getsockname()[1]}"
        server.shutdown()


@pytest.fixture
def session(tenant):
    return tenant.session()


@pytest.fixture
def app(page, site, session):
    return App(page, site[1], session)


@pytest.fixture
def workbench(page):
    return Workbench(page)
