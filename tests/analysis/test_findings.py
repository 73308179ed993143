import random

import pytest

from agenteye._analysis.findings import rules
from agenteye._store.queries.findings import evidence_of
from tests.analysis.conversations import SONNET, Session, opened, prose, say
from tests.kit import event as any_event

PROMPT = prose(20_000)
TOOLS = [
    {"name": name, "description": prose(3000, seed=name), "input_schema": {}} for name in ("read", "write")
]
FRESH, OUTPUT, READ, WRITE = 3e-6, 15e-6, 0.3e-6, 3.75e-6  # Sonnet 4.5's prices.
CLOCK = "a: a time, number or id in the system prompt changes"


@pytest.fixture
def diagnose(tmp_path):
    def findings(session):
        with opened(tmp_path, session) as store:
            found = store.diagnose()
            assert sum(finding.wasted_usd or 0 for finding in found) <= (store.sessions()[0].cost_usd or 0)
            # Short sessions are screened by their figures first, which must hide nothing.
            assert found == rules.diagnose("s", evidence_of(store._store, "s"))
            return found

    return findings


def work(session, rounds=6, *, each=lambda round_, history: {}, **options):
    """A tool loop. `each` may change the history, and returns other arguments for that round."""
    history = [say("user", "Fix it")]
    for round_ in range(rounds):
        step = {"name": "read", "arguments": {"file": round_}, "output": prose(2000, seed=round_ + 1)}
        session.step(history, **step | {"system": PROMPT, "tools": TOOLS} | options | each(round_, history))
    return session


def usages(session):
    return [event for event in session.events if event["type"] == "model_response"]


def input_of(response):
    return sum(count for name, count in response.items() if name.endswith("input_tokens"))


def timestamped(round_, history):
    return {"system": f"Now: 12:00:{round_:02}\n{PROMPT}"}


def slide(round_, history):
    del history[1:-6]
    return {}


def compact(round_, history):
    if round_ % 10 == 9:
        history[:-2] = [say("user", f"Summary {round_}")]
    return {}


def clear_results(round_, history):
    if round_ == 20:
        history[2:-2:2] = [say("user", [each["content"][0] | {"content": "-"}]) for each in history[2:-2:2]]
    return {}


def with_side_calls(session):
    def each(round_, history):
        session.ask(history[-1:], "safe", system=prose(8000, seed="guard"))
        session.ask([*history, say("user", "Give it a title")], "Title", system="You write titles.")
        return {}

    return work(session, each=each)


def with_retries(session):
    def each(round_, history):
        session.add("model_request", model=SONNET, messages=list(history), system=PROMPT, tools=TOOLS)
        session.add("model_response", error="Overloaded")
        return {}

    return work(session, each=each)


def with_sub_agents(session):
    for task in range(5):
        session.add("agent_start", "helper")
        history, prompt = [say("user", "Begin")], f"Your task is number {task}.\n{PROMPT}"
        session.step(history, "today", {}, "Monday", agent="helper", system=prompt)
        session.ask(history, "Done", agent="helper", system=prompt)
        session.add("agent_end", "helper")
    return session


def with_a_handoff(session):
    return work(session, each=lambda n, _: {"agent": "b", "system": f"{PROMPT} Bill."} if n > 2 else {})


def in_a_pipeline(session):
    for stage, size in enumerate([9000, 30_000, 12_000, 40_000, 10_000]):
        session.ask([say("user", "Go")], "Done", system=prose(size, seed=stage))
    return session


def with_a_cached_document(session):
    history = [say("user", prose(200_000))]
    for question in range(30):
        history += [session.ask(history, "It says so."), say("user", f"Question {question}")]
    return session


def back_the_next_week(session):
    def each(round_, history):
        session.now += 7 * 86400 * (round_ == 3)
        return {}

    session.now = -8 * 86400
    return work(session, each=each)


def polling(session):
    results = ["queued"] * 4 + ["running"] * 4 + ["done"]
    return work(session, 9, each=lambda n, _: {"arguments": {"job": 1}, "output": results[n]})


def polling_with_sleeps(session):
    def each(round_, history):
        if round_ % 2:
            return {"name": "sleep", "arguments": {"seconds": 5}, "output": "ok"}
        return {"arguments": {"job": 1}, "output": f"{round_ * 10}%"}

    return work(session, 11, each=each)


def checking_now_and_then(session):
    return work(session, 30, each=lambda n, _: {} if n % 4 else {"arguments": {}, "output": "clean"})


def building_between_edits(session):
    return work(session, 12, each=lambda n, _: {"arguments": {}, "output": "exit 0"} if n % 2 else {})


def taking_screenshots(session):
    def each(round_, history):
        return {"arguments": {}, "output": [{"type": "image", "source": {"data": f"iVBOR{round_}"}}]}

    return work(session, each=each)


HEALTHY = {
    "building between edits": building_between_edits,
    "taking screenshots": taking_screenshots,
    "long": lambda session: work(session, 60),
    "compacted": lambda session: work(session, 35, each=compact),
    "results cleared": lambda session: work(session, 24, each=clear_results),
    "side calls": with_side_calls,
    "retries": with_retries,
    "sub-agents": with_sub_agents,
    "handoff": with_a_handoff,
    "pipeline": in_a_pipeline,
    "a week's pause": back_the_next_week,
    "polling": polling,
    "polling with sleeps": polling_with_sleeps,
    "checking now and then": checking_now_and_then,
}


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize("caching", ["explicit", "automatic", None])
@pytest.mark.parametrize("shape", HEALTHY)
def test_a_healthy_run_has_no_finding(diagnose, shape, caching, content):
    session = HEALTHY[shape](Session(caching=caching, content=content))
    if caching == "automatic":
        session.events = [
            event | {"model": "gpt-4o"} if "model" in event else event for event in session.events
        ]
    assert diagnose(session) == []


def test_nor_has_a_cached_document(diagnose):
    assert diagnose(with_a_cached_document(Session())) == []


def test_nor_has_a_sliding_window_that_pays_for_no_cache_writes(diagnose):
    assert diagnose(work(Session(caching="automatic"), 20, each=slide, model="gpt-4o")) == []


def test_a_timestamp_in_the_system_prompt_breaks_the_cache(diagnose):
    session = work(Session(), each=timestamped, tools=[])
    (finding,) = diagnose(session)
    assert finding.kind == "cache-break"
    assert finding.summary == 'a: the system prompt changes at line 1 on every call ("Now: 12:00:01")'
    assert finding.wasted_usd == pytest.approx(sum(map(input_of, usages(session)[:-1])) * (WRITE - READ))
    assert len(finding.step_ids) == 5


def edit_a_result(round_, history):
    if round_ == 5:
        history[2] = say("user", [history[2]["content"][0] | {"content": prose(2000, seed="other")}])
    return {}


@pytest.mark.parametrize(
    ("each", "summary"),
    [
        (lambda n, _: {"tools": TOOLS[::-1]} if n > 2 else {}, "the order of the tools changes on 1 call"),
        (lambda n, _: {"tools": TOOLS[1:]} if n > 2 else {}, "the tool read is removed on 1 call"),
        (
            lambda n, _: {"tools": [TOOLS[0] | {"description": f"v{n}"}]},
            "the definition of the tool read changes",
        ),
        (lambda n, _: {"system": f"Hi\n\nCall {n}\n{PROMPT}"}, "the system prompt changes at line 3"),
        (
            lambda n, _: {"model": "claude-opus-4-1"} if n > 2 else {},
            "from claude-sonnet-4-5 to claude-opus-4-1",
        ),
        (edit_a_result, "message 3 changes on 1 call"),
        (slide, "the history is shortened at message 2"),
    ],
)
def test_a_break_says_where_the_request_first_differs(diagnose, each, summary):
    (finding,) = diagnose(work(Session(), 9, each=each))
    assert finding.kind == "cache-break"
    assert summary in finding.summary


def test_an_automatic_cache_breaks_too(diagnose):
    (finding,) = diagnose(work(Session(caching="automatic"), each=timestamped, model="gpt-4o", tools=[]))
    assert "line 1 on every call" in finding.summary


def test_so_does_that_of_calls_with_no_history(diagnose):
    session = Session()
    for number in range(4):
        session.ask([say("user", f"Ticket {number}")], "Spam", **timestamped(number, []))
    assert [finding.cause for finding in diagnose(session)] == [CLOCK]


def test_a_break_has_one_cause_on_any_line_and_after_any_pause(tmp_path):
    def chat(name, lines, pause):
        def each(round_, history):
            session.now += pause
            return {"system": "A fact.\n" * lines + timestamped(round_, history)["system"]}

        session = Session(name)
        return work(session, 3, each=each, tools=[])

    with opened(tmp_path, chat("a", 1, 0), chat("b", 4, 600)) as store:
        assert [finding.cause for finding in store.diagnose()] == [CLOCK, CLOCK]


@pytest.mark.parametrize(
    ("model", "asked", "minutes", "has_expired"),
    [
        ("gpt-4o", {}, 15, True),
        ("gpt-5", {}, 45, False),
        ("gpt-5", {"prompt_cache_retention": "in_memory"}, 15, True),
        ("gpt-5.6", {}, 45, True),
        ("gpt-5.6", {"prompt_cache_options": {"ttl": "12h"}}, 45, False),
        (SONNET, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, 45, False),
        (SONNET, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, 65, True),
    ],
)
def test_a_cache_lasts_as_long_as_was_asked_for(diagnose, model, asked, minutes, has_expired):
    session = Session(caching="explicit" if model == SONNET else "automatic")

    def pause(round_, history):
        session.now += 60 * minutes * (round_ == 2)
        return {}

    found = diagnose(work(session, 3, each=pause, model=model, request=asked))
    assert ("a: the cache had expired" in [finding.cause for finding in found]) == has_expired


def test_a_call_that_failed_hides_no_break(diagnose):
    def each(round_, history):
        session.add("model_request", model=SONNET, messages=list(history), **timestamped(round_, history))
        session.add("model_response", error="Overloaded")
        return timestamped(round_, history)

    session = Session()
    (finding,) = diagnose(work(session, each=each, tools=[]))
    assert (finding.cause, len(finding.step_ids)) == (CLOCK, 5)


@pytest.mark.parametrize("content", [True, False])
def test_a_pause_lets_the_cache_expire(diagnose, content):
    session = Session(content=content)

    def pause(round_, history):
        session.now += 416 * (round_ == 3)
        return {}

    (finding,) = diagnose(work(session, each=pause))
    assert finding.summary == "a: the cache had expired on 1 call, after 7m00s"
    assert "1h" in finding.fix


def test_without_content_a_break_shows_in_the_counts(diagnose):
    (finding,) = diagnose(work(Session(content=False), each=timestamped, tools=[]))
    assert (finding.kind, finding.cause) == ("cache-break", "a: the cache is written again instead of read")


@pytest.mark.parametrize("content", [True, False])
def test_a_stable_prefix_that_is_never_cached(diagnose, content):
    session = work(Session(caching="off", content=content))
    (finding,) = diagnose(session)
    resent = list(map(input_of, usages(session)[:-1]))
    assert finding.kind == "cache-unused"
    assert finding.wasted_usd == pytest.approx(sum(resent) * (FRESH - READ) - resent[-1] * (WRITE - FRESH))


def test_a_prefix_below_the_models_least_size_cannot_be_cached(diagnose):
    small = {"system": prose(10_000), "tools": [], "output": "ok", "model": "claude-haiku-4-5"}
    assert diagnose(work(Session(caching="off"), **small)) == []


def fetch_a_page(round_, history):
    return {"name": "fetch_page", "output": prose(360_000)} if round_ == 1 else {}


@pytest.mark.parametrize("content", [True, False])
def test_one_result_bloats_the_context(diagnose, tmp_path, content):
    (finding,) = diagnose(work(Session(caching=None, content=content), 16, each=fetch_a_page))
    assert finding.kind == "context-bloat"
    assert finding.summary.startswith("fetch_page returned 9")
    assert finding.summary.endswith("k tokens, sent again in 13 later calls")
    assert finding.wasted_usd == pytest.approx(90_000 * 13 * FRESH, rel=0.03)
    with opened(tmp_path) as store:
        assert [span.name for span in store.spans() if span.id == finding.step_id] == ["fetch_page"]


def test_no_dollar_is_counted_twice(diagnose):
    def each(round_, history):
        looping = {"arguments": {"q": 1}, "output": "none"} if round_ > 9 else {}
        return timestamped(round_, history) | fetch_a_page(round_, history) | looping

    found = diagnose(work(Session(), 16, each=each, tools=[]))
    assert [finding.kind for finding in found] == ["cache-break", "loop", "context-bloat"]
    # What is left for the page is its price as a cache read, in the calls that were not part of the loop.
    assert found[2].wasted_usd == pytest.approx(90_000 * 8 * READ, rel=0.03)


def test_a_loop_wastes_the_calls_that_asked_for_its_repeats(diagnose):
    session = work(Session(caching=None), 22, name="search", arguments={"q": "order 42"}, output="none")
    (finding,) = diagnose(session)
    assert finding.summary == 'search(q="order 42") 22 times, with the same result'
    assert finding.wasted_usd == pytest.approx(
        sum(input_of(each) * FRESH + 50 * OUTPUT for each in usages(session)[1:])
    )


@pytest.mark.parametrize(
    ("rounds", "each"),
    [
        (36, lambda n, _: {"name": f"tool{n % 12}", "arguments": {}, "output": "none"}),
        (21, lambda n, _: {"arguments": {}, "output": "queued" if n < 20 else "killed"}),
        (4, lambda n, _: {"arguments": {}, "output": f"12:00:0{n} 1 failed in {n}.5s"}),
        (4, lambda n, _: {"arguments": {}, "output": {"rows": [], "elapsed_ms": n}}),
        (5, lambda n, _: {"name": "think", "output": ""} if n % 2 else {"arguments": {}, "output": "no"}),
    ],
    ids=["a long cycle", "twenty polls", "timings in text", "timings in data", "thoughts between"],
)
def test_repetition_without_progress_is_one_loop(diagnose, rounds, each):
    assert [finding.kind for finding in diagnose(work(Session(caching=None), rounds, each=each))] == ["loop"]


def chained(events, names_responses):
    """The same session as a provider that keeps the history has it, with no system prompt or tools."""
    for number, response in enumerate(event for event in events if event["type"] == "model_response"):
        response["response_id"] = f"r{number}"
    for number, request in enumerate(event for event in events if event["type"] == "model_request"):
        del request["system"], request["tools"], request["messages"][:-1]
        request |= {"previous_response_id": f"r{number - 1}"} if number and names_responses else {}
    return events


@pytest.mark.parametrize("names_responses", [True, False])
def test_calls_that_hold_only_what_is_new_have_the_same_findings_and_context(tmp_path, names_responses):
    whole, short = (work(Session(name, caching=None), 16, each=fetch_a_page) for name in "ab")
    with opened(tmp_path, whole, chained(short.events, names_responses)) as store:
        first, second = store.diagnose()
        expected, got = (
            {each.source: each.token_share for each in store.context(id_).shares} for id_ in "ab"
        )
    assert (first.cause, first.wasted_usd) == (second.cause, pytest.approx(second.wasted_usd, rel=0.02))
    expected["content not recorded"] = expected.pop("system prompt") + expected.pop("tool definitions")
    assert got == pytest.approx(expected, abs=0.01)


def test_a_loop_shows_in_the_messages_alone(diagnose):
    session = work(Session(caching=None), 4, arguments={}, output="none")
    session.events = [event for event in session.events if event["type"].startswith("model")]
    assert [finding.summary for finding in diagnose(session)] == ["read() 3 times, with the same result"]


def test_an_unknown_price_is_not_zero(diagnose):
    (finding,) = diagnose(work(Session(), each=timestamped, tools=[], model="house-model"))
    assert (finding.kind, finding.wasted_usd, finding.calls_without_price) == ("cache-break", None, 5)


@pytest.mark.parametrize("reason", ["max_tokens", "length", "max_output_tokens", "MAX_TOKENS"])
def test_a_truncated_reply(diagnose, reason):
    session = Session(caching=None)
    session.ask([say("user", "Spam?")], "N", stop_reason=reason, request={"max_tokens": 1})
    session.ask([say("user", "Write")], "Once upon", stop_reason=reason, input_tokens=100, output_tokens=1000)
    (finding,) = diagnose(session)
    assert (finding.kind, len(finding.step_ids)) == ("truncated", 1)
    assert finding.wasted_usd == pytest.approx(100 * FRESH + 1000 * OUTPUT)


def test_a_reply_that_is_fetched_again_wastes_nothing_more(diagnose):
    session = Session(caching=None)
    for _ in range(3):
        usage = {"input_tokens": 100, "output_tokens": 1000}
        session.ask([say("user", "Write")], "Once upon", stop_reason="length", response_id="r", **usage)
    (finding,) = diagnose(session)
    assert finding.wasted_usd == pytest.approx(100 * FRESH + 1000 * OUTPUT)


@pytest.mark.parametrize("caching", ["explicit", None])
def test_what_filled_the_context_adds_up_to_what_was_billed(tmp_path, caching):
    session = work(Session(caching=caching), 8, each=fetch_a_page)
    with opened(tmp_path, session) as store:
        context, (row,) = store.context("s"), store.sessions()
    sources = ["tool fetch_page", "system prompt", "tool definitions", "tool read", "user"]
    assert [share.source for share in context.shares] == sources
    assert context.shares[0].input_tokens == pytest.approx(6 * 90_000, rel=0.03)
    assert sum(share.input_tokens for share in context.shares) == pytest.approx(row.input_tokens, abs=5)
    assert sum(share.cost_usd for share in context.shares) == pytest.approx(row.cost_usd - 8 * 50 * OUTPUT)
    assert [call.previous_id for call in context.calls[1:]] == [call.step_id for call in context.calls[:-1]]


@pytest.mark.parametrize("seed", range(3))
def test_odd_values_in_any_field_are_told_and_diagnosed(tmp_path, seed):
    rng = random.Random(seed)
    odd = [
        None,
        "",
        0,
        -1,
        1.5,
        True,
        "text",
        [],
        {},
        [None],
        [[]],
        {"type": 5},
        [{"role": []}],
        [{"role": "tool"}],
    ]
    events = work(Session(), 30, each=timestamped, output="same", arguments={}).events
    names = [
        *{name for event in events for name in event} - {"timestamp", "session_id", "type"},
        "max_tokens",
    ]
    events = [event | {rng.choice(sorted(names)): rng.choice(odd) for _ in range(2)} for event in events]
    events = rng.sample(events, 100) + [any_event(5, type_) for type_ in ("score", "human_input", "novel")]
    with opened(tmp_path, events) as store:
        numbers = [entry.number for entry in store.transcript("s")]
        assert numbers == list(range(1, len(numbers) + 1))
        assert sum(finding.wasted_usd or 0 for finding in store.diagnose()) <= store.session("s").cost_usd
        assert sum(share.token_share for share in store.context("s").shares) == pytest.approx(1)
