"""A real dashboard process and a real browser, for tests and benchmarks."""

import shutil
import signal
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

from tests.backends import require, wait_for
from tests.commands import start

_NO_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP eye.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Dashboard:
    def __init__(self, process):
        self.process = process
        self.base_dir = Path(process.stdout.readline().removeprefix("Watching ").strip())
        self.link = process.stdout.readline().removeprefix("Open ").strip()
        assert self.link, "The dashboard did not start"
        self.port = urlsplit(self.link).port
        self.url = f"http://127.0.0.1:{self.port}"
        (self.token,) = parse_qs(urlsplit(self.link).query)["token"]
        self.authorization = f"Bearer {quote(self.token)}"

    def request(self, path, method="GET", **headers):
        """The response, with its body as `text`. No key is sent, and no redirect followed."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def get(self, path):
        return self.request(path, Authorization=self.authorization)

    def wait_until_indexed(self, timeout=60):
        wait_for(lambda: "<progress" not in self.get("/rejected").text, "the folder to be read", timeout)


@contextmanager
def dashboard(*arguments, new_python=False, **variables):
    """Run `agenteye ARGUMENTS` on a free port. Ask for a `new_python` where its start or end is the point."""
    command = list(arguments)
    if "--port" not in command:
        command += ["--port", "0"]
    if "BROWSER" not in variables:
        command.append("--no-browser")
    with start(*command, env=variables, new_python=new_python) as process:
        try:
            yield Dashboard(process)
        finally:
            process.send_signal(signal.SIGTERM)


@contextmanager
def chromium():
    names = "chromium-headless-shell", "chromium", "chromium-browser"  # The first takes the least CPU.
    program = require(next(filter(None, map(shutil.which, names)), None), "Chromium, on PATH,")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_NO_TRAFFIC)
