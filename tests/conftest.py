"""Every test gets a scratch home and default settings, and fails if agenteye swallows an error."""

import logging
import os

import pytest

import agenteye
from agenteye._base import log
from agenteye._record import settings


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home") / "agenteye"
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
    assert "troubles" in request.fixturenames or not messages


@pytest.fixture
def troubles(_logged):
    """The warnings that the recorder logs, for a test that expects some."""
    return _logged
