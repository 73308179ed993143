import os
import socket
import sys
from functools import partial

import pytest

import agenteye
from tests.record import programs

if sys.platform == "win32" and "WINEPREFIX" in os.environ:  # Anthropic's client sets what Wine 8 lacks.
    del socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT


@pytest.fixture
def run(tmp_path):
    return partial(programs.run, tmp_path)


@pytest.fixture
def start(tmp_path):
    started = []

    def start_program(*args, **options):
        started.append(programs.start(tmp_path, *args, **options))
        return started[-1]

    yield start_program
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def written(home):
    """Flush, and read what this process has written."""

    def read():
        assert agenteye.flush(60)
        return programs.published(home)

    return read


@pytest.fixture
def events(agenteye_events):
    return agenteye_events
