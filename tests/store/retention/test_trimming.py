"""A session that never ends loses its old steps, and goes on as if it had never had them."""

import random

import pytest

import agenteye
from agenteye._store import pacing
from agenteye._store.derivation import backlog, deriving
from agenteye._store.destinations import changes, cursors
from agenteye._store.destinations.feed import Feed
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.retention import trimming
from agenteye._store.retention.pruning import Criteria, prune
from tests.collector.rig import once
from tests.collector.test_clickhouse_rows import follow
from tests.commands import command
from tests.kit import DAY, NOW, START, event, has, indexed, jsonl, model, session, spool, tool, tree, turn
from tests.store.random_events import any_event
from tests.store.retention.erasure.remains import remains

COUNTS = "events", "turns", "failed_turns", "model_calls", "tool_calls", "errors", "input_tokens", "cost_usd"


def before(at):
    return Criteria(before=round((START + at) * 10**6))


def chat_turn(at, word, outcome="success"):
    messages = [{"role": "user", "content": word * 1000}]
    calls = [
        *model(at + 1, at + 2, messages=messages),
        *tool(at + 3, at + 4, order=word, result={"error": word}),
    ]
    return [*turn(at, at + 5, outcome, goal=word), *calls]


def test_keep_trims_a_daemon_and_leaves_what_is_open(home):
    calls = [
        each for hour in range(72) for each in tool(hour * 3600 + 3500, hour * 3600 + 3501, call=f"c{hour}")
    ]
    spool(
        home, [event(0, "agent_start"), event(1, "tool_use", tool_name="watch", tool_call_id="open"), *calls]
    )
    assert "Deleted the old steps of 1 long session" in once("--local", "--keep", "1d")
    has(session(home), events=2 + 2 * 24, tool_calls=1 + 24)
    ending = [event(NOW, "tool_result", tool_call_id="open"), event(NOW + 1, "agent_end")]
    has(session(home, ending), status="success", events=4 + 2 * 24, tool_calls=1 + 24, turns=1)


@pytest.mark.parametrize("checkpoint_events", [4, 256])
def test_old_turns_go_with_their_words_and_the_rest_adds_up(home, tmp_path, monkeypatch, checkpoint_events):
    monkeypatch.setattr(deriving, "CHECKPOINT_EVENTS", checkpoint_events)
    old = [chat_turn(number * 10, "Lovelace", "failed") for number in range(3)]
    old[0] = [each | {"user_id": "u-17", "order": "first"} for each in old[0]]
    recent = [chat_turn(2 * DAY + number * 10, "Babbage") for number in range(3)]
    late = chat_turn(2 * DAY + 14, "late")[2:], chat_turn(NOW, "new")
    with indexed(home, *old, *recent) as store:
        assert prune(store, before(DAY)).events == 18
        for path in home.glob("events/*.jsonl"):
            path.unlink()
    assert not remains(home, "Lovelace")
    for files in (), late:
        expected = session(tmp_path, *recent, *files)
        has(session(home, *files), **{name: expected[name] for name in COUNTS})
    with agenteye.open() as reader:
        assert len(reader.sessions(where="user_id=u-17")) == 1
        assert [row.input[:3] for row in reader.turns()] == ["new", "Bab", "Bab", "Bab"]


def test_a_trimmed_session_keeps_its_beginning_whatever_has_it_derived_again(home):
    first = turn(0, 1, agent="first", environment="prod", user_id="u-17")
    with indexed(home, first, turn(NOW - 9, NOW - 8, user_id="u-18"), turn(NOW, NOW + 1)) as store:
        began = {name: session(home)[name] for name in ("started_at", "agent_id", "environment", "fields")}
        assert prune(store, before(DAY)).events == 2
        has(session(home, tool(2 * DAY, 2 * DAY + 1, user_id="u-19")), **began, events=6)
        store.db.execute("UPDATE meta SET value = 0 WHERE name = 'rules'")
    has(session(home), **began, events=6)
    assert "Erased 1 session" in command("erase", "--where", "user_id=u-17", "--yes")


@pytest.mark.parametrize("seed", range(4))
def test_events_may_come_while_a_session_is_derived_again(home, tmp_path, monkeypatch, seed):
    for name, value in ("CHUNK_EVENTS", 7), ("CHECKPOINT_EVENTS", 8), ("_TRANSACTION_SECONDS", 0):
        monkeypatch.setattr(deriving, name, value)
    dice = random.Random(seed)
    events = [any_event(dice) | {"session_id": "s"} for _ in range(120)]
    with indexed(home, events[:100]) as store:
        indexer = Indexer(store)
        backlog.hold(store.db, store.value("SELECT key FROM session_rows"))
        backlog.release(store.db)
        for line in jsonl(events[100:]).splitlines():
            with store.transaction():
                for _ in range(dice.randrange(5)):
                    deriving.derive_backlog(store, indexer.prepare(), 30)
                indexer.add_in_transaction([line], "memory")
    assert session(home) == session(tmp_path, events)


def test_a_copy_gets_what_was_unsent_at_a_trim_and_nothing_again(home):
    with indexed(home) as store:
        feed, copy = Feed(store, *cursors.register(store, [(changes.KIND, "", "")])), {}
        indexed(home, turn(0, 1), turn(2 * DAY, 2 * DAY + 1)).close()
        follow(feed, copy)
        feed.save()
        indexed(home, turn(NOW, NOW + 1)).close()
        assert trimming.trim(pacing.Pacer(store), 1, before(DAY).before, newest=6) == 2
        backlog.release(store.db)
        with store.transaction():
            deriving.derive_backlog(store, Indexer(store).prepare(), 100)
        follow(feed, copy)  # The session's steps are all missing now.
        Indexer(store).refresh()
        later = follow(feed, {})
        assert [key[0] for key in later].count("spans") == 1
        assert [row["turns"] for key, row in later.items() if key[0] == "sessions"] == [3]


def test_a_step_stays_for_its_recent_child_and_a_score_goes_with_its_step(home):
    root, other = "a" * 16, "b" * 16
    scores = [event(9, "score", name="helpful", value=1, span_id=target) for target in (root, other)]
    events = [*turn(0, 3, span_id=root), *tool(1, 2), *turn(4, 5, span_id=other), *scores]
    with indexed(home, events, tool(NOW, NOW + 1, "resumed", parent_span_id=root)) as store:
        prune(store, before(DAY))
        assert store.db.execute("SELECT span_id FROM scores").fetchall() == [(root,)]
    assert [step["name"] for step in tree(home)] == ["a", "resumed"]


def test_a_short_session_across_the_limit_and_undelivered_steps_are_left(home):
    short = [*turn(DAY - 60, DAY - 50, session="short"), *turn(DAY + 50, DAY + 60, session="short")]
    with indexed(home, turn(0, 1), turn(2, 3), turn(NOW, NOW + 1), short) as store:
        store.db.execute("INSERT INTO destinations (kind, name, cursor) VALUES ('forward', 'ingest', 2)")
        assert prune(store, before(DAY)).events == 2
        store.db.execute("DELETE FROM destinations")
        assert prune(store, before(DAY)).events == 2
        assert store.value("SELECT events FROM sessions WHERE session_id = 'short'") == 4


def test_a_size_limit_takes_only_the_oldest_steps_of_the_only_session(home):
    dice = random.Random(0)
    calls = [
        tool(NOW - 900 + at / 2, NOW - 899.9 + at / 2, input=dice.randbytes(999).hex()) for at in range(999)
    ]
    with indexed(
        home, [event(NOW - 901, "agent_start"), *(each for call in calls for each in call)]
    ) as store:
        store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        limit = store.size() * 9 // 10
        prune(store, Criteria(max_size=limit))
        assert 0.9 * limit < store.size() <= limit
        assert store.value("SELECT max(timestamp) FROM events") == calls[-1][1]["timestamp"]


@pytest.mark.parametrize("seed", range(12))
def test_any_session_stays_consistent_when_it_is_trimmed_as_it_grows(home, monkeypatch, seed):
    monkeypatch.setattr(deriving, "CHECKPOINT_EVENTS", 8)
    monkeypatch.setattr(pacing, "MOST_ROWS", 8)
    dice = random.Random(seed)
    with indexed(home) as store:
        for hour in range(0, 24, 3):
            times = [(hour + dice.uniform(-0.5, 3)) * 3600 for _ in range(20)]
            spool(
                home,
                [
                    any_event(dice) | {"session_id": "s", "timestamp": event(at, "")["timestamp"]}
                    for at in times
                ],
            )
            Indexer(store).refresh()
            prune(store, before((hour - 1) * 3600))
            sums = """SELECT (SELECT count(*) FROM event_rows WHERE type != 'score'),
                (SELECT count(*) FROM turn_rows), total(kind = 'tool'), total(counted) FROM span_rows"""
            kept = "SELECT events, turns, tool_calls, errors FROM session_rows"
            assert store.db.execute(kept).fetchall() == store.db.execute(sums).fetchall()
            for column, table in ("parent", "span_rows"), ("opener", "event_rows"), ("closer", "event_rows"):
                assert not store.value(
                    f"SELECT 1 FROM span_rows WHERE {column} NOT IN (SELECT id FROM {table} UNION SELECT 0)"
                )
        assert store.value("SELECT count(*) FROM event_rows") < 160


def test_a_late_event_does_not_bring_back_a_step_whose_parent_never_came(home, monkeypatch):
    monkeypatch.setattr(deriving, "CHECKPOINT_EVENTS", 2)
    old = tool(1, 2, span_id="1" * 16, parent_span_id="2" * 16)
    recent = [tool(2 * DAY + 10 * number, 2 * DAY + 10 * number + 1, call=str(number)) for number in range(3)]
    with indexed(home, [event(0, "agent_start"), *old]) as store:
        for each in recent:
            spool(home, each)
            Indexer(store).refresh()
        assert prune(store, before(DAY)).events == 2
    has(session(home, tool(2 * DAY + 15, 2 * DAY + 16, call="late")), tool_calls=4)
