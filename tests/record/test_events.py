import gc
import inspect
import re
import time
import weakref
from datetime import UTC, datetime
from enum import StrEnum
from uuid import UUID

import numpy
import pytest
import time_machine

import agenteye
from agenteye import event
from agenteye._model.vocabulary import FIELDS

WHO = {"session_id": "s", "agent_id": "a"}

# Required fields, then optional ones, in the order of the line. A closer follows its opener.
CONTRACT = {
    "agent_start": ("", "goal parent_id"),
    "tool_use": ("tool_name tool_call_id", "input"),
    "tool_result": ("tool_name tool_call_id", "output error duration_ms"),
    "model_request": ("", "model messages system tools request_id"),
    "model_response": (
        "",
        "model stop_reason input_tokens output_tokens cache_read_input_tokens cache_creation_input_tokens "
        "cost_usd content role error request_id",
    ),
    "hook_triggered": ("hook_name hook_id", "trigger_event input"),
    "hook_completed": ("hook_name hook_id", "outcome output error duration_ms"),
    "error": ("error_type message", "traceback"),
    "human_wait": ("input_id", "prompt options reason"),
    "human_input": ("input_id", "response duration_ms user_id"),
    "agent_pause": ("pause_id", "reason user_id"),
    "agent_resume": ("pause_id", "duration_ms reason user_id"),
    "human_pause": ("", "reason user_id"),
    "human_interrupt": ("", "reason user_id at_step"),
    "agent_end": ("", "outcome summary"),
}


def call(type_, names, **more):
    given = {name: f"<{name}>" for name in reversed(names.split()) if name != "duration_ms"}
    getattr(event, type_)(**more, **given, **WHO)
    return given


def test_every_field_is_written_in_the_contracts_order(written):
    given = [call(type_, " ".join(names), z=1, b=None) for type_, names in CONTRACT.items()]
    for line, fields, (type_, (required, optional)) in zip(written(), given, CONTRACT.items(), strict=True):
        assert (
            list(line) == f"timestamp session_id agent_id type {required} environment {optional} z b".split()
        )
        assert (
            line.items() >= (fields | WHO | {"type": type_, "environment": "dev", "z": 1, "b": None}).items()
        )
        assert list(FIELDS[type_]) == f"{required} {optional}".split()


def test_unset_fields_are_left_out_and_a_lone_closer_has_no_duration(written):
    for type_, (required, _) in CONTRACT.items():
        getattr(event, type_)(session_id=type_, agent_id="a", **dict.fromkeys(required.split(), "x"))
    for line, (required, _) in zip(written(), CONTRACT.values(), strict=True):
        assert list(line) == f"timestamp session_id agent_id type {required} environment".split()


@pytest.mark.parametrize("type_", CONTRACT)
def test_wrong_calls_raise_and_write_nothing(type_, events):
    function, required = getattr(event, type_), CONTRACT[type_][0]
    assert function.__doc__
    assert all(each.kind >= each.KEYWORD_ONLY for each in inspect.signature(function).parameters.values())
    complete = WHO | dict.fromkeys(required.split(), "x")
    for missing in complete:
        with pytest.raises(TypeError, match=missing):
            function(**{name: value for name, value in complete.items() if name != missing})
    with pytest.raises(ValueError, match="Reserved") as refusal:
        function(**complete, type=1, timestamp=2, environment=3)
    names = "['environment', 'timestamp', 'type']"
    assert str(refusal.value) == f"Reserved field names cannot be used as custom fields: {names}"
    if "duration_ms" in CONTRACT[type_][1]:
        with pytest.raises(ValueError, match="duration_ms"):
            function(**complete, duration_ms=5)
    assert events == []


def test_timestamps_are_utc_with_six_digits_and_differ_under_a_frozen_clock(run, home):
    run(
        """
        import time_machine
        with time_machine.travel(4102444800, tick=False):
            for n in range(3):
                record(n)
        """,
        env={"TZ": "Asia/Tokyo"},
    )
    stamps = re.findall(r'"timestamp":"(.*?)"', next(home.glob("events/*.jsonl")).read_text())
    assert stamps[0] == "2100-01-01T00:00:00.000000Z"
    assert stamps[0] < stamps[1] < stamps[2] < "2100-01-01T00:00:00.000010Z"


def test_a_duration_is_whole_and_ignores_the_wall_clock(events):
    started = time.monotonic()
    call("tool_use", "tool_name tool_call_id")
    time.sleep(0.03)
    with time_machine.travel(datetime(2001, 1, 1, tzinfo=UTC)):
        call("tool_result", "tool_name tool_call_id")
    assert type(events[1]["duration_ms"]) is int
    assert 30 <= events[1]["duration_ms"] <= (time.monotonic() - started) * 1000 + 1
    assert events[1]["timestamp"] > events[0]["timestamp"]


@pytest.fixture
def clock(monkeypatch):
    """A monotonic clock, in milliseconds, that the test moves."""
    now = [1]
    monkeypatch.setattr("agenteye._record.durations.monotonic_ns", lambda: now[0] * 1_000_000)
    return now


def test_each_duration_is_its_own_where_ids_are_reused(events, clock):
    calls = [(f"session-{n}", "call_1") for n in range(200)] + [("a:b", "c"), ("a", "b:c")]
    for session, call_id in calls:
        event.tool_use(session_id=session, agent_id="a", tool_name="t", tool_call_id=call_id)
        clock[0] += 1
        event.hook_triggered(session_id=session, agent_id="a", hook_name="h", hook_id=call_id)
        clock[0] += 1
    for session, call_id in calls:
        event.tool_result(session_id=session, agent_id="a", tool_name="t", tool_call_id=call_id)
        event.hook_completed(session_id=session, agent_id="a", hook_name="h", hook_id=call_id)
    assert [each["duration_ms"] for each in events[404:]] == list(range(404, 0, -1))


@pytest.mark.parametrize(
    ("opener", "closer", "ids"),
    [
        (event.tool_use, event.tool_result, {"tool_name": "t", "tool_call_id": "1"}),
        (event.human_wait, event.human_input, {"input_id": "1"}),
    ],
)
def test_a_closer_prefers_its_own_agent_but_takes_another(events, clock, opener, closer, ids):
    for agent in "first", "second":
        opener(session_id="shared", agent_id=agent, **ids)
        clock[0] += 10
    for agent in "first", "stranger", "second":
        closer(session_id="shared", agent_id=agent, **ids)
    assert [each.get("duration_ms") for each in events[2:]] == [20, 10, None]


def test_a_repeated_wait_keeps_its_first_start(events, clock):
    for _ in range(2):
        event.human_wait(**WHO, input_id="again")
        clock[0] += 10
    event.human_input(**WHO, input_id="again")
    assert events[-1]["duration_ms"] == 20


def test_ids_become_strings_and_token_counts_integers(events):
    role = StrEnum("Role", {"PLANNER": "planner"}).PLANNER
    event.agent_start(session_id=UUID(int=1), agent_id=role, parent_id=7)
    event.tool_use(**WHO, tool_name="t", tool_call_id=7)
    event.tool_result(**WHO, tool_name="t", tool_call_id="7")
    event.model_response(**WHO, input_tokens=numpy.int64(3), output_tokens=5.0, request_id=1)
    assert [events[0][name] for name in (*WHO, "parent_id")] == [str(UUID(int=1)), "planner", "7"]
    assert events[1]["tool_call_id"] == "7"
    assert "duration_ms" in events[2]
    assert [repr(events[3][name]) for name in ("input_tokens", "output_tokens", "request_id")] == [
        "3",
        "5",
        "'1'",
    ]


def test_a_payload_is_taken_at_the_call_and_not_kept(written):
    class Payload(dict):
        pass

    payload = Payload(turns=[1])
    event.tool_use(**WHO, tool_name="t", tool_call_id="kept?", input=payload)
    payload["turns"].append(2)
    alive = weakref.ref(payload)
    del payload
    gc.collect()
    assert alive() is None
    assert written()[0]["input"] == {"turns": [1]}


def test_stats_count_this_process(run):
    output, _ = run("""
        record(); record(big="x" * 9_000_000)
        agenteye.configure(sample_rate=0); record()
        assert agenteye.flush(60)
        print(agenteye.stats())
    """)
    assert output == "{'recorded': 3, 'published': 2, 'truncated': 1, 'dropped': {'sampled_out': 1}}\n"
    assert agenteye.__version__ == "0.4.0"
