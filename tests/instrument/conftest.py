import os

import pytest

import agenteye
from tests.instrument.provider import Provider


@pytest.fixture
def provider(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("AWS_", "GOOGLE_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with Provider() as server:
        yield server


@pytest.fixture
def events():
    """What is recorded while `instrument()` is on."""
    with agenteye.testing.capture() as captured, agenteye.instrument():
        yield captured


@pytest.fixture
def read(home):
    """Switch `instrument()` on, and give a function that reads what has been recorded by then."""

    def reader():
        assert agenteye.flush(60)
        return agenteye.open(home)

    with agenteye.instrument():
        yield reader
