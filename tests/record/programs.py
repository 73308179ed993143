"""Run real programs, and read the spool as a stranger would."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """\
import os, sys, time
import agenteye

def record(n=0, **fields):
    agenteye.event.agent_start(session_id="s", agent_id="a", n=n, **fields)

"""
NO_LOCKS = """
from agenteye._base.platforms import system
def refuse(*_, **__):
    raise OSError("no locks on this volume")
system.lock = refuse
"""
KILLED = 9 if sys.platform == "win32" else -9  # The status after `os.kill(pid, 9)`.


def unix_only(what):
    return pytest.mark.skipif(sys.platform == "win32", reason=f"Windows has no {what}")


FORKS = unix_only("fork")
REMOVES_OPEN_FOLDER = unix_only("sure way to remove a folder that holds an open file")
START_METHODS = [pytest.param("fork", marks=FORKS), "spawn", pytest.param("forkserver", marks=FORKS)]


def start(folder, code, *args, before="", env=None, wrapper=()):
    script = folder / f"program_{abs(hash(code + before))}.py"
    if not script.exists():
        script.write_text(textwrap.dedent(before) + PRELUDE + textwrap.dedent(code), encoding="utf-8")
    return subprocess.Popen(
        [*wrapper, sys.executable, str(script), *map(str, args)],
        env=os.environ | (env or {}),
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(folder, code, *args, status=0, quiet=True, **options):
    """Run to the end, and return stdout and stderr. Unless told otherwise, stderr must be empty."""
    with start(folder, code, *args, **options) as process:
        try:
            output, errors = process.communicate(timeout=200)
        finally:
            process.kill()
    assert process.returncode == status, errors
    assert not (quiet and errors)
    return output, errors


def strict_json(line):
    def entries(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    event = json.loads(line.decode(), parse_constant=pytest.fail, object_pairs_hook=entries)
    json.dumps(event, ensure_ascii=False).encode()  # Raises on a lone surrogate.
    return event


def published_files(home):
    return sorted(home.glob("events/*.jsonl"))


def published(home):
    events = []
    for path in published_files(home):
        data = path.read_bytes()
        assert data.endswith(b"\n")
        assert len(data) <= 8 * 1024 * 1024
        events += map(strict_json, data.split(b"\n")[:-1])
    return events


def numbers(home):
    return [event["n"] for event in published(home)]
