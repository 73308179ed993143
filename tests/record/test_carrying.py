import asyncio
import inspect
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import agenteye
from tests.record.programs import START_METHODS, published


def session_here():
    place = agenteye.current()
    return place and place.session_id


def test_sessions_share_a_one_thread_pool():
    with ThreadPoolExecutor(1) as pool:
        tasks = []
        for name in "ab":
            with agenteye.session(name):
                tasks.append(pool.submit(agenteye.propagate(session_here)))
        tasks.append(pool.submit(session_here))
    assert [task.result() for task in tasks] == ["a", "b", None]


def test_every_kind_of_work_is_bound_where_propagate_was_called():
    async def coroutine():
        return session_here()

    def generator():
        yield session_here()

    async def async_generator():
        yield session_here()

    async def main():
        with agenteye.session("s"):
            works = coroutine, generator, async_generator, coroutine(), lambda: generator()
            bound = [agenteye.propagate(work) for work in works]
        assert inspect.iscoroutinefunction(bound[0])
        with agenteye.session("other"):
            return [
                await bound[0](),
                next(bound[1]()),
                await anext(bound[2]()),
                await bound[3],
                next(bound[4]()),
            ]

    assert asyncio.run(main()) == ["s"] * 5
    with pytest.raises(TypeError, match="not list"):
        agenteye.propagate([])


@pytest.mark.parametrize("method", START_METHODS)
def test_propagate_reaches_a_process_pool(run, home, method):
    run(f"""
        import multiprocessing, warnings
        from concurrent.futures import ProcessPoolExecutor
        warnings.filterwarnings("ignore", ".*multi-threaded")
        @agenteye.tool(capture=True)
        def work(n):
            return n
        if __name__ == "__main__":
            with ProcessPoolExecutor(2, multiprocessing.get_context({method!r})) as pool:
                for n in range(2):
                    with agenteye.session(f"s{{n}}", n=n), agenteye.agent("parent"):
                        assert pool.submit(agenteye.propagate(work), n).result() == n
                pool.submit(work, 2).result()
    """)
    events = published(home)
    starts = {each["n"]: each for each in events if each["type"] == "agent_start"}
    results = {each["output"]: each for each in events if each["type"] == "tool_result"}
    for n in range(2):
        assert (results[n]["session_id"], results[n]["n"]) == (f"s{n}", n)
        assert results[n]["parent_span_id"] == starts[n]["span_id"]
    assert results[2]["session_id"] not in ("s0", "s1")


ASK = """
    import contextlib, json, time_machine
    class GraphInterrupt(Exception): pass
    with time_machine.travel(time.time() - 6 * 3600), contextlib.suppress(GraphInterrupt):
        with agenteye.session("s", tenant_id="acme"), agenteye.agent("planner"):
            with agenteye.human("Refund?", input_id="refund"):
                print(json.dumps(agenteye.carrier()))
                raise GraphInterrupt
"""


@pytest.mark.parametrize("replayed", [False, True])
def test_a_wait_is_answered_six_hours_later_on_another_disk(run, home, events, replayed):
    carried, _ = run(ASK)
    start, wait, _ = published(home)
    assert len(carried) < 500
    assert "Refund?" not in carried
    with agenteye.resume(json.loads(carried)):
        if replayed:
            with agenteye.human("Refund?", input_id="refund") as ask:
                ask.response = "yes"
        else:
            agenteye.event.human_input(input_id="refund", response="yes")
        with agenteye.tool("refund"):
            pass
    answer, tool = events[-3:-1]
    assert answer["duration_ms"] / 3_600_000 == pytest.approx(6, abs=0.05)
    for name in "session_id", "agent_id", "tenant_id", "trace_id", "span_id", "parent_span_id":
        assert answer[name] == wait[name]
    assert (tool["trace_id"], tool["parent_span_id"]) == (start["trace_id"], start["span_id"])


def test_a_carrier_holds_a_wait_that_a_plain_call_opened(events):
    with agenteye.session("plain-wait"):
        agenteye.event.human_wait(input_id="open")
        agenteye.event.human_wait(input_id="closed")
        agenteye.event.human_input(input_id="closed")
        assert [wait["id"] for wait in agenteye.carrier()["waits"]] == ["open"]


def test_empty_and_wrong_carriers():
    with agenteye.resume(agenteye.carrier()), agenteye.resume(None):
        assert agenteye.current() is None
    for wrong in "{}", {"session": "s"}, {"session_id": 1}, {"session_id": "s", "waits": [{}]}:
        with pytest.raises((TypeError, ValueError), match="dict that carrier"), agenteye.resume(wrong):
            pass


@pytest.mark.parametrize("setting", [{"record_content": False}, {"redact": agenteye.mask_secrets}])
def test_a_carrier_holds_nothing_that_is_kept_from_the_disk(events, setting):
    agenteye.configure(**setting)
    with agenteye.session("s", tenant="acme", password="hunter2", note="my password: hunter2"):
        carrier = agenteye.carrier()
    assert "hunter2" not in str(carrier)
    assert carrier["fields"]["tenant"] == "acme"


def test_a_value_that_a_carrier_holds_hashed_is_not_hashed_again(events):
    def hashing(event):
        return event | {
            name: f"#{hash(event[name])}" for name in ("session_id", "user", "input_id") if name in event
        }

    agenteye.configure(redact=hashing)
    with agenteye.session("ada@example.org/1", user="ada@example.org"), agenteye.agent("a"):
        agenteye.event.human_wait(input_id="ada@example.org?")
        carrier = agenteye.carrier()
    with agenteye.resume(carrier), agenteye.tool("refund"):
        pass
    assert "ada@" not in str(carrier)
    assert len({(event["session_id"], event["user"]) for event in events}) == 1
