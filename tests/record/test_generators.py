import asyncio
import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import agenteye
from agenteye import event


@agenteye.agent("writer")
def chunks():
    for n in range(5):
        with agenteye.tool("between"):
            yield n


@agenteye.agent("writer")
async def async_chunks():
    for n in range(5):
        with agenteye.tool("between"):
            await asyncio.sleep(0)
            yield n


def consume():
    for _ in chunks():
        event.human_pause()


async def consume_async():
    async for _ in async_chunks():
        event.human_pause()


@pytest.mark.parametrize("consumer", [consume, lambda: asyncio.run(consume_async())])
def test_the_scope_lasts_to_the_last_chunk_and_the_consumer_stays_outside(events, consumer):
    with agenteye.agent("reader"):
        consumer()
    reader, writer = events[0]["span_id"], events[1]["span_id"]
    assert [(each["type"], each["agent_id"], each["parent_span_id"]) for each in events[1:-1]] == [
        ("agent_start", "writer", reader),
        *[
            ("tool_use", "writer", writer),
            ("human_pause", "reader", reader),
            ("tool_result", "writer", writer),
        ]
        * 5,
        ("agent_end", "writer", reader),
    ]


def test_send_throw_and_return_pass_through(events):
    @agenteye.tool
    def echo():
        try:
            yield (yield "first")
        except KeyError:
            yield "caught"
        return "result"

    running = echo()
    assert [next(running), running.send("sent"), running.throw(KeyError())] == ["first", "sent", "caught"]
    with pytest.raises(StopIteration, match="result"):
        next(running)
    assert "error" not in events[1]


def test_asend_and_athrow_pass_through(events):
    @agenteye.tool
    async def echo():
        try:
            yield (yield "first")
        except KeyError:
            yield "caught"

    async def main():
        running = echo()
        assert [await anext(running), await running.asend(1), await running.athrow(KeyError())] == [
            "first",
            1,
            "caught",
        ]
        with pytest.raises(ValueError, match="thrown"):
            await running.athrow(ValueError("thrown"))

    asyncio.run(main())
    assert events[1]["error"] == "ValueError: thrown"


@pytest.mark.parametrize("decorated", [False, True])
@pytest.mark.parametrize("closed_by", ["another task", "garbage collection", "the loop's shutdown"])
def test_a_dropped_async_generator_closes_once_and_leaves_its_consumer_where_it_was(
    events, caplog, decorated, closed_by
):
    async def stream():
        with agenteye.tool("inner"):
            try:
                yield 1
            finally:
                await asyncio.sleep(0)

    kept = []

    async def main():
        with agenteye.session("s") as place:
            kept.append((agenteye.agent(stream) if decorated else stream)())
            await anext(kept[0])
            if closed_by == "the loop's shutdown":
                return
            if closed_by == "another task":
                await asyncio.ensure_future(kept[0].aclose())
            kept.clear()
            gc.collect()
            for _ in range(10):  # The loop closes it in a task of its own.
                await asyncio.sleep(0)
            assert agenteye.current() is place

    asyncio.run(main())
    assert [each["outcome"] for each in events[len(events) // 2 :]] == ["cancelled"] * (1 + decorated)
    assert not caplog.records


def test_a_generator_closed_inside_another_session_does_not_disturb_it(events):
    def stream():
        with agenteye.agent("dropped"):
            yield

    running = stream()
    next(running)
    with agenteye.session("other") as place:
        running.close()
        assert agenteye.current() is place
    assert agenteye.current() is None
    assert events[0]["session_id"] == events[1]["session_id"]


def test_cancellation_keeps_the_partial_answer(events):
    async def answer():
        with agenteye.agent("a"), agenteye.model("m") as call:
            call.usage(input_tokens=12)
            for n in range(10):
                call.chunk(str(n))
                if n == 2:
                    asyncio.current_task().cancel()
                await asyncio.sleep(0)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(answer())
    response, end = events[2:]
    assert response["outcome"] == end["outcome"] == "cancelled"
    assert (response["content"], response["input_tokens"]) == ([{"type": "text", "text": "012"}], 12)
    assert type(response["time_to_first_chunk_ms"]) is int
    assert not (response.keys() | end.keys()) & {"error", "output_tokens"}


def test_a_propagated_generator_is_stepped_by_any_thread(events):
    with agenteye.session("s"):
        body = agenteye.propagate(chunks())
    for n in range(6):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(next, body, 5).result() == n
    assert [each["session_id"] for each in events] == ["s"] * 12


@pytest.mark.parametrize("body", [chunks, async_chunks])
def test_a_streaming_response_stays_in_its_session(events, body):
    fastapi = pytest.importorskip("fastapi")
    from fastapi.responses import StreamingResponse
    from fastapi.testclient import TestClient

    async def as_text():
        async for n in body():
            yield str(n)

    app = fastapi.FastAPI()

    @app.get("/{session}")
    def chat(session: str):
        with agenteye.session(session):
            text = as_text() if body is async_chunks else (str(n) for n in body())
            return StreamingResponse(agenteye.propagate(text))

    assert [TestClient(app).get(f"/{name}").text for name in "ab"] == ["01234"] * 2
    assert [each["session_id"] for each in events] == ["a"] * 12 + ["b"] * 12


def test_capture_of_an_endless_generator_is_bounded(events):
    endless = agenteye.tool("count", capture=True)(lambda: (yield from itertools.count()))()
    assert sum(1 for _ in itertools.islice(endless, 20_000)) == 20_000
    endless.close()
    assert events[1]["output"] == [*range(10_000), "…[more items]"]


@pytest.mark.parametrize("decorated", [False, True])
def test_a_task_that_a_stream_started_keeps_its_session_when_the_stream_is_closed(events, decorated):
    async def save():
        await asyncio.sleep(0.01)
        event.human_pause()

    async def stream():
        with agenteye.agent("a", session_id="s"):
            yield asyncio.create_task(save())

    async def main():
        running = (agenteye.propagate(stream) if decorated else stream)()
        task = await anext(running)
        await asyncio.ensure_future(running.aclose())
        await task
        assert agenteye.current() is None

    asyncio.run(main())
    assert [each["session_id"] for each in events] == ["s"] * 3
