import asyncio
import contextlib

import pytest

import agenteye
from agenteye._analysis import checks
from agenteye._check.checking import check_store
from agenteye._store.queries.filters import Filters
from tests.commands import python, rows, run
from tests.kit import NOW, event, has, indexed, jsonl, model, spool, tool, turn

KEY = "sk-ant-" + "a1B2" * 10
RUN = turn(0, 9)
WAIT = {"input_id": "ok"}
SCORE = {"name": "leaks_secrets", "value": "no", "agent": "main"}
PEM = "-----BEGIN PRIVATE KEY-----\n" + "a1B2" * 16 + "\n-----END PRIVATE KEY-----"


def chat(at, *contents):
    request, response = model(at, at + 1)
    return [request | {"messages": [{"role": "user", "content": each} for each in contents]}, response]


def found(home, events):
    with indexed(home, events) as store:
        return {finding["code"]: finding["count"] for finding in check_store(store, Filters()).findings}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], {"no-events": 1}),
        (b"oops\n", {"no-events": 1, "rejected-line": 1}),
        (tool(1, 2), {"no-agent-start": 1}),
        ([RUN[0], tool(1, 2)[0]], {"never-closed": 2}),
        ([*RUN, event(1, "model_request"), *model(2, 3)], {"never-closed": 1}),
        ([*RUN, tool(1, 2)[1]], {"never-opened": 1}),
        ([*RUN, event(1, "human_input", **WAIT)], {"never-opened": 1}),
        (RUN + tool(1, 3) + tool(2, 4), {"id-reused": 1}),
        (RUN + turn(1, 8), {"id-reused": 1}),
        (RUN + model(1, 3) + model(2, 4), {"overlapping-model-calls": 1}),
        (
            [*RUN, event(1, "agent_start", agent="b", parent_id="z"), event(2, "agent_end", agent="b")],
            {"unknown-parent": 1},
        ),
        (
            RUN + model(1, 2, usage={"input_token": 5, "ouptut_tokens": 1, "Role": "x"}),
            {"field-typo": 3, "no-usage": 1},
        ),
        (RUN + model(1, 2, usage={"time_to_first_chunk_ms": 9}), {"stream-without-usage": 1}),
        (RUN + model(1, 2, usage={"error": "APITimeoutError"}), {"ended-without-usage": 1}),
        (RUN + model(1, 2, usage={"response_id": "r", "stop_reason": "queued"}), {"ended-without-usage": 1}),
        (RUN + model(1, 2, usage={"error": "RateLimitError: slow down"}), {}),
        (RUN + model(1, 2, usage={"web_searchs": 1, "seed": 7}), {"field-typo": 1, "no-usage": 1}),
        (
            RUN + model(1, 2, usage={"cost_usd": 1, "content_withheld": "ANTHROPIC_X=content"}),
            {"spans-without-content": 1},
        ),
        (turn(0, 1, "finished"), {"unknown-outcome": 1}),
        ([*RUN, event(10, "score", **SCORE, session="typo")], {"stray-score": 1}),
        ([*RUN, event(10, "score", **SCORE, span_id="b" * 16)], {"stray-score": 1}),
        (turn(0, 1, agent="6f1c2a34-9b7d-4e0a-8c55-0123456789ab"), {"uuid-agent": 1}),
        (RUN + tool(1, 2, result={"output": {"headers": f"x-api-key: {KEY}"}}), {"secret": 1}),
        (RUN + tool(1, 2, result={"output": {"password": "hunter2"}}), {"secret": 1}),
        (RUN + tool(1, 2, result={"output": f"a file:\n{PEM}"}), {"secret": 1}),
        (RUN + tool(1, 2, result={"output": "connect(password=password)"}), {"possible-secret": 1}),
        (RUN + tool(1, 2, result={"output": "id = AKIAIOSFODNN7EXAMPLE"}), {"possible-secret": 1}),
        (RUN + tool(1, 2, result={"output": [{"token": " Paris", "logprob": -0.1}]}), {"possible-secret": 1}),
        (RUN + chat(1, f"use {KEY}") + chat(3, f"use {KEY}", "and go on"), {"secret": 1}),
    ],
)
def test_each_mistake_is_found_and_nothing_else(home, events, expected):
    assert found(home, events) == expected


@pytest.mark.parametrize(
    "events",
    [
        RUN + tool(1, 2) + tool(3, 4) + tool(8, 10),
        RUN + model(1, 3, request_id="x") + model(2, 4, request_id="y", temperature=0, tenant_id="t"),
        [RUN[0], event(1, "human_wait", **WAIT)],
        turn(0, 1, "timed_out") + turn(2, 3, "max_turns") + turn(4, 5, False) + turn(6, 7, True),
        RUN
        + model(
            1, 2, usage={"cost_usd": 1, "input_audio_tokens": 5, "service_tier": "flex", "speed": "fast"}
        ),
        [
            *turn(0, 9, span_id="a" * 16),
            event(10, "score", **SCORE, span_id="a" * 16),
            event(11, "score", **SCORE),
        ],
        RUN
        + model(1, 2, usage={"response_id": "r", "stop_reason": "queued"})
        + model(3, 4, usage={"response_id": "r", "input_tokens": 5}),
        [*turn(0, 2, "waiting"), tool(1, 2)[0]],
        [
            *RUN,
            event(1, "human_wait", **WAIT),
            event(2, "human_input", **WAIT),
            event(3, "human_input", **WAIT),
        ],
        [*RUN, event(1, "human_input", duration_ms=5000, **WAIT)],
        RUN + tool(1, 2, input={"password": "[masked]", "max_tokens": 5, "next_page_token": "abc123456"}),
        RUN + chat(1, [{"type": "image", "source": {"data": "0" * 999 + "/AIza" + "b" * 40}}]),
    ],
)
def test_sound_runs_pass(home, events):
    assert found(home, events) == {}


def test_scopes_pass_in_parallel_and_in_failure(home):
    async def research():
        with agenteye.agent("researcher"), agenteye.model("gpt-4o") as call:
            call.usage(input_tokens=9)
            await asyncio.sleep(0)

    async def plan():
        with contextlib.suppress(KeyError), agenteye.agent("planner"):
            await asyncio.gather(research(), research())
            raise KeyError

    asyncio.run(plan())
    agenteye.flush()
    assert run("check").stdout.endswith("in 1 session: 0 faults, 0 warnings.\n")


def test_resumed_work_and_its_score_pass():
    with agenteye.agent("support", session_id="s"):
        agenteye.event.human_wait(input_id="ok")
        stored, here = agenteye.carrier(), agenteye.current()
    with agenteye.resume(stored):
        agenteye.event.human_input(input_id="ok", response="yes")
        with agenteye.agent("refunder"), agenteye.tool("refund"):
            pass
    agenteye.score("helpful", 1, session_id="s", span_id=here.turn_span_id)
    agenteye.flush()
    assert rows("check") == []


def test_a_death_is_named_even_while_another_process_records_and_retries_the_call():
    call = "with agenteye.agent('a', session_id='s'), agenteye.tool('t', tool_call_id='1'):"
    python("-c", f"import agenteye, os\n{call} os.kill(os.getpid(), 9)", status=-9)
    with agenteye.agent("a", session_id="s"):
        agenteye.event.tool_use(tool_name="t", tool_call_id="1")
        agenteye.event.tool_result(tool_name="t", tool_call_id="1")
    agenteye.flush()
    assert [(row["code"], row["count"]) for row in rows("check", status=1)] == [("process-died", 2)]


def test_calls_that_are_given_up_on_to_save_memory_are_each_counted_once(home, monkeypatch):
    monkeypatch.setattr(checks, "_MOST_UNCLOSED", 10)
    openers = [tool(1 + number / 100, 2, call=f"call_{number}")[0] for number in range(100)]
    assert found(home, RUN + openers + tool(3, 4)) == {"never-closed": 100}


def test_a_payload_nested_as_deeply_as_json_allows_is_checked(home):
    lines = jsonl(RUN + tool(1, 2, result={"output": [KEY, "deep"]}))
    assert found(home, lines.replace(b'"deep"', b"[" * 1000 + b"]" * 1000)) == {"secret": 1}


def test_a_run_may_still_be_going_only_while_a_process_records(home):
    spool(home, [event(NOW - 1, "agent_start")])
    assert [row["code"] for row in rows("check", status=1)] == ["never-closed"]
    with agenteye.agent("planner"):
        agenteye.flush()
        assert [(row["code"], row["count"]) for row in rows("check")] == [("still-open", 2)]


def test_only_faults_fail_the_command_and_no_secret_is_printed(home):
    spool(home, turn(0, 1, "finished"))
    (warning,) = rows("check")
    has(warning, severity="warning", count=1, example="session s: 'finished' on agent_end")
    spool(home, turn(0, 1, goal=f"use {KEY}", session="leak"))
    report = run("check", status=1).stdout
    assert "in goal of agent_start" in report
    assert "mask_secrets" in report
    assert KEY not in report
    run("check", "--session", "s")
