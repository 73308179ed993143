"""The store's result does not depend on the order or grouping of files."""

import random

import pytest

from agenteye._model.sessions import derivation
from agenteye._model.sessions.derivation import Derivation
from agenteye._store.derivation import deriving
from agenteye._store.derived import TOTALS
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.queries.spans import session_tree
from tests.backends import sized
from tests.kit import event, indexed, jsonl, spool, tool, turn
from tests.store.random_events import any_event


def contents(store):
    """Everything derived, with each event id replaced by its line."""
    lines = dict(store.db.execute("SELECT id, line FROM events").fetchall())

    def view(name):
        rows = [
            {
                name: lines.get(value) if name.endswith("id") and isinstance(value, int) else value
                for name, value in row.items()
            }
            for row in store.rows(f"SELECT * FROM {name}")
        ]
        return sorted(rows, key=lambda row: row["id"])

    labels = "SELECT name, value, session_id FROM labels JOIN session_rows ON key = session"
    return {
        "lines": sorted(lines.values()),
        **{name: view(name) for name in ("spans", "turns", "scores")},
        "sessions": list(store.rows("SELECT * FROM sessions ORDER BY session_id")),
        "labels": sorted(store.db.execute(labels)),
    }


@pytest.mark.parametrize("seed", range(sized(20, in_ci=60)))
def test_any_order_and_grouping_gives_the_same_store(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(deriving, "CHECKPOINT_EVENTS", 4)
    monkeypatch.setattr(deriving, "CHUNK_EVENTS", 7)
    monkeypatch.setattr(derivation, "MAX_OPEN_STEPS", 5 if seed % 5 == 1 else 1000)
    rng = random.Random(seed)
    events = [any_event(rng) for _ in range(rng.randint(5, 120))]
    with indexed(tmp_path / "whole", events) as store:
        expected = contents(store)

    disorder = rng.choice([0, 3, 20, 1000])
    repeated = events + rng.sample(events, len(events) // 5)
    arriving = sorted(repeated, key=lambda each: each["timestamp"])
    arriving = [
        each for _, each in sorted(enumerate(arriving), key=lambda pair: pair[0] + rng.random() * disorder)
    ]
    cuts = sorted(rng.sample(range(len(arriving)), len(arriving) // 4))
    files = [arriving[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    with indexed(tmp_path / "pieces", *(files[::-1] if seed % 10 == 0 else files)) as store:
        assert contents(store) == expected
        in_trees = sum(len(list(session_tree(store, session_id))) for session_id in "st")
        assert in_trees == len(expected["spans"])
        for table, key, link in ("session_rows", "key", "session"), ("turn_rows", "id", "turn"):
            for name, total in TOTALS.items():
                summed = f"ifnull((SELECT {total} FROM span_rows p WHERE p.{link} = owner.{key}), 0)"
                assert not store.value(f"SELECT 1 FROM {table} owner WHERE {name} != {summed}")
        whole = "SELECT opener, closer FROM span_rows WHERE opener AND closer"
        assert not store.value(f"{whole} EXCEPT SELECT opener, closer FROM outbox")

        sent = store.db.execute("SELECT * FROM outbox").fetchall()
        store.db.execute("UPDATE meta SET value = 0 WHERE name = 'rules'")
        Indexer(store).refresh()
        assert contents(store) == expected
        assert store.db.execute("SELECT * FROM outbox").fetchall() == sent


def test_a_long_session_is_not_read_again_as_it_grows(home, monkeypatch):
    parsed = []
    add = Derivation.add
    monkeypatch.setattr(Derivation, "add", lambda *arguments: parsed.append(1) or add(*arguments))
    events = [event(0, "agent_start")] + [
        each for n in range(1, 3000) for each in tool(n, n + 0.5, call=str(n))
    ]
    with indexed(home, *(events[start : start + 100] for start in range(0, len(events), 100))) as store:
        assert len(parsed) == len(events)
        spool(home, tool(2990.7, 2990.8, call="late"))
        Indexer(store).refresh()
        assert len(parsed) <= len(events) + 2 * deriving.CHECKPOINT_EVENTS
        assert store.value("SELECT tool_calls FROM sessions") == 3000


def test_identical_lines_are_one_event_and_similar_ones_are_two(home):
    start, end = turn(0, 1)
    with indexed(
        home, jsonl([start, start]), jsonl([start]).replace(b"\n", b"\r\n"), [start | {"n": 1}, end]
    ) as store:
        assert store.value("SELECT count(*) FROM events") == 3
