"""Any lines, in any order and batching, come back exactly."""

import json
import random

import pytest

from agenteye._model.lines import BadLine, parse_event
from agenteye._store import text
from agenteye._store.database import Store
from agenteye._store.deletion.deleting import withdraw_events
from agenteye._store.ingest import spool_file
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.retention.pruning import Criteria, prune
from agenteye._store.text import blocks, deltas, prompts, reading
from tests.backends import sized
from tests.kit import event, spool

WORDS = "order", "Grüße", "订单", "😀", '"messages":[', "\\", "\x01", "}],", " " * 20, "x" * 90, '"system": '
WRITERS = [
    lambda value: json.dumps(value),
    lambda value: json.dumps(value, separators=(",", ":"), ensure_ascii=False),
    lambda value: json.dumps(value, sort_keys=True, separators=(" ,\t", " : ")),
    lambda value: json.dumps(value, indent=1).replace("\n", ""),
]
# Odd things that are still JSON, and slips that are not.
EDITS = [
    (b'"messages"', b'"m\\u0065ssages"'),
    (b'"messages"', b'"messages":["first"],"messages"'),
    (b'"messages"', b'"x\\"messages"'),
    (b'"model"', b'"meta":{"messages":[1,2],"system":"nested"},"model"'),
    (b"},", b"}  ,"),
    (b"},", b"},12,1,"),
    (b"},", b"},,"),
    (b"},", b"},NaN,"),
    (b"},", b'},"\xff",'),
    (b"},", b"}," + b"[" * 1030 + b"]" * 1030 + b","),
    (b'"model"', b'"\x04"'),
    (b"order", b"\x05"),
    (b"]", b""),
]


@pytest.fixture(params=range(sized(9, in_ci=24)))
def dice(request, monkeypatch):
    """Also makes every limit small enough to be met."""
    dice = random.Random(request.param)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", dice.choice([300, 20_000, 10**6]))
    monkeypatch.setattr(deltas, "_COST_PER_BYTE", dice.choice([1, 4]))
    monkeypatch.setattr(deltas, "_FREE_COST", dice.choice([0, 10**6]))
    monkeypatch.setattr(reading, "_KEPT_LINKS", dice.choice([2, 64]))
    for module in prompts, reading:
        monkeypatch.setattr(module, "CACHE_BYTES", dice.choice([0, 50_000, 10**7]))
    monkeypatch.setattr(prompts, "_RUN_BYTES", [1, 500, 10**6][request.param % 3])
    monkeypatch.setattr(spool_file, "READ_BYTES", [100, 5000, 10**6][request.param // 3 % 3])
    return dice


def words(dice, most):
    return " ".join(dice.choices(WORDS, k=dice.randrange(most))) + str(dice.randrange(3))


def change(dice, request):
    history = request["messages"]
    place = dice.randrange(len(history))
    match dice.randrange(12):
        case 0:
            del history[:place]
        case 1:
            history[place] = history[place] | {"cache_control": dice.random()}
        case 2:
            request["system"] = request["system"][:200] + words(dice, 3) + request["system"][210:]
        case 3:
            request["tools"] = dice.choice([None, 7, 72, [], [{"name": words(dice, 99)}]])
        case 4:
            dice.shuffle(history)
        case 5:
            history.append(history[place])
    history.append({"role": dice.choice(["user", "assistant"]), "content": words(dice, 40)})


def some_lines(dice):
    conversations = [
        (
            dice.choice(WRITERS),
            {"session": f"s{number % 3}", "model": "m", "system": "Be brief. " * dice.choice([300, 600])}
            | {"messages": [{"role": "user", "content": words(dice, 99)}]},
        )
        for number in range(4)
    ]
    lines = []
    for step in range(120):
        write, request = dice.choice(conversations)
        change(dice, request)
        odd = dice.choice([{}] * 9 + [{"messages": []}, {"messages": words(dice, 9)}, {"system": None}])
        type_ = dice.choice(["model_request"] * 5 + ["model_response", "agent_end"])
        line = write(event(step // 2, type_, **request | odd)).encode()
        lines.append(line.replace(*dice.choice(EDITS), 1) if dice.random() < 0.2 else line)
    return lines


def is_event(line):
    try:
        return bool(parse_event(line))
    except BadLine:
        return False


def store_in_batches(dice, home, lines):
    """Two connections take turns, so that neither's caches know everything."""
    with Store(home) as one, Store(home) as other:
        while lines:
            size = dice.choice([1, 1, 3, 30])
            path = spool(home, b"\n".join(lines[:size]))
            Indexer(dice.choice([one, other])).refresh()
            path.unlink()
            lines = lines[size:]


def stored(store):
    return {id_: line.encode() for id_, line in store.db.execute("SELECT id, line FROM events")}


def test_lines_come_back_exactly_and_parse_as_they_would_alone(home, dice):
    lines = some_lines(dice)
    arriving = lines + dice.sample(lines, 10)
    if dice.random() < 0.5:
        dice.shuffle(arriving)
    store_in_batches(dice, home, arriving)
    with Store(home) as store:
        found = stored(store)
        assert sorted(found.values()) == sorted(filter(is_event, set(lines)))
        rejected = {line for (line,) in store.db.execute("SELECT line FROM rejected_lines")}
        assert rejected == set(lines) - set(found.values())
    with Store(home) as store:
        ids = dice.sample(list(found), len(found))
        assert list(text.read_lines(store, [0, *ids])) == [(id_, found[id_]) for id_ in ids]
        assert list(text.read_events(store, ids)) == [(id_, *parse_event(found[id_])) for id_ in ids]
        for word in "GRÜSSE 订单", "order0", "absent":
            condition, *values = text.mentions(store, word)
            matches = store.db.execute(f"SELECT id FROM event_rows e WHERE {condition}", values)
            plain = {id_: json.dumps(json.loads(line), ensure_ascii=False) for id_, line in found.items()}
            assert {id_ for (id_,) in matches} == {
                id_ for id_ in ids if word.casefold() in " ".join(plain[id_].casefold().split())
            }


def test_deleting_some_events_leaves_the_others_whole_for_every_connection(home, dice):
    lines = list(filter(is_event, some_lines(dice)))
    store_in_batches(dice, home, lines[:60])
    with Store(home) as other, Store(home) as store:
        spool(home, b"\n".join(lines[60:90]))
        Indexer(other).refresh()
        before = stored(store)
        next(text.read_lines(other, [dice.choice(list(before))]))
        ids = [id_ for (id_,) in store.db.execute("SELECT id FROM event_rows WHERE session = 1")]
        doomed = dice.choice([ids[: len(ids) // 2], dice.sample(ids, len(ids) // 2), ids[-9:]])
        with store.transaction():
            withdraw_events(store, doomed, None, Indexer(store).prepare())
        kept = {id_: line for id_, line in before.items() if id_ not in doomed}
        assert stored(other) == kept
        spool(home, b"\n".join(lines[90:]))
        Indexer(other).refresh()
    left = {*kept.values(), *lines[90:]}
    for session_id in dice.sample(["s0", "s1", "s2"], 3):
        with Store(home) as store:
            assert sorted(stored(store).values()) == sorted(left)
            prune(store, Criteria(sessions=[session_id], force=True))
        left = {line for line in left if parse_event(line)[1]["session_id"] != session_id}
    with Store(home) as store:
        assert store.lines.blocks.size() == 0
