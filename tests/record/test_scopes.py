import asyncio
import functools
import gc
import inspect
import weakref
from contextlib import suppress

import pytest

import agenteye
from agenteye import event


def types(events):
    return [each["type"] for each in events]


def only(events, type_):
    [found] = [each for each in events if each["type"] == type_]
    return found


def test_a_whole_run(events):
    with agenteye.session("run-001", tenant_id="acme") as place:
        assert (events, place.session_id) == ([], "run-001")
        with agenteye.agent("planner", goal="refund") as planner:
            with agenteye.model("m", messages=[], temperature=0.2) as call:
                call.response("ok")
            with agenteye.hook("guard", trigger_event="tool_use", input="x") as hook:
                hook.outcome = "deny"
            with agenteye.tool("lookup", input={"order": 42}, tool_call_id="t1") as tool:
                tool.output = 0
            with agenteye.human("Refund?", options=["yes", "no"], input_id="i1") as ask:
                ask.response, ask.user_id = "yes", 7
            planner.summary = "done"
    assert agenteye.current() is None
    assert len({each["trace_id"] for each in events}) == 1
    assert [each.get("parent_span_id") for each in events] == [None, *[events[0]["span_id"]] * 8, None]
    assert len({each["span_id"] for each in events}) == 5
    for each in events:
        assert (each["session_id"], each["agent_id"], each["tenant_id"]) == ("run-001", "planner", "acme")
    common = {
        "timestamp",
        "session_id",
        "agent_id",
        "environment",
        "tenant_id",
        "trace_id",
        "span_id",
        "parent_span_id",
    }
    request, hook_id = events[1]["request_id"], events[3]["hook_id"]
    assert [type(each.pop("duration_ms")) for each in events[4:9:2]] == [int] * 3
    assert [{name: value for name, value in each.items() if name not in common} for each in events] == [
        {"type": "agent_start", "goal": "refund"},
        {"type": "model_request", "model": "m", "messages": [], "request_id": request, "temperature": 0.2},
        {"type": "model_response", "model": "m", "content": "ok", "request_id": request, "temperature": 0.2},
        {
            "type": "hook_triggered",
            "hook_name": "guard",
            "hook_id": hook_id,
            "trigger_event": "tool_use",
            "input": "x",
        },
        {"type": "hook_completed", "hook_name": "guard", "hook_id": hook_id, "outcome": "deny"},
        {"type": "tool_use", "tool_name": "lookup", "tool_call_id": "t1", "input": {"order": 42}},
        {"type": "tool_result", "tool_name": "lookup", "tool_call_id": "t1", "output": 0},
        {"type": "human_wait", "input_id": "i1", "prompt": "Refund?", "options": ["yes", "no"]},
        {"type": "human_input", "input_id": "i1", "response": "yes", "user_id": "7"},
        {"type": "agent_end", "outcome": "success", "summary": "done"},
    ]


def test_scopes_nest_under_async_with_and_an_agent_starts_its_own_session(events):
    async def main():
        async with (
            agenteye.agent("outer"),
            agenteye.tool("t"),
            agenteye.session(team="x"),
            agenteye.agent("inner"),
        ):
            return agenteye.current()

    place = asyncio.run(main())
    outer, tool, inner = events[:3]
    assert (inner["parent_id"], inner["parent_span_id"], inner["team"]) == ("outer", tool["span_id"], "x")
    assert (place.session_id, place.agent_id, place.span_id) == (
        outer["session_id"],
        "inner",
        inner["span_id"],
    )
    assert asyncio.run(main()).session_id != place.session_id


def test_plain_calls_take_their_ids_from_the_scope(events):
    with agenteye.session("s", tenant_id="acme"):
        event.human_pause()
        with agenteye.agent("planner"):
            event.human_pause(tenant_id="own")
            event.human_pause(agent_id="other", trace_id="mine")
            event.human_pause(session_id="elsewhere")
    bare, start, inside, other, elsewhere, _ = events
    assert (bare["agent_id"], bare["tenant_id"], "trace_id" in bare) == ("main", "acme", False)
    assert (inside["agent_id"], inside["tenant_id"], inside["parent_span_id"]) == (
        "planner",
        "own",
        start["span_id"],
    )
    assert (other["trace_id"], "parent_span_id" in other) == ("mine", False)
    assert not elsewhere.keys() & {"tenant_id", "trace_id"}


def test_the_customer_is_never_shown_as_the_approver(events):
    agenteye.configure(fields={"user_id": "service"})
    with agenteye.session("s", user_id="customer"):
        with agenteye.human("Refund?") as ask:
            ask.response = "yes"
        event.human_interrupt()
    assert [each.get("user_id") for each in events] == ["customer", None, None]


@pytest.mark.parametrize("scope", ["session", "agent", "model", "tool", "hook", "human"])
def test_wrong_use_raises(scope, events):
    with pytest.raises(ValueError, match=r"Reserved .* \['agent_id', 'type'\]"):
        getattr(agenteye, scope)("x", type=1, agent_id=2)
    block = getattr(agenteye, scope)("x")
    with block, pytest.raises(RuntimeError, match="already open"), block:
        pass
    assert len(events) == (0 if scope == "session" else 2)


def test_one_exception_through_a_tool_and_two_agents(events):
    raised = ValueError("no such order")

    def lookup():
        password = "hunter" + "2"  # noqa: F841
        raise raised

    with (
        pytest.raises(ValueError, match="order") as caught,
        agenteye.agent("a"),
        agenteye.agent("b"),
        agenteye.tool("t"),
    ):
        lookup()
    assert caught.value is raised
    assert vars(raised) == {}
    assert types(events)[3:] == ["tool_result", "agent_end", "agent_end"]
    for closer in events[3:]:
        assert (closer["error"], closer["error_type"]) == ("ValueError: no such order", "ValueError")
        assert "in lookup" in closer["traceback"]
    assert [each["outcome"] for each in events[4:]] == ["failed", "failed"]
    assert "hunter2" not in str(events)


def test_only_the_agent_where_an_exception_began_writes_an_error_event(events):
    def run():
        with agenteye.agent("outer"):
            try:
                with agenteye.agent("inner"):
                    with suppress(KeyError), agenteye.tool("recovered"):
                        raise KeyError
                    raise ValueError("own")
            except ValueError as error:
                raise RuntimeError("wrapped") from error

    with pytest.raises(RuntimeError):
        run()
    error = only(events, "error")
    assert (error["agent_id"], error["error_type"], error["message"]) == ("inner", "ValueError", "own")
    assert error["parent_span_id"] == events[1]["span_id"]


def test_a_recovered_exception_is_not_kept_alive(events):
    class Heavy(Exception):
        pass

    with agenteye.agent("a"):
        try:
            with agenteye.tool("t"):
                raise Heavy
        except Heavy as error:
            alive = weakref.ref(error)
        gc.collect()
        assert alive() is None
    assert events[-1]["outcome"] == "success"


@pytest.mark.parametrize(
    ("exception", "outcome"),
    [
        ("builtins.SystemExit(0)", "success"),
        ("builtins.SystemExit(2)", "failed"),
        ("builtins.KeyboardInterrupt()", "cancelled"),
        ("asyncio.CancelledError()", "cancelled"),
        ("langgraph.errors.GraphInterrupt()", "waiting"),
        ("langgraph.errors.ParentCommand(None)", "success"),
        ("pydantic_ai.exceptions.ApprovalRequired()", "waiting"),
        ("pydantic_ai.exceptions.CallDeferred()", "waiting"),
    ],
)
def test_what_an_exception_means(events, exception, outcome):
    module, _, call = exception.rpartition(".")
    error = eval(call, vars(pytest.importorskip(module)))
    with pytest.raises(type(error)), agenteye.agent("a"), agenteye.tool("t"), agenteye.human("?"):
        raise error
    assert only(events, "agent_end")["outcome"] == outcome
    assert ("error" in only(events, "tool_result")) == (outcome == "failed")
    assert ("human_input" in types(events)) == (outcome != "waiting")


def test_two_agents_of_one_name_each_keep_their_children(events):
    @agenteye.agent
    async def researcher(topic):
        await asyncio.sleep(0)
        with agenteye.tool("search", topic=topic):
            await asyncio.sleep(0)
        return agenteye.current().span_id

    async def main():
        async with agenteye.session("s"):
            return await asyncio.gather(researcher(0), researcher(1))

    spans = asyncio.run(main())
    assert len(set(spans)) == 2
    assert [spans[each["topic"]] == each["parent_span_id"] for each in events if "topic" in each] == [
        True
    ] * 4


def function(order: int, *rest, urgent: bool = False) -> int:
    """Doc."""
    return order


async def coroutine(order: int, *rest, urgent: bool = False) -> int:
    return order


def generator(order: int, *rest, urgent: bool = False):
    yield order


async def async_generator(order: int, *rest, urgent: bool = False):
    yield order


def finish(result):
    async def collect():
        return [item async for item in result]

    if inspect.isgenerator(result):
        return list(result)
    return (
        asyncio.run(collect() if inspect.isasyncgen(result) else result)
        if not isinstance(result, int)
        else result
    )


@pytest.mark.parametrize("capture", [False, True])
@pytest.mark.parametrize("original", [function, coroutine, generator, async_generator])
@pytest.mark.parametrize("scope", [agenteye.agent, agenteye.tool, agenteye.hook])
def test_decorators_keep_the_function_and_capture_only_when_asked(events, scope, original, capture):
    wrapped = scope(capture=True)(original) if capture else scope(original)
    kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    for view in inspect.signature, inspect.getdoc, *kinds:
        assert view(wrapped) == view(original)
    result = finish(wrapped(42, "more", urgent=True))
    assert result == finish(original(42))
    opener, closer = events
    assert original.__name__ in opener.values()
    expected = ({"order": 42, "rest": ["more"], "urgent": True}, result) if capture else (None, None)
    assert (opener.get("input"), closer.get("output")) == expected


def test_methods_are_decorated_without_capturing_self(events):
    class Shop:
        @agenteye.tool("find", capture=True)
        def lookup(self, order):
            return self

        @agenteye.tool
        @classmethod
        def open(cls):
            return cls

    shop = Shop()
    assert (shop.lookup(1), shop.open()) == (shop, Shop)
    assert [(each["tool_name"], each.get("input")) for each in events[::2]] == [
        ("find", {"order": 1}),
        ("open", None),
    ]


def test_decorators_keep_types(tmp_path):
    api = pytest.importorskip("mypy.api")
    (tmp_path / "user.py").write_text(
        "import agenteye\n"
        "@agenteye.tool\ndef bare(order: int) -> str: return ''\n"
        "@agenteye.agent('a', capture=True)\nasync def named(order: int) -> str: return ''\n"
        "bare('wrong')\n"
        "async def main() -> int: return await agenteye.propagate(named)(1)\n"
    )
    report = api.run(["--strict", "--cache-dir", str(tmp_path), str(tmp_path / "user.py")])[0]
    assert [line.split(":")[1] for line in report.splitlines() if ": error:" in line] == ["6", "7"]


@pytest.mark.parametrize("original", [coroutine, generator, async_generator])
def test_a_scope_over_another_decorator_lasts_until_the_work_is_done(events, original):
    plain_wrapper = functools.wraps(original)(lambda *args: original(*args))
    work = agenteye.tool(capture=True)(plain_wrapper)(42)
    assert (types(events), agenteye.current()) == (["tool_use"], None)
    assert finish(work) == events[1]["output"] == finish(original(42))


def test_a_returned_coroutine_runs_and_fails_inside_the_scope(events):
    async def work():
        with agenteye.tool("inner"):
            raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(agenteye.agent("outer")(lambda: work())())
    assert types(events) == ["agent_start", "tool_use", "tool_result", "agent_end"]
    assert (events[1]["parent_span_id"], events[3]["outcome"]) == (events[0]["span_id"], "failed")


def test_an_exception_given_as_the_error_reads_as_one_and_a_reused_scope_starts_clean(events):
    tool = agenteye.tool("t")
    with tool:
        tool.error = TimeoutError()
    with tool:
        event.model_response(error=KeyError("k"))
    assert [each.get("error") for each in events] == [None, "TimeoutError", None, "KeyError: 'k'", None]


def test_a_programs_own_cancelled_is_a_failure_and_a_class_is_refused(events):
    class Cancelled(Exception):
        pass

    with pytest.raises(Cancelled), agenteye.agent("a"):
        raise Cancelled
    assert events[-1]["outcome"] == "failed"
    with pytest.raises(TypeError, match="not the class Cancelled"):
        agenteye.agent(Cancelled)


def test_only_the_same_question_is_a_replay(events):
    class ApprovalRequired(Exception):
        pass

    for prompt in "Refund 1?", "Refund 1?", "Refund 2?":
        with suppress(ApprovalRequired), agenteye.session("asks"), agenteye.human(prompt, input_id="approve"):
            raise ApprovalRequired
    assert events[0]["span_id"] == events[1]["span_id"] != events[2]["span_id"]
