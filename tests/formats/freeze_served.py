"""Freeze a store that has served and deleted: `python -m tests.formats.freeze_served`. See `freeze`.

It has a provisional trace, a final one whose spans are still held, a trimmed session, a pruned one, an erased
one whose run was open, and a ClickHouse destination that is behind.
"""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.backends import Sink, wait_for
from tests.commands import rows, run
from tests.formats.freeze import HERE, line, spool, tool
from tests.server.rig import agent_span, query, server, tool_span

DAY = 86400
EVENTS = "SELECT id, line FROM events ORDER BY id"


def daemon_turn(day, **fields):
    start, span = day * DAY, 10 * day
    return [
        line(start, "daemon", "agent_start", span, goal=f"Day {day}", **fields),
        *tool(start + 1, "daemon", span + 1),
        line(start + 3, "daemon", "agent_end", span),
    ]


@contextmanager
def clickhouse(port):
    """Stands in for a server that has the tables. Gives its options, and the event rows that it gets."""
    events = []

    def respond(handler, body):
        if "event_rows" in handler.path:
            events.extend(map(json.loads, body.splitlines()))
        if not body.endswith(b"TabSeparated"):
            return 200, {}, b""
        return 200, {}, b"0" if b"mutations" in body else b"1"

    with Sink(respond, port) as sink:
        yield ("--clickhouse", sink.url), events


def fill(home, port):
    here = "--home", home
    daemon = daemon_turn(0, user_id="u-17") + daemon_turn(1) + daemon_turn(5, user_id="u-18")
    erased = [line(0, "erased", "agent_start"), line(1, "erased", "human_wait", 1, input_id="q")]
    spool(home, "1", [*daemon, *tool(0, "pruned", 1), *erased])
    with clickhouse(port) as (options, sent):
        run("collect", "--once", *options, *here)
        run("erase", "--session", "erased", "--yes", *here)
        run("collect", "--once", *options, *here)
    run("prune", "--older-than", "2026-04-04T00:00:00Z", "--yes", *here)
    spans = {"running": [tool_span(2, 1)], "ended": [agent_span(1, trace=2, session="ended")]}
    spans["ended"].append(tool_span(2, 1, trace=2))
    with server(home=home) as running:
        running.send_spans(*spans["running"], *spans["ended"])
        wait_for(lambda: len(query(home, "SELECT 1 FROM sessions")) == 3, "the provisional session")
        running.stop()
    return {"port": port, "spans": spans, "sent": len(sent), "events": rows("sql", EVENTS, *here)}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        facts = fill(home, port=24322)
        with closing(sqlite3.connect(home / "store.db")) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
        for suffix, data in ("db", (home / "store.db").read_bytes()), ("json", json.dumps(facts).encode()):
            (HERE / f"store-{version}-served.{suffix}.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    main()
