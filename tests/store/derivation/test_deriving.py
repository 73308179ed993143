"""Deriving again after a change of rules or prices, and what a writer's death does to its steps."""

import subprocess
import sys
import tracemalloc

import pytest

from agenteye._base.errors import UserError
from agenteye._model.sessions import derivation
from agenteye._store import derived
from agenteye._store.derivation import deriving, upkeep
from agenteye._store.destinations import outbox
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.prices import Prices
from tests.commands import python
from tests.kit import event, has, indexed, model, spool, tool, turn
from tests.store.views import view

VIEWS = ("sessions", "turns", "spans", "scores")


def calls(count, **fields):
    return [each for n in range(1, count + 1) for each in model(n, n + 0.5, **fields)]


def revisions(store):
    return dict(store.db.execute("SELECT session_id, revision FROM session_rows"))


def test_deriving_again_goes_on_where_it_was_stopped_and_sends_nothing_twice(home, monkeypatch):
    events = turn(0, 99) + calls(40) + [event(100, "score", name="n", value=1), tool(1, 2, session="t")[0]]
    with indexed(home, events) as store:
        outbox.add_incomplete(store, ended_before=2**62, opened_before=2**62, final=True)
        sent = store.db.execute("SELECT * FROM outbox").fetchall()
        expected = [view(home, name) for name in VIEWS]
        store.db.execute("UPDATE meta SET value = 0 WHERE name = 'rules'")
        monkeypatch.setattr(deriving, "CHUNK_EVENTS", 10)
        monkeypatch.setattr(deriving, "_TRANSACTION_SECONDS", 0)

        def stop(done, total):
            raise KeyboardInterrupt

        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                upkeep.catch_up(store, Prices(store), stop)
        assert store.value("SELECT events FROM sessions") == 30
        assert [view(home, name) for name in VIEWS] == expected
        assert store.db.execute("SELECT * FROM outbox").fetchall() == sent
        assert not store.value("SELECT count(*) FROM span_rows WHERE pending")


def test_rows_of_newer_rules_are_left_alone(home):
    with indexed(home, turn(0, 1)) as store:
        store.db.execute("UPDATE meta SET value = ? WHERE name = 'rules'", [derived.RULES_VERSION + 1])
        with pytest.raises(UserError, match="newer agenteye"):
            Indexer(store).refresh()


def test_new_prices_change_only_their_calls_and_keep_the_checkpoints(home):
    mine = [event(0, "agent_start"), *calls(3, name="mine")]
    with indexed(home, mine + calls(2, session="other")) as store:
        checkpoints, before = store.db.execute("SELECT * FROM checkpoints").fetchall(), revisions(store)
        (home / "prices.toml").write_text("[mine]\ninput = 1000\noutput = 0\n")
        has(view(home, "turns")[0], cost_usd=3, calls_without_price=0)
        assert checkpoints
        assert store.db.execute("SELECT * FROM checkpoints").fetchall() == checkpoints
        assert revisions(store)["s"] > before["s"]
        assert revisions(store)["other"] == before["other"]
    has(view(home, "sessions", model(9, 10, "mine"), model(1.6, 1.7, "mine"))[0], session_id="s", cost_usd=5)


def test_a_replay_holds_one_chunk_of_events_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(deriving, "CHUNK_EVENTS", 100)

    def peak(count):
        home = tmp_path / str(count)
        with indexed(home, calls(count)) as store:
            spool(home, [event(0, "agent_start")])
            store.lines.reader.forget()
            tracemalloc.start()
            Indexer(store).refresh()
            _, most = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert store.value("SELECT model_calls FROM turns") == count
            return most

    in_chunks = peak(2000)
    monkeypatch.setattr(deriving, "CHUNK_EVENTS", 10**6)
    assert in_chunks < peak(2001) / 2


def test_a_session_that_leaks_open_calls_gives_up_the_oldest(home, monkeypatch):
    monkeypatch.setattr(derivation, "MAX_OPEN_STEPS", 10)
    leaked = [tool(n, n, call=str(n))[0] for n in range(1, 40)]
    with indexed(home, [event(0, "agent_start"), *leaked, *tool(50, 51)]) as store:
        still_open = [
            kind for (kind,) in store.db.execute("SELECT kind FROM span_rows WHERE status = 'open'")
        ]
        assert still_open[0] == "agent"
        assert len(still_open) <= 10
        assert store.value("SELECT tool_calls FROM turns") == 40


START = """
import os, sys, agenteye
from agenteye import event
who = {"session_id": "s", "agent_id": "a"}
call = {"tool_name": "load", "tool_call_id": "1", **who}
event.agent_start(**who)
event.tool_use(**call)
"""
KILL = "os.kill(os.getpid(), 9)"


def statuses(home):
    return [row["status"] for name in ("sessions", "turns", "spans") for row in view(home, name)]


def test_the_steps_of_a_killed_process_are_unfinished_until_a_closer_comes(home):
    python("-c", START + KILL, status=-9)
    assert statuses(home) == ["unfinished"] * 4
    has(view(home, "spans")[1], died=1, error="the process died", errors=0)

    python("-c", START.split("event.agent_start")[0] + "event.tool_result(**call); event.agent_end(**who)")
    assert statuses(home) == ["success"] * 4
    has(view(home, "spans")[1], died=0, error=None)


def test_a_writer_is_taken_for_dead_only_once_it_is(home):
    program = START + "agenteye.flush(); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        assert statuses(home) == ["running"] * 4
        with indexed(home) as store:
            before = revisions(store)
        writer.kill()
    assert statuses(home) == ["unfinished"] * 4
    with indexed(home) as store:
        assert revisions(store)["s"] > before["s"]
        store.db.execute("UPDATE meta SET value = 0 WHERE name = 'rules'")
    assert statuses(home) == ["unfinished"] * 4


def test_a_clean_exit_is_no_death(home):
    python("-c", START)
    assert statuses(home) == ["running"] * 4


def test_a_wait_outlives_its_process(home):
    python("-c", START + "event.human_wait(input_id='ok', **who);" + KILL, status=-9)
    assert statuses(home) == ["waiting", "waiting", "unfinished", "unfinished", "waiting"]


def test_a_call_that_its_agent_had_given_up_on_is_not_where_the_process_died(home):
    python("-c", START + "event.agent_end(**who);" + KILL, status=-9)
    has(view(home, "spans")[1], status="unfinished", died=0)


def test_a_worker_that_died_leaves_its_living_parent_running(home):
    prelude, _ = START.split("event.agent_start")
    python("-c", prelude + "event.agent_start(**who)")
    python("-c", prelude + "event.tool_use(**call);" + KILL, status=-9)
    assert statuses(home) == ["running", "running", "running", "unfinished"]
    python("-c", prelude + "event.agent_end(outcome='failed', **who)")
    has(view(home, "spans")[1], status="unfinished", died=1)


def test_a_late_event_leaves_no_rounding_error_in_a_long_sessions_cost(home, monkeypatch):
    monkeypatch.setattr(deriving, "CHUNK_EVENTS", 100)
    priced = calls(3000, usage={"cost_usd": 0.1})
    assert view(home, "sessions", priced, [event(0, "agent_start")])[0]["cost_usd"] == 300
