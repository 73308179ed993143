import json
import os
import random
import sqlite3
from contextlib import closing, suppress

import pytest

from agenteye._store import text
from agenteye._store.database import Store
from agenteye._store.deletion.deleting import withdraw_events
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.retention.pruning import Criteria, prune
from agenteye._store.text import prompts
from benchmarks.store_conversations import SHAPES, record
from tests.commands import refusal, run
from tests.kit import event, indexed, jsonl, spool, turn
from tests.store.text.erasure import fingerprints, traces

SYSTEM = random.Random(0).randbytes(3000).hex()


def requests(count, window=10**6, session="s"):
    """Each has one more message, which cannot be compressed."""
    messages = [{"role": "user", "content": os.urandom(1000).hex()} for _ in range(count)]
    return [
        event(n, "model_request", session=session, system=SYSTEM, messages=messages[: n + 1][-window:])
        for n in range(count)
    ]


def spooled_lines(home):
    return [line for path in sorted(home.glob("events/*.jsonl")) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("shape", sorted(SHAPES.keys() - {"support chat"}))
def test_a_long_run_of_each_shape_takes_a_fiftieth_of_its_lines(home, shape):
    size = record(home, shape, sessions=2 if "window" in shape else 1)
    indexed(home).close()
    assert (home / "store.db").stat().st_size < size / 50


@pytest.mark.parametrize(("shape", "sessions", "calls"), [("coding agent", 1, 50), ("support chat", 8, 12)])
def test_events_that_arrive_one_at_a_time_take_no_more_room(home, tmp_path, shape, sessions, calls):
    record(home, shape, sessions=sessions, calls=calls)
    with indexed(home) as at_once:
        for line in spooled_lines(home):
            with Store(tmp_path) as store, store.transaction():
                Indexer(store).add_in_transaction([line], "memory")
        with Store(tmp_path) as store:
            assert store.lines.blocks.size() < 1.02 * at_once.lines.blocks.size()


@pytest.mark.parametrize("window", [30, 10**6])
def test_a_message_is_scanned_only_when_it_is_new(window, monkeypatch):
    scanned, scan = [], prompts._scan
    monkeypatch.setattr(prompts, "_scan", lambda *arguments: scanned.append(1) or scan(*arguments))
    parser = prompts.LineParser()
    for line in map(json.dumps, requests(100, window)):
        assert parser.parse(line.encode())[2].join() == line.encode()
    assert len(scanned) == 100 + 1  # And the system prompt.


def test_what_a_request_repeats_is_read_as_the_same_objects(home):
    indexed(home, requests(3)).close()
    with Store(home) as store:
        _, second, third = (each for _, _, each in text.read_events(store, [1, 2, 3]))
    assert third["system"] is second["system"]
    assert third["messages"][1] is second["messages"][1]


def test_ids_that_a_rollback_frees_are_not_mistaken_for_their_old_lines(home):
    lost, kept = jsonl(requests(3)).splitlines(), jsonl(requests(3)).splitlines()
    with Store(home) as store:
        with suppress(ZeroDivisionError), store.transaction():
            Indexer(store).add_in_transaction(lost, "memory")
            assert dict(text.read_lines(store, [3])) == {3: lost[2]}
            raise ZeroDivisionError
        with store.transaction():
            Indexer(store).add_in_transaction(kept, "memory")
        assert [line for _, line in text.read_lines(store, [1, 2, 3])] == kept


def test_deleting_a_session_erases_its_text_even_where_it_lay_before_it_was_packed(home):
    samples = set()
    with indexed(home, turn(0, 1, session="other")) as store:
        for request in requests(20):
            spool(home, [request])
            Indexer(store).refresh()
            samples |= fingerprints(home, "s")
        assert traces(home, samples)
        prune(store, Criteria(sessions=["s"]))
        assert not traces(home, samples)


def test_a_prompt_that_sessions_share_is_kept_once_and_erased_with_the_last(home):
    names = [f"s{number}" for number in range(20)]
    with indexed(home, *(requests(1, session=name) for name in names)) as store:
        assert store.lines.blocks.size() < 20 * 1500 + len(SYSTEM) * 1.2
        samples = {store.value("SELECT data FROM text_blocks WHERE first < 0")[-48:]}
        prune(store, Criteria(sessions=names[:-1]))
        assert SYSTEM in run("export", names[-1]).stdout
        assert traces(home, samples)
        prune(store, Criteria(sessions=names[-1:]))
        assert not traces(home, samples)


def test_deleting_old_events_frees_and_erases_what_only_they_held(home):
    events = requests(200, window=10)
    with indexed(home, events) as store:
        size, samples = store.lines.blocks.size(), fingerprints(home, "s")
        with store.transaction():
            withdraw_events(store, list(range(1, 181)), None, Indexer(store).prepare())
        assert store.lines.blocks.size() < size / 5
        left = b"".join(store.lines.blocks.around(1, 200).values()).decode()
        assert [request["messages"][-1]["content"] in left for request in events] == [False] * 171 + [
            True
        ] * 29
    assert not traces(home, samples)


def test_a_plain_sqlite_reads_the_views_of_sessions_and_spans(home):
    indexed(home, turn(0, 1)).close()
    with closing(sqlite3.connect(home / "store.db")) as db:
        assert db.execute("SELECT session_id FROM sessions JOIN spans USING (session_id)").fetchall() == [
            ("s",)
        ]


@pytest.fixture
def damaged(home):
    indexed(home, requests(30), turn(0, 1, session="sound")).close()
    data = (home / "store.db").read_bytes()
    sample = min(traces(home, fingerprints(home, "s")))
    (home / "store.db").write_bytes(data.replace(sample, bytes(len(sample))))
    return data


@pytest.mark.usefixtures("damaged")
def test_damaged_text_is_named_and_never_printed():
    for command in ["export", "s"], ["events", "--search", "absent"], ["sql", "SELECT line FROM events"]:
        assert "is damaged (the text of event 1 fails its checksum)" in refusal(*command)
    assert len(run("export", "sound").stdout.splitlines()) == 2


def test_no_file_is_removed_into_a_damaged_store_until_it_is_restored(home, damaged):
    assert "is damaged" in run("collect", "--local", "--once", status=1).stderr
    assert len(spooled_lines(home)) == 32
    (home / "store.db").write_bytes(damaged)
    run("collect", "--local", "--once")
    assert not spooled_lines(home)
    assert not (home / "store.db.damaged").exists()


def test_a_running_collector_hears_of_damage_that_a_command_finds(home, damaged):
    broken = (home / "store.db").read_bytes()
    (home / "store.db").write_bytes(damaged)
    with Store(home) as store:
        indexer = Indexer(store)
        assert indexer.take().files
        store.db.execute("PRAGMA shrink_memory")
        (home / "store.db").write_bytes(broken)
        refusal("export", "s")
        with pytest.raises(sqlite3.DatabaseError, match="checksum"):
            indexer.take()
