import io
import random
import re
from collections import namedtuple
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from enum import Enum
from unittest.mock import Mock
from uuid import UUID

import numpy
import orjson
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import agenteye
from agenteye._record import recorder
from tests.backends import sized
from tests.record.programs import strict_json

LIMIT = 8 * 1024 * 1024


@dataclass
class Login:
    user: str
    password: str = field(repr=False)


class Order(pydantic.BaseModel):
    number: int


class Hostile:
    def __str__(self):
        raise RuntimeError


class Surrogate:
    def __str__(self):
        return "a\ud800"


class BrokenZone(tzinfo):
    def utcoffset(self, _):
        raise RuntimeError


def cycle():
    items = [1]
    items.append({"again": items})
    return items


def nested(depth, value=0):
    for _ in range(depth):
        value = [value]
    return value


def line_for(value, **fields):
    lines = []
    recorder.divert = lines.append
    try:
        agenteye.event.tool_result(
            session_id="s",
            agent_id="a",
            tool_name="t",
            tool_call_id="c",
            output=value,
            **fields,
            after="intact",
        )
    finally:
        recorder.divert = None
    [line] = lines
    assert line.index(b"\n") == len(line) - 1 < LIMIT
    event = strict_json(line)
    assert (event["session_id"], event["tool_name"], event["type"]) == ("s", "t", "tool_result")
    assert event.get("…", event)["after"] == "intact"
    return event, line


SHARED = [1]
CASES = {
    "dataclass": (Login("ops", "hunter2"), "Login(user='ops')"),
    "pydantic": (Order(number=1), "number=1"),
    "unprintable": (Hostile(), "[unprintable Hostile]"),
    "datetime": (datetime(2026, 4, 1, 12, tzinfo=UTC), "2026-04-01T12:00:00+00:00"),
    "date and time": ([date(2026, 4, 1), time(1, 2, tzinfo=UTC)], ["2026-04-01", "01:02:00+00:00"]),
    "broken zone": (datetime(2026, 4, 1, tzinfo=BrokenZone()), "[unprintable datetime]"),
    "strings": ([UUID(int=0), Decimal("1.10"), {1}, b"\xff"], [str(UUID(int=0)), "1.10", "{1}", r"b'\xff'"]),
    "tuples": ((1, namedtuple("Point", "x y")(2, 3)), [1, [2, 3]]),
    "numpy": ([numpy.int8(1), numpy.float32(0.5), numpy.float64(2), numpy.bool_(True)], [1, 0.5, 2.0, True]),
    "enum": ([Enum("Colour", {"RED": "red"}).RED, {1}], ["red", "{1}"]),
    "not a number": ([float("nan"), float("-inf"), numpy.float32("nan")], [None, None, None]),
    "integers": ([2**64 - 1, 2**64, -(2**63) - 1], [2**64 - 1, str(2**64), str(-(2**63) - 1)]),
    "5000 digits": (10**5000, "1" + "0" * 5000),
    "keys": (
        {1: "a", "1": "b", None: "c", (1, 2): "d"},
        {"1": "a", "1 (2)": "b", "None": "c", "(1, 2)": "d"},
    ),
    "fragment": (orjson.Fragment(b'{\n"a": 1}'), {"a": 1}),
    "bad fragment": (orjson.Fragment(b"a\nb"), "a\nb"),
    "surrogates": ({"k\udfff": ["é\ud800", Surrogate()]}, {r"k\udfff": [r"é\ud800", r"a\ud800"]}),
    "cycle": (cycle(), [1, {"again": "[cycle]"}]),
    "used twice": ([SHARED, SHARED, {1}], [[1], [1], "{1}"]),
    "deep": (nested(5000), nested(249, "[nested too deeply]")),
}


@pytest.mark.parametrize("case", CASES)
def test_an_odd_value_costs_only_itself(case):
    value, expected = CASES[case]
    assert repr(line_for({"odd": value, "beside": "ü"} if case != "deep" else value)[0]["output"]) == repr(
        {"odd": expected, "beside": "ü"} if case != "deep" else expected
    )


def test_iterators_files_and_mocks_are_named_and_never_advanced():
    generator, file = (n for n in range(3)), io.StringIO("text")
    values = [generator, file, Mock(spec=dict)]
    assert line_for(values)[0]["output"] == list(map(str, values))
    assert (next(generator), file.read()) == (0, "text")


def test_a_payload_that_changes_itself_while_it_is_read():
    class Meddler:
        def __str__(self):
            payload.clear()
            return "meddler"

    payload = {"first": Meddler(), "second": [2]}
    assert line_for(payload)[0]["output"] == {"first": "meddler", "second": [2]}


def test_an_interrupt_inside_a_payload_reaches_the_host():
    class Interrupted:
        def __str__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        line_for(Interrupted())


@pytest.mark.parametrize("character", ["x", "请", "\0"])
def test_only_the_largest_values_are_cut_and_each_gives_its_size(character):
    messages = [{"role": "user", "content": character * size} for size in (1000, 9_000_000, 12_000_000)]
    event, line = line_for(messages)
    assert event["output"][0] == messages[0]
    for kept, message in zip(event["output"][1:], messages[1:], strict=True):
        head, size = re.fullmatch(r"(.*)…\[cut: (\d+) bytes in all\]", kept["content"]).groups()
        assert message["content"].startswith(head)
        assert (kept["role"], int(size)) == ("user", len(message["content"].encode()))
    assert len(line) > 0.99 * LIMIT


def test_a_line_of_exactly_the_limit_is_whole():
    room = LIMIT - len(line_for("")[1])
    assert line_for("x" * room)[0]["output"] == "x" * room
    assert line_for("x" * (room + 1))[0]["output"].endswith(" bytes in all]")


def request_for(messages, **fields):
    with agenteye.testing.capture() as events:
        agenteye.event.model_request(session_id="s", agent_id="a", messages=messages, **fields)
    assert len(orjson.dumps(events[0])) < LIMIT
    return events[0]


@pytest.mark.parametrize("odd", [{}, {"sent": date(2026, 4, 1)}])
def test_a_long_history_loses_its_oldest_messages_whole(odd):
    system = {"role": "system", "content": "Be brief."}
    history = [{"role": "user", "content": f"{n:02}" * 500_000} for n in range(20)]
    event = request_for([system, *history], tools=[{"name": "t"}], **odd)
    assert event["messages"] == [
        system,
        {"role": "user", "content": "…[cut: 12 earlier messages]"},
        *history[12:],
    ]
    assert event["tools"] == [{"name": "t"}]


def test_a_newest_message_that_is_too_large_by_itself_keeps_its_shape():
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 9_000_000}}
    marker, newest = request_for([{"role": "user", "content": "go"}, {"role": "user", "content": [image]}])[
        "messages"
    ]
    assert marker["content"] == "…[cut: 1 earlier messages]"
    assert newest["content"][0]["source"]["data"].endswith("A…[cut: 9000000 bytes in all]")


@pytest.mark.parametrize("seed", range(12))
def test_any_large_value_is_cut_to_a_line_that_is_mostly_full(seed):
    chance = random.Random(seed)

    def value_of(size, depth=0):
        if size < 50_000 or depth > 12 or chance.random() < 0.2:
            dense = chance.randrange(size)
            return chance.choice('"\\\x00é😀') * dense + "x" * (size - dense)
        count = chance.choice([1, 1, 2, 3, 40, 5000])
        parts = [value_of(size // count + 1, depth + 1)] * count
        return chance.choice([parts, tuple(parts), {f"k{n}": part for n, part in enumerate(parts)}])

    _, line = line_for(value_of(9_000_000))
    assert LIMIT / 8 < len(line) <= LIMIT


def test_other_ways_to_be_too_large():
    assert line_for([date(2026, 4, 1), orjson.Fragment("{"), "x" * 9_000_000])[0]["output"][:2] == [
        "2026-04-01",
        "{",
    ]
    assert line_for(list(range(1_500_000)))[0]["output"].startswith("[0,1,2,")
    assert list(line_for({"k" * 9_000_000: 1})[0]["output"].values()) == [1]
    event, _ = line_for(1, **{f"field_{n}": "x" * 600 for n in range(15_000)})
    assert event["field_0"] == "x" * 600


TEXT = st.text(st.characters(exclude_categories=()))
HASHABLE = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    TEXT,
    st.binary(),
    st.uuids(),
    st.datetimes(),
    st.times(),
    st.fractions(),
    st.complex_numbers(),
    st.timedeltas(),
    st.builds(Hostile),
    st.builds(Surrogate),
)
ANYTHING = st.recursive(
    HASHABLE
    | st.decimals()
    | st.sets(HASHABLE)
    | st.sampled_from(list(CASES)).map(lambda case: CASES[case][0]),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(HASHABLE, inner),
    max_leaves=15,
)


@settings(
    max_examples=sized(100, in_ci=400),
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.dictionaries(HASHABLE, ANYTHING, max_size=4))
def test_any_value_gives_one_line_of_strict_json_with_no_entry_lost(value):
    assert len(line_for(value)[0]["output"]) == len(value)
