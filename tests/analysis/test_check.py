import asyncio
import contextlib

import pytest

import agenteye
from agenteye._store.checking import check_store
from agenteye._store.queries.filters import Filters
from tests.commands import rows, run
from tests.kit import NOW, event, has, indexed, jsonl, model, spool, tool, turn

KEY = "sk-ant-" + "a1B2" * 10
RUN = turn(0, 9)
WAIT = {"input_id": "ok"}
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
        (RUN + model(1, 2, usage={"input_token": 5, "ouptut_tokens": 1, "Role": "x"}), {"field-typo": 3}),
        (turn(0, 1, "finished"), {"unknown-outcome": 1}),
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
        with agenteye.agent("researcher"), agenteye.model("gpt-4o"):
            await asyncio.sleep(0)

    async def plan():
        with contextlib.suppress(KeyError), agenteye.agent("planner"):
            await asyncio.gather(research(), research())
            raise KeyError

    asyncio.run(plan())
    agenteye.flush()
    assert run("check").stdout.endswith("in 1 session: 0 faults, 0 warnings.\n")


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
