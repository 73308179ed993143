"""Every test gets a scratch home and default settings, and fails if agenteye swallows an error."""

import gc
import logging
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import agenteye
from agenteye._base import log
from agenteye._record import settings
from tests.backends import require
from tests.dashboard.running import chromium


def pytest_configure():
    # A shell's background jobs ignore Ctrl-C, and so would each process that a test starts and interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since some tests wait for a server's real timers."""
    return (yield) + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported here stays, so spare the garbage collector from walking it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def _homes(tmp_path_factory):
    """One folder for all, since pytest lists its own folder whenever it adds to it."""
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def home(_homes, monkeypatch):
    folder = Path(tempfile.mkdtemp(dir=_homes), "agenteye")
    for name in list(os.environ):
        if name.startswith(("AGENTEYE_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AGENTEYE_HOME", str(folder))
    agenteye.configure(**dict.fromkeys(settings.named))
    yield folder
    agenteye.flush()


@pytest.fixture(autouse=True)
def _logged(request):
    messages = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: record.name == "agenteye" and messages.append(record.getMessage())
    log._reported_at.clear()
    logging.getLogger("agenteye").addHandler(handler)
    yield messages
    logging.getLogger("agenteye").removeHandler(handler)
    assert "logged_warnings" in request.fixturenames or not messages


@pytest.fixture
def logged_warnings(_logged):
    """The warnings that the recorder logs, for a test that expects some."""
    return _logged


@pytest.fixture
def small_disk(tmp_path):
    """A 4 MB file system in a mount namespace of its own, reached through the process that holds it."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    script = f"mount -t tmpfs -o size=4m none {shlex.quote(str(tmp_path))} && echo mounted && exec cat"
    require(shutil.which("unshare"), "unshare")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*unshare, "sh", "-c", script], **pipes) as holder:
        require(holder.stdout.readline(), "A private mount namespace")
        enter = ["nsenter", f"--target={holder.pid}", "--mount"]
        enter += ["--user", "--preserve-credentials"] if os.getuid() else []
        yield Path(f"/proc/{holder.pid}/root{tmp_path}"), enter


# Not for the whole session: Playwright keeps an event loop running, which other tests cannot work beside.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def exact_now(monkeypatch):
    """Make the kit's NOW this moment. Otherwise it is when the tests began, which may be many minutes ago."""
    from tests import kit

    monkeypatch.setattr(kit, "START", int(time.time()) - kit.NOW)
