"""One small interface to a tab of Chromium or of Firefox, with real keys and clicks.

Playwright drives only its own build of Firefox, so the stock one is driven by WebDriver BiDi.
"""

import itertools
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import Error
from websockets.sync.client import connect

from tests.backends import require, wait_for

_NO_TRAFFIC = {
    "network.dns.disabled": True,
    "network.dns.localDomains": "eye.test",
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
}
_QUICK = {"dom.ipc.processPrelaunch.enabled": False, "browser.newtab.preload": False}
_KEYS = {"\n": ("Enter", "\ue007"), "\b": ("Backspace", "\ue003"), "\x1b": ("Escape", "\ue00c")}


class Tab:
    """`run` gives the value of a script's expression, and `type` presses a key for each character."""

    def texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.run(f"{found}.map(each => each.matches('input') ? each.value : each.textContent.trim())")

    def shows(self, selector, *texts):
        """Wait until a selector finds just these texts. Meanwhile, the page may be replaced."""

        def has_them():
            with suppress(Error):
                return self.texts(selector) == list(texts)

        try:
            wait_for(has_them, selector, 30)
        except TimeoutError:
            raise AssertionError(f"{selector} shows {self.texts(selector)}, and not {texts}") from None


class ChromiumTab(Tab):
    def __init__(self, page):
        self._page = page
        self.run, self.click = page.evaluate, page.click

    def goto(self, url):
        self._page.goto(url, wait_until="commit")

    def type(self, keys):
        for key in keys:
            self._page.keyboard.press(_KEYS.get(key, [key])[0])


class FirefoxTab(Tab):
    def __init__(self, send, context):
        self._send, self._context = send, context

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="none")

    def run(self, script):
        expression = f"(async () => JSON.stringify((await ({script})) ?? null))()"
        reply = self._send(
            "script.evaluate", expression=expression, target={"context": self._context}, awaitPromise=True
        )
        if "result" not in reply:
            raise Error(reply["exceptionDetails"]["text"])
        return json.loads(reply["result"]["value"])

    def type(self, keys):
        values = (_KEYS.get(key, [key])[-1] for key in keys)
        self._act("key", [{"type": way, "value": value} for value in values for way in ("keyDown", "keyUp")])

    def click(self, selector):
        element = f"document.querySelector({json.dumps(selector)})"
        self.run(f"{element}.scrollIntoView({{block: 'center'}})")
        box = self.run(f"{element}.getBoundingClientRect()")
        move = {"type": "pointerMove", "x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self._act("pointer", [move, *({"type": way, "button": 0} for way in ("pointerDown", "pointerUp"))])

    def _act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._send("input.performActions", context=self._context, actions=[source])


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count(1)
        self._send("session.new", capabilities={})

    @contextmanager
    def tab(self):
        """With cookies and storage of its own."""
        user = self._send("browser.createUserContext")
        context = self._send("browsingContext.create", type="tab", **user)["context"]
        yield FirefoxTab(self._send, context)
        self._send("browser.removeUserContext", **user)

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        reply = json.loads(self._socket.recv(120))
        if reply["type"] == "error":
            raise Error(reply["message"])
        return reply["result"]


@contextmanager
def firefox():
    program = require(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox, on PATH,")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        settings = (
            f'user_pref("{name}", {json.dumps(on)});\n' for name, on in (_NO_TRAFFIC | _QUICK).items()
        )
        Path(profile, "user.js").write_text("".join(settings))
        command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
        variables = {"HOME": profile, "MOZ_CRASHREPORTER_DISABLE": "1", "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=os.environ | variables, **quiet) as process:
            try:
                announced = Path(profile, "WebDriverBiDiServer.json")
                address = json.loads(
                    wait_for(lambda: announced.exists() and announced.read_text(), "Firefox")
                )
                with connect(
                    f"ws://127.0.0.1:{address['ws_port']}/session", proxy=None, ping_interval=None
                ) as socket:
                    yield Firefox(socket)
            finally:
                process.terminate()
