"""What is sent to ClickHouse, without an engine."""

import json
import random

import pytest

from agenteye._collector.clickhouse.histories import Shortener, restore
from agenteye._collector.clickhouse.rows import RowEncoder
from agenteye._collector.clickhouse.schema import TABLES
from agenteye._store.database import Store
from agenteye._store.derivation import deriving
from agenteye._store.destinations import changes, cursors
from agenteye._store.destinations.feed import Feed
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.text.prompts import LineParser
from tests import kit
from tests.backends import sized
from tests.kit import event, jsonl, spool
from tests.store.random_events import any_event


def follow(feed, copy):
    """Apply the changes as ReplacingMergeTree would, a few at a time."""
    while True:
        rows, feed.cursor = feed.next_batch(10**6, 7)
        if not rows:
            return copy
        for _, payload in RowEncoder(content=True).encode(feed.store, rows):
            view, text = payload.decode().split(" ", 1)
            row = json.loads(text)
            key = view, *(row[name] for name in TABLES[view].key.split(", "))
            del row["version"]
            copy[key] = row
            if row.get("removed"):
                del copy[key]


@pytest.mark.parametrize("seed", range(sized(8, in_ci=20)))
def test_the_changes_leave_a_copy_equal_to_one_made_anew(home, monkeypatch, seed):
    monkeypatch.setattr(deriving, "CHECKPOINT_EVENTS", 4)
    monkeypatch.setattr(kit, "START", kit.START + kit.NOW)  # So that open steps are running.
    choices = random.Random(seed)
    disorder = choices.choice([0, 0, 5, 1000])
    events = sorted((any_event(choices) for _ in range(80)), key=lambda each: each["timestamp"])
    places = sorted(range(len(events)), key=lambda place: place + choices.random() * disorder)
    with Store(home) as store:
        feed = Feed(store, *cursors.register(store, [(changes.KIND, "", "")]))
        indexer, copy = Indexer(store), {}
        for start in range(0, len(places), 3):
            spool(home, [events[place] for place in places[start : start + 3]])
            indexer.refresh()
            follow(feed, copy)
        changes.note_every_row(store.db)
        anew = follow(feed, {})
    assert copy == anew


def test_a_score_that_is_taken_back_leaves_the_copy_with_those_that_it_replaced(home):
    with Store(home) as store:
        feed = Feed(store, *cursors.register(store, [(changes.KIND, "", "")]))
        indexer, copy, seen = Indexer(store), {}, []
        spool(home, kit.turn(0, 1, span_id="1" * 16))
        for at, value in (2, 1), (3, 0), (4, None):
            spool(home, [event(at, "score", name="rating", value=value, span_id="1" * 16)])
            indexer.refresh()
            seen.append([row["value"] for key, row in follow(feed, copy).items() if key[0] == "scores"])
    assert seen == [[1], [0], []]
    assert [json.loads(row["scores"]) for key, row in copy.items() if key[0] == "turns"] == [{}]


def test_a_failed_call_is_sent_again_once_its_alias_is_known(home):
    with Store(home) as store:
        feed = Feed(store, *cursors.register(store, [(changes.KIND, "", "")]))
        indexer, copy = Indexer(store), {}
        for at, reply in (0, {"error": "timeout"}), (10, {"model": "gpt-4o-2024-08-06"}):
            spool(home, kit.model(at, at + 1, "our-deployment", reply, session=f"s{at}"))
            indexer.refresh()
            follow(feed, copy)
    assert [row["model"] for key, row in copy.items() if key[0] == "spans"] == ["gpt-4o", "gpt-4o"]


@pytest.mark.parametrize("seed", range(5))
def test_lines_may_be_shortened_in_any_order_and_again(seed):
    choices, parser, shortener = random.Random(seed), LineParser(), Shortener()
    messages = [{"role": "user", "content": f"{number} \N{PENGUIN}" * 4000} for number in range(12)]
    requests = [
        event(
            id_, "model_request", messages=choices.choices(messages, k=8), tools=[], system="Be brief. " * 9
        )
        for id_ in range(20)
    ]
    lines = jsonl(requests).splitlines()
    sent = {}
    for id_ in choices.sample(list(range(20)) * 2, 40):
        sent[id_] = shortener.shorten("s", id_, parser.parse(lines[id_])[2])
    assert any(b"sent_before" in line for line, _ in sent.values())
    assert list(restore(sent[id_] for id_ in range(20))) == lines
