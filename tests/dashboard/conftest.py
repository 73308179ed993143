import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.dashboard import awkward as awkward_sessions
from tests.dashboard.releases import publish_releases
from tests.dashboard.running import dashboard

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A dashboard on the demo's history, which stands still."""
    folder = tmp_path_factory.mktemp("demo")
    script = "import pathlib, sys, agenteye._demo as demo; demo.record_history(pathlib.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", script, folder], check=True)
    with dashboard("ui", "--home", folder) as running:
        running.wait_until_indexed()
        yield running


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    awkward_sessions.publish_all(folder)
    with dashboard("ui", "--home", folder) as running:
        running.wait_until_indexed()
        yield running


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    publish_releases(folder)
    with dashboard("ui", "--home", folder) as running:
        running.wait_until_indexed()
        yield running


@pytest.fixture
def fresh(home):
    """A dashboard on the test's own empty folder."""
    with dashboard("ui") as running:
        yield running


@pytest.fixture
def visit(browser):
    """Open a page. A script error or a breach of the content policy fails the test."""
    complaints = []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            complaints.append(message.text)

    def open_page(server, path, width=1440, **options):
        stored = [{"name": "agenteye key ", "value": server.token}]
        signed_in = {"cookies": [], "origins": [{"origin": server.url, "localStorage": stored}]}
        context = stack.enter_context(
            browser.new_context(viewport={"width": width, "height": 800}, storage_state=signed_in, **options)
        )
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        if not options.get("java_script_enabled", True):
            path += f"&token={server.token}"
        page.goto(server.url + path)
        return page

    with ExitStack() as stack:
        yield open_page
    assert not complaints
