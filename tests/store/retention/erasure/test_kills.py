"""Kill `prune` and `erase` at random points. Nothing else is lost, and the same command finishes the work."""

import random
import shutil
import signal

import pytest

import agenteye
from agenteye._store.database import Store
from tests.commands import python
from tests.kit import DAY, NOW, event, indexed, jsonl, spool, tool
from tests.store.retention.erasure.remains import remains
from tests.store.retention.erasure.test_erase import conversation

# Runs a command in tiny transactions, and dies as it makes its n-th call to SQLite or to the file system.
DYING = """if True:
    import os, signal, sys
    from agenteye._cli.app import run
    from agenteye._store import pacing
    from agenteye._store.retention import pruning
    from agenteye._store.retention.erasure import erasing

    pacing.MOST_ROWS = 16
    calls, last = 0, int(sys.argv.pop(1))

    def count(frame, kind, function):
        global calls
        if kind == "c_call" and function.__name__ in ("execute", "fsync", "replace", "unlink", "write"):
            calls += 1
            if calls == last:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count)
    status = run()
    print(calls)
    sys.exit(status)"""
KILLS = 4


def contents(home):
    with agenteye.open(home) as store:
        sessions = {row.session_id: (row.events, row.tool_calls) for row in store.sessions()}
        for listed in store.spans(), store.events(), store.turns():
            assert {row.session_id for row in listed} >= sessions.keys()
        assert sum(row.calls for row in store.stats("tool")) >= 4 * 4
        return sessions, {row["line"] for row in store.sql("SELECT line FROM events")}


@pytest.mark.parametrize(
    "arguments",
    [("erase", "--where", "user_id=u-17"), ("prune", "--older-than", "1d", "--force")],
    ids=lambda arguments: arguments[0],
)
def test_a_kill_loses_nothing_else(home, tmp_path, arguments):
    dice = random.Random(arguments[0])
    events = [event(0, "agent_start", session="long")]
    for number in range(30):
        events += tool(number * NOW / 30 + 9, number * NOW / 30 + 10, session="long")
    for number in range(4):
        events += conversation(f"ada-{number}", "u-17", "Lovelace")
        events += conversation(f"bob-{number}", "u-18", "Babbage", start=NOW - DAY // 2)
    dice.shuffle(events)
    for start in range(3):
        spool(home, events[start::3])
    indexed(home).close()

    def attempt(folder, last, status):
        program = "-c", DYING, last, *arguments, "--yes", "--home", folder
        return python(*program, status=status, imported=("agenteye",)).stdout

    calls = int(attempt(shutil.copytree(home, tmp_path / "whole"), 0, 0).split()[-1])
    sessions, lines = contents(tmp_path / "whole")
    assert sorted(sessions) == ["bob-0", "bob-1", "bob-2", "bob-3", "long"]
    for last in dice.sample(range(1, calls * 19 // 20), KILLS):
        folder = shutil.copytree(home, tmp_path / str(last))
        attempt(folder, last, -signal.SIGKILL)
        assert contents(folder)[1] >= lines
        attempt(folder, 0, 0)
        assert contents(folder) == (sessions, lines)
        in_spool = b"".join(path.read_bytes() for path in folder.glob("events/*.jsonl"))
        assert set(in_spool.decode().splitlines()) >= lines
        with Store(folder) as store:
            store.verify()
            assert store.value("SELECT count(*) FROM event_rows") == len(lines)
        if arguments[0] == "erase":
            assert not remains(folder, "Lovelace", "ada-")
        else:
            assert in_spool.count(b"\n") == jsonl(events).count(b"\n")
