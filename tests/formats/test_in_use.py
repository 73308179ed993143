"""A store that a release left in the middle of everything goes on from where it was. See `freeze`."""

import gzip
import json
import random
import resource
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing

import pytest

from agenteye._store.database import Store
from tests.backends import wait_for
from tests.commands import COMMAND, command, refusal, rows
from tests.formats.freeze import HERE, deliver, line, spool, tool
from tests.formats.freeze_served import DAY, clickhouse, daemon_turn
from tests.formats.freeze_served import EVENTS as LINES
from tests.kit import has
from tests.server.rig import agent_span, server, tool_span

SAMPLES = sorted(path.name.removesuffix(".db.gz") for path in HERE.glob("store-*-in-use.db.gz"))
EVENTS = "SELECT id, imported, line FROM events ORDER BY id"


def thaw(home, name="store-1-in-use"):
    home.mkdir(exist_ok=True)
    (home / "store.db").write_bytes(gzip.decompress((HERE / f"{name}.db.gz").read_bytes()))
    return json.loads(gzip.decompress((HERE / f"{name}.json.gz").read_bytes()))


def connect(home):
    return closing(sqlite3.connect(home / "store.db", isolation_level=None))


def enlarge(home, copies):
    """Give store 1's conversation more requests, so that upgrading it takes a while."""
    with connect(home) as db:
        db.execute(f"""
            WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < {copies})
            INSERT INTO event_rows
            SELECT NULL, session, at + n, imported, type, agent_id, environment,
                replace(line, '.000000Z', printf('.%06dZ', n))
            FROM copy, event_rows WHERE type = 'model_request'""")
        db.execute("UPDATE meta SET value = (SELECT max(id) FROM event_rows) WHERE name = 'last_event'")
        return db.execute(EVENTS).fetchall()


@pytest.mark.parametrize("name", SAMPLES)
def test_it_opens_whole_and_its_sessions_and_deliveries_go_on(home, name):
    facts = thaw(home, name)
    endings = [
        line(700, "long", "tool_result", 1, tool_name="search", tool_call_id="call_1"),
        line(701, "long", "agent_end", outcome="success"),
        line(60, "asking", "human_input", 1, input_id="refund", response="yes"),
        line(61, "asking", "agent_end", outcome="success"),
    ]
    spool(home, "3", [*endings, *tool(4, "long", 2)])  # The last two are stored already.
    lines, spans = deliver(home, facts["port"], "--retry-rejected")

    recorded = [event["line"] for event in facts["events"] if not event["imported"]] + endings
    assert sorted(facts["delivered_lines"] + lines) == sorted(recorded)
    every_span = {"{trace_id}/{span_id}".format(**json.loads(each)) for each in recorded}
    assert sorted(facts["delivered_spans"] + spans) == sorted(every_span)
    assert rows("sql", EVENTS)[: -len(endings)] == facts["events"]

    sessions = {row["session_id"]: row for row in rows("sessions")}
    has(sessions["long"], status="success", events=604, tool_calls=301, duration_ms=701_000)
    has(sessions["asking"], status="success", waiting_ms=59_000)
    has(sessions["chat"], goal="Grüße", model_calls=12, input_tokens=12_000, cost_usd=pytest.approx(0.042))
    has(sessions["imported"], tool_calls=1)
    assert [row["session_id"] for row in rows("sessions", "--where", "tenant_id=acme")] == ["long"]
    has(rows("status")[0], rejected_lines=1)


def test_a_store_that_has_served_and_deleted_goes_on(home):
    facts = thaw(home, "store-2-served")
    assert rows("sql", LINES) == facts["events"]
    assert rows("sql", "SELECT sum(provisional) AS n, sum(imported) AS m FROM events") == [{"n": 2, "m": 0}]
    [daemon] = rows("sessions", "--where", "user_id=u-17")
    has(daemon, session_id="daemon", started_at="2026-04-01T12:00:00.000000Z", events=4)

    still_running = line(9999 * DAY, "erased", "human_input", 1, input_id="q")
    spool(home, "2", [line(0, "erased", "agent_start"), still_running, *daemon_turn(6)])
    with (
        clickhouse(facts["port"]) as (options, sent),
        server("--unfinished-after", "9999d", *options) as running,
    ):
        running.send_spans(*facts["spans"]["ended"], tool_span(3, 1, trace=2), agent_span(1))
        assert running.stop() == 0
    sessions = {row["session_id"]: row["events"] for row in rows("sessions")}
    assert sessions == {"daemon": 8, "ended": 6, "chat": 4}
    assert Counter(row["session_id"] for row in sent) == {"daemon": 4, "ended": 6, "chat": 4}


@pytest.mark.parametrize("name", ["store-1-in-use", "store-2-served"])
def test_an_upgraded_store_has_the_tables_of_a_new_one(home, tmp_path, name):
    thaw(home, name)
    query = """SELECT m.type, m.name, c.name, c.type FROM sqlite_master m
        LEFT JOIN pragma_table_info(m.name) c WHERE m.type != 'trigger' ORDER BY 1, 2, c.cid"""
    command("status")
    with Store(home) as upgraded, Store(tmp_path) as new:
        assert upgraded.db.execute(query).fetchall() == new.db.execute(query).fetchall()
        assert upgraded.value("PRAGMA auto_vacuum") == new.value("PRAGMA auto_vacuum")


def test_an_upgrade_survives_kills_at_any_moment_and_shrinks_the_file(home):
    thaw(home)
    events, dice = enlarge(home, 400), random.Random(1)
    size = (home / "store.db").stat().st_size
    for longest in 0.02, 0.1, 0.3, 0.6, 1:
        with subprocess.Popen([*COMMAND, "sessions"], stdout=subprocess.DEVNULL) as process:
            wait_for(lambda: (home / "store.db-wal").exists() or process.poll() == 0, "the store to open")
            time.sleep(dice.uniform(0, longest))
            process.kill()
        with connect(home) as db:
            assert db.execute("SELECT count(*) FROM event_rows").fetchone() == (len(events),)
    has(rows("status")[0], events=len(events))
    with Store(home) as store:
        assert store.db.execute(EVENTS).fetchall() == events
        store.verify()
    assert (home / "store.db").stat().st_size < size / 10


def test_without_room_an_upgrade_says_so_and_changes_nothing(home):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    facts = thaw(home)
    before = (home / "store.db").read_bytes()
    assert "no room on the disk to upgrade" in refusal("sessions", preexec_fn=little_room)
    assert (home / "store.db").read_bytes() == before
    assert rows("sql", EVENTS) == facts["events"]


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT OR REPLACE INTO event_rows VALUES (9999, 1, 0, 0, 'note', 'a', 'dev', '{}')",
        "UPDATE meta SET value = '' WHERE name = 'prices'",
        "DELETE FROM event_rows WHERE session IN (SELECT value FROM json_each('[1]'))",
        "SELECT id, at, line FROM event_rows",
    ],
)
def test_what_a_running_process_of_the_first_release_does_fails_after_the_upgrade(home, statement):
    thaw(home)
    with connect(home) as old:
        old.execute("BEGIN")
        old.execute(statement).fetchall()
        old.execute("ROLLBACK")
        Store(home).close()
        with pytest.raises(sqlite3.OperationalError):
            old.execute(statement)


def test_a_running_process_of_the_second_release_cannot_write_after_the_upgrade(home):
    thaw(home, "store-2-served")
    with connect(home) as old:
        old.create_function("this_store_was_upgraded_so_restart_agenteye", 0, int)
        Store(home).close()
        with pytest.raises(sqlite3.OperationalError, match="restart_agenteye"):
            old.execute("UPDATE meta SET value = value + 1 WHERE name = 'revision'")


def test_a_line_that_was_damaged_in_store_1_costs_only_itself(home):
    facts = thaw(home)
    with connect(home) as db:
        db.execute("UPDATE event_rows SET line = CAST(zeroblob(90) AS TEXT) WHERE id = 5")
    assert rows("sql", EVENTS) == [event for event in facts["events"] if event["id"] != 5]
    assert "store 1:5: damaged" in command("status")
