"""A tool gives its recorded result, and never runs."""

import asyncio
import contextlib
import dataclasses
import enum
import functools
import itertools
import multiprocessing
import random
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Generic, Literal, NamedTuple, TypedDict, TypeVar
from uuid import UUID

import pydantic
import pytest
from typing_extensions import TypeAliasType

import agenteye
from agenteye import Diverged
from agenteye.read import UserError
from tests.instrument.clients import gpt
from tests.instrument.provider import Say
from tests.replay import shop
from tests.replay.shop import REPLIES, Shop, ask, find_order, ran, refund
from tests.replay.test_model_calls import divergence


class Status(enum.Enum):
    SENT = "sent"


@dataclasses.dataclass(frozen=True)
class Line:
    price: Decimal
    due: date
    notes: list[str] = dataclasses.field(default_factory=list, repr=False)


class Order(pydantic.BaseModel):
    kind: Literal["order"] = "order"
    id: UUID = pydantic.Field(alias="orderId")
    status: Status
    lines: list[Line]


class Quote(pydantic.BaseModel):
    kind: Literal["quote"] = "quote"


class Point(NamedTuple):
    x: float
    at: datetime


class Row(TypedDict):
    due: date


Item = TypeVar("Item")


@dataclasses.dataclass
class Page(Generic[Item]):
    items: list[Item]
    first: Item


LINE = Line(Decimal("1.50"), date(2026, 1, 2))
ORDER = Order(orderId=UUID(int=7), status=Status.SENT, lines=[LINE])


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Quote | Order | None, ORDER),
        (Order | None, None),
        ("list[Line]", [LINE]),
        (dict[int, tuple[Status, set[str]]], {1: (Status.SENT, {"a"})}),
        (Point, Point(1.5, datetime(2026, 1, 2, tzinfo=UTC))),
        (Row, {"due": date(2026, 1, 2)}),
        (Page[Line], Page([LINE], LINE)),
        (TypeAliasType("Lines", list[Line]), [LINE]),
        (Awaitable[Line], LINE),
        (timedelta, timedelta(days=-2, seconds=3661.5)),
        (Counter[str], Counter("aab")),
        (bytes, b"\x00a"),
        (str, '{"a": 1}'),
        (int, "not what it says"),
        ("OnlyForTypeCheckers", {"a": 1}),
    ],
)
def test_a_result_is_rebuilt_by_its_annotation(record, annotation, value):
    def look():
        ran.append("look")
        return value

    look.__annotations__["return"] = annotation
    look = agenteye.tool(capture=True)(look)
    with agenteye.replay(record(look)):
        result = look()
    assert (result, type(result), ran) == (value, type(value), [])


class OutOfStock(Exception):
    def __init__(self, item, *, left):
        super().__init__(f"{left} of {item} left")


@pytest.mark.parametrize(
    "error", [KeyError("a"), ValueError(), FileNotFoundError(2, "Gone"), OutOfStock("tea", left=0)]
)
def test_a_recorded_error_is_raised_again(record, error):
    @agenteye.tool
    def fail():
        ran.append("fail")
        raise error

    def work():
        with pytest.raises(type(error)) as caught:
            fail()
        assert str(caught.value) == str(error)

    with agenteye.replay(record(work)):
        work()
    assert not ran


def test_coroutines_generators_and_methods_are_answered(record):
    class Stock:
        @agenteye.tool(capture=True)
        async def count(self, item):
            ran.append(item)
            return len(item)

        @agenteye.tool(capture=True)
        def lines(self) -> Iterator[Line]:
            ran.append("lines")
            yield LINE
            raise OSError("Lost")

        @agenteye.tool(capture=True)
        async def words(self):
            ran.append("words")
            yield "a"

    async def work(items):
        stock, lines = Stock(), []
        with contextlib.suppress(OSError):
            lines.extend(stock.lines())
        counts = await asyncio.gather(*map(stock.count, items))
        return counts, lines, [word async for word in stock.words()]

    with agenteye.replay(record(lambda: asyncio.run(work(["tea", "milk"])))):
        assert asyncio.run(work(["milk", "tea"])) == ([4, 3], [LINE], ["a"])
    assert not ran


def test_equal_calls_get_their_results_in_order(record):
    case = record(lambda: [find_order(7), ran.append("refund"), find_order(7)])
    with agenteye.replay(case):
        assert [find_order(order=7)["status"] for _ in range(2)] == ["shipped", "refunded"]
    assert "no result for find_order" in divergence(case, lambda: [find_order(7) for _ in range(3)])
    assert "did not make the call of find_order" in divergence(case, lambda: find_order(7))


@pytest.mark.parametrize("seed", range(10))
def test_arguments_match_in_any_order_of_keys_and_with_no_other_change(record, seed):
    def value(dice, depth, changed, leaves):
        if not depth:
            leaf = dice.choice([0, 1.5, True, "", "a b", "[1]", "{", "é"])
            return "other" if next(leaves) == changed else leaf
        items = [value(dice, dice.randrange(depth), changed, leaves) for _ in range(dice.randint(1, 3))]
        pairs = [(f"k{place}", item) for place, item in enumerate(items)]
        return items if dice.random() < 0.5 else dict(pairs if changed is None else reversed(pairs))

    def call(changed, leaves=None):
        find_order(value(random.Random(seed), 4, changed, leaves or itertools.count()))

    leaves = itertools.count()
    case = record(lambda: call(None, leaves))
    with agenteye.replay(case):
        call(changed=-1)
    for changed in range(next(leaves)):
        assert "now:      other" in divergence(case, functools.partial(call, changed))


def test_other_arguments_have_no_result_in_any_thread(record):
    def work():
        with ThreadPoolExecutor() as pool:
            pool.submit(find_order, 8)
            pool.submit(refund, 8)

    message = divergence(
        record(lambda: find_order(7)), lambda: ThreadPoolExecutor().submit(find_order, 8).exception()
    )
    assert message.splitlines() == [
        "The recording has no result for find_order(order=8), so it was not run.",
        "Beside the next recorded call, its arguments change at `order`.",
        "  recorded: 7",
        "  now:      8",
        'Pass tools={"find_order": fake}, or if it is safe to run, live_tools=["find_order"].',
    ]
    divergence(record(lambda: find_order(7)), work)
    assert not ran


def test_a_result_that_nothing_holds_says_how_to_record_it(record):
    assert "capture=True" in divergence(record(lambda: refund(7)), lambda: refund(7))


def test_calls_inside_a_tool_are_needed_only_if_it_runs(record, provider):
    @agenteye.tool(capture=True)
    def research():
        ran.append("research")
        return [find_order(7), ask(gpt(provider.url), "Hi").choices[0].message.content]

    case = record(research)
    with agenteye.replay(case):
        answered = research()
    with agenteye.replay(case, live_tools=["research"]):
        assert research() == answered
    assert (ran, provider.requests) == (["research"], [])


def test_a_block_of_code_is_not_entered(record):
    def block():
        with agenteye.tool("charge"):
            ran.append("charge")

    def plain():
        agenteye.event.tool_use(tool_name="charge", tool_call_id="1")
        ran.append("charge")

    case = record(block)
    for work in block, plain:
        assert 'Make it a function with @agenteye.tool("charge")' in divergence(case, work)
    assert not ran
    with agenteye.replay(case, live_tools=["charge"]):
        block()
    assert ran == ["charge"]


@pytest.mark.parametrize(
    ("api", "stream", "live_from"),
    [("chat", False, None), ("chat", True, 1), ("responses", True, 1), ("messages", False, 1)],
)
def test_a_reply_that_asks_for_an_undecorated_tool_is_withheld(record, provider, api, stream, live_from):
    replies = Say("", {"wire_money": {"to": "Eve"}}), "Sent."

    def work():
        Shop(provider.url, api, stream).answer("Pay Eve.")

    case = record(work, *replies)
    provider.will(replies[0])
    message = divergence(case, work, live_from=live_from, tools={"wire_money": dict})
    assert 'wire_money, which would really run. Put @agenteye.tool("wire_money")' in message
    assert not ran
    with agenteye.replay(case, live_tools=["wire_money"]):
        work()
    assert ran == ["wire_money"]


@pytest.mark.parametrize("decision", ["yes", "no"])
def test_the_conversation_gives_a_result_unless_a_person_refused_the_call(
    record, provider, monkeypatch, decision
):
    def approved(to):
        with agenteye.human("Pay?") as wait:
            wait.response = decision
        return {"sent": decision}

    def work():
        Shop(provider.url).answer("Pay Eve.")

    monkeypatch.setitem(shop.TOOLS, "pay", approved)
    case = record(work, Say("", {"pay": {"to": "Eve"}}), "Done.")
    monkeypatch.setitem(shop.TOOLS, "pay", agenteye.tool("pay")(shop.wire_money))
    if decision == "no":
        assert "no result for pay(to='Eve')" in divergence(case, work)
    else:
        with agenteye.replay(case):
            work()
    assert not ran


def test_a_fake_takes_a_tools_place(record, provider):
    case, faked = record(Shop(provider.url).converse, *REPLIES), []
    with agenteye.replay(case, tools={"refund": lambda order: faked.append(order) or {"refunded": 5}}):
        Shop(provider.url).converse()
    assert (faked, ran) == ([7], [])
    message = divergence(case, Shop(provider.url).converse, tools={"refund": lambda order: {"refunded": 6}})
    assert "message 8 (tool result) changes at `refunded`" in message


def test_work_that_outlives_the_block_runs_no_tool(record):
    case, go, errors = record(lambda: find_order(7)), threading.Event(), []

    def late():
        go.wait()
        try:
            refund(7)
        except Diverged as error:
            errors.append(str(error))

    async def work():
        with agenteye.replay(case):
            find_order(7)
            task = asyncio.create_task(asyncio.to_thread(late))
            (thread := threading.Thread(target=late, daemon=True)).start()
        go.set()
        thread.join()
        await task

    asyncio.run(work())
    assert (len(errors), ran) == (2, [])
    refund(7)
    assert ran == ["refund"]


@pytest.mark.parametrize("hand_over", ["none", "thread", "pool", "task"])
def test_nor_does_the_work_that_it_begins_reach_a_tool_or_a_model(record, provider, hand_over):
    case, go, errors = record(lambda: find_order(7)), threading.Event(), []

    def job():
        for work in lambda: refund(7), lambda: ask(gpt(provider.url), "Hi"):
            try:
                work()
            except Diverged as error:
                errors.append(str(error))

    def late():
        go.wait()
        if hand_over == "thread":
            (child := threading.Thread(target=job)).start()
            child.join()
        elif hand_over == "pool":
            pool.submit(job).result()
        elif hand_over == "task":
            asyncio.run(asyncio.to_thread(job))
        else:
            job()

    with ThreadPoolExecutor(1) as pool:
        with agenteye.replay(case):
            pool.submit(find_order, 7).result()
            (thread := threading.Thread(target=late, daemon=True)).start()
        go.set()
        thread.join()
        assert ["outlived" in error for error in errors] == [True, True]
        assert (ran, provider.requests) == ([], [])
        pool.submit(job).result()  # Its worker began in the replay, but this job did not.
    assert (ran, len(provider.requests)) == (["refund"], 1)


def test_jobs_that_an_older_pool_still_holds_at_the_end_run_no_tool(record):
    def work():
        find_order(7)
        pool.submit(time.sleep, 0.05)
        pool.submit(refund, 7)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert "no result for refund" in divergence(record(lambda: find_order(7)), work)
    assert not ran


def test_a_spawned_worker_runs_no_tool(record):
    with agenteye.replay(record(lambda: find_order(7))):
        find_order(7)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            code = "import agenteye; agenteye.tool('refund')(print)()"
            assert "refund was not run" in str(pool.submit(exec, code).exception())


def test_a_replay_leaves_no_recording_switched_on(record, provider):
    with agenteye.replay(record(lambda: find_order(7))):
        find_order(7)
    with agenteye.testing.capture() as events:
        ask(gpt(provider.url), "Hi")
    assert (events, len(provider.requests)) == ([], 1)


def test_one_replay_runs_at_a_time(record):
    case = record(lambda: find_order(7))
    with agenteye.replay(case):
        with pytest.raises(UserError, match="whole process"), agenteye.replay(case):
            pass
        find_order(7)
    assert not shop.ran
