import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.commands import run
from tests.dashboard import awkward as awkward_sessions
from tests.dashboard.releases import publish_releases
from tests.dashboard.running import dashboard

TOKEN = "the-key-of-the-shared-tab"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A dashboard on the demo's history, which stands still."""
    folder = tmp_path_factory.mktemp("demo")
    script = "import pathlib, sys, agenteye._demo as demo; demo.record_history(pathlib.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", script, folder], check=True)
    with dashboard("ui", "--home", folder, AGENTEYE_UI_TOKEN=TOKEN) as running:
        running.wait_until_indexed()
        yield running


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    awkward_sessions.publish_all(folder)
    with dashboard("ui", "--home", folder, AGENTEYE_UI_TOKEN=TOKEN) as running:
        running.wait_until_indexed()
        yield running


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    publish_releases(folder)
    with dashboard("ui", "--home", folder, AGENTEYE_UI_TOKEN=TOKEN) as running:
        running.wait_until_indexed()
        yield running


@pytest.fixture
def fresh(home):
    """A dashboard on the test's own empty folder."""
    with dashboard("ui", AGENTEYE_UI_TOKEN=TOKEN) as running:
        yield running


@pytest.fixture(scope="module")
def shared_tab(browser):
    """A new tab takes a process and an empty cache, which cost more than most tests."""
    with browser.new_context() as context:
        context.add_init_script(f"if (location.port) localStorage.setItem('agenteye key ', '{TOKEN}')")
        yield context.new_page()


@pytest.fixture
def visit(browser, home, request):
    """Open a page. A script error or a breach of the content policy fails the test."""
    complaints, pages = [], []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            complaints.append(message.text)

    def note_error(error):
        complaints.append(str(error))

    def new_page(server, options):
        if server.token == TOKEN and not options and not pages:
            page = request.getfixturevalue("shared_tab")
            stack.callback(_reset, page)
            return page
        stored = [{"name": "agenteye key ", "value": server.token}]
        signed_in = {"cookies": [], "origins": [{"origin": server.url, "localStorage": stored}]}
        return stack.enter_context(browser.new_context(storage_state=signed_in, **options)).new_page()

    def open_page(server, path, width=1440, **options):
        if server.base_dir == home and any(home.glob("events/*.jsonl")):
            run("status", status=None)  # It indexes, so the page never comes before what the test published.
        pages.append(page := new_page(server, options))
        page.set_viewport_size({"width": width, "height": 800})
        for event, listener in ("console", note), ("pageerror", note_error):
            page.on(event, listener)
            stack.callback(page.remove_listener, event, listener)
        if not options.get("java_script_enabled", True):
            path += f"&token={server.token}"
        page.goto(server.url + path)
        return page

    with ExitStack() as stack:
        yield open_page
    assert not complaints


def _reset(page):
    page.unroute_all()
    page.context.set_offline(False)
    page.mouse.move(0, 0)
    page.evaluate(
        "() => { if (location.port) for (const kept of [localStorage, sessionStorage]) kept.clear() }"
    )
    with page.expect_navigation():
        page.evaluate("location = 'about:blank'")  # With `goto`, Chromium would start another process.
