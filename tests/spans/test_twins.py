"""Two spans are one call only on evidence, and never across users, however the spans reach us."""

import json
import random
from dataclasses import replace
from itertools import count

import pytest

from agenteye._spans.finished import events_from_spans
from agenteye._spans.foreign import ForeignSpan
from tests.server.rig import lines
from tests.server.test_traces import receiving  # noqa: F401
from tests.spans.counting import of_type, tally

MS = 10**6
START_NS = 1_780_000_000 * 10**9
_numbers = count(1)


def span(library, start_ms, end_ms, attributes, parent=None, **more):
    number = next(_numbers)
    trace_id, parent_id = (parent.trace_id, parent.span_id) if parent else (f"{number:032x}", None)
    start_ns, end_ns = START_NS + start_ms * MS, START_NS + end_ms * MS
    return ForeignSpan(
        "span", library, trace_id, f"{number:016x}", parent_id, start_ns, attributes, end_ns, **more
    )


def chat(words=None, tokens=(100, 10), model="gpt-4o", response_id=None, session=None, user=None):
    said = words and json.dumps([{"role": "user", "parts": [{"type": "text", "content": words}]}])
    told = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.input.messages": said,
        "gen_ai.usage.input_tokens": tokens and tokens[0],
        "gen_ai.usage.output_tokens": tokens and tokens[1],
        "gen_ai.response.id": response_id,
        "gen_ai.conversation.id": session,
        "user.id": user,
    }
    return {key: value for key, value in told.items() if value is not None}


def agent(session):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "a", "session.id": session}


def calls_in(*spans):
    return tally(list(events_from_spans(spans, content=True)))["model_calls"]


@pytest.mark.parametrize(
    ("outer", "inner", "more", "calls"),
    [
        (chat(), chat(), {}, 1),
        (chat(response_id="r"), chat(tokens=None, response_id="r"), {"process": "gateway"}, 1),
        (chat(session="ann"), chat(session="ann"), {}, 1),
        (chat(), chat(), {"process": "another"}, 2),
        (chat(), chat(model="gpt-4o-mini"), {}, 2),
        (chat(), chat(tokens=(101, 10)), {}, 2),
        (chat(), chat(tokens=None), {}, 2),
        (chat(tokens=None), chat(tokens=None), {}, 2),
        (chat(tokens=(0, 0)), chat(tokens=(0, 0)), {}, 2),
        (chat(response_id="a"), chat(response_id="b"), {}, 2),
        (chat("Ann's question"), chat("Bob's question"), {}, 2),
        (chat(), chat(session="bob"), {}, 2),
        (chat(response_id="r", session="ann"), chat(response_id="r", session="bob"), {}, 2),
        (chat(response_id="r", user="ann"), chat(response_id="r", user="bob"), {}, 2),
    ],
)
def test_calls_that_overlap_in_two_traces(outer, inner, more, calls):
    assert calls_in(span("framework", 0, 900, outer), span("client", 100, 800, inner, **more)) == calls


@pytest.mark.parametrize(
    ("inner", "calls"),
    [
        (chat(tokens=None), 1),
        (chat() | {"session.id": "the app's name for it"}, 1),
        (chat(session="bob"), 2),
        (chat(user="bob"), 2),
        (chat(model="text-embedding-3-small", tokens=(8, 0)), 2),
    ],
)
def test_a_call_inside_another(inner, calls):
    outer = span("framework", 0, 900, chat(session="ann", user="ann"))
    assert calls_in(outer, span("client", 100, 800, inner, outer)) == calls


@pytest.mark.parametrize(("ends_ms", "calls"), [(8990, 1), (5000, 2)])
def test_failures_are_one_only_if_they_end_together_and_no_prompt_moves(ends_ms, calls):
    outer = span("framework", 0, 9000, chat(tokens=None, session="ann"), failed=True)
    inner = span("client", 100, ends_ms, chat("PRIVATE", tokens=None), failed=True)
    events = list(events_from_spans([outer, inner], content=True))
    assert tally(events)["model_calls"] == calls
    assert "PRIVATE" not in repr([event for event in events if event["session_id"] == "ann"])


@pytest.mark.parametrize("ends_ms", [900, 950])
def test_a_client_s_span_may_end_with_its_twin_or_after_it(home, receiving, ends_ms):  # noqa: F811
    run, told = span("framework", 0, 5000, agent("ann")), chat(response_id="r")
    spans = [run, span("framework", 50, 900, told, run), span("client", 100, ends_ms, told)]
    receiving.add(spans, then_wait=60 * 10**6)
    assert calls_in(*spans) == tally(list(map(json.loads, lines(home))))["model_calls"] == 1


def test_a_span_inside_its_twin_does_not_take_a_parallel_call_with_equal_counts():
    run = span("framework", 0, 5000, agent("ann"))
    outer, parallel = span("framework", 100, 3000, chat(), run), span("framework", 300, 2900, chat(), run)
    assert calls_in(run, outer, parallel, span("client", 101, 2999, chat(), outer)) == 2


def crowd(seed, users=25):
    """The spans of many users' overlapping runs, and by session the prompts of its calls.

    Token counts and response ids collide between users, wherever the spans can still tell them apart.
    """
    rng, spans, prompts = random.Random(seed), [], {}
    for user in range(users):
        session = f"user-{user}"
        way = rng.choice(["bare", "alone", "nested", "beside", "own trace, by id", "own trace, by counts"])
        run = None if way == "bare" else span("framework", rng.randrange(50), 5000 + user, agent(session))
        spans += [run] if run else []
        prompts[session] = [f"{session} asks {number}." for number in range(rng.randint(1, 3))]
        for number, words in enumerate(prompts[session]):
            start_ms, end_ms = rng.randrange(100, 1000), rng.randrange(2000, 3000)
            tokens = (200 + 10 * user + number, 10) if "by counts" in way else (100, 10)
            response_id = {"own trace, by id": f"{user}-{number}", "beside": f"r{number}"}.get(way)
            told = chat(words, tokens, response_id=response_id)
            if way == "bare":
                named = chat(words, (100 + number, 10), response_id=f"r{number}", session=session)
                spans.append(span(rng.choice(["client", "framework"]), start_ms, end_ms, named))
            elif way == "alone":
                spans.append(span("framework", start_ms, end_ms, told, run))
            else:  # Only the client's span has the prompt.
                outer = span("framework", start_ms, end_ms, chat(None, tokens, response_id=response_id), run)
                parent = {"nested": outer, "beside": run}.get(way)
                spans += outer, span("client", start_ms + 1, end_ms - 1, told, parent)
    return rng.sample(spans, len(spans)), prompts


def prompts_by_session(events):
    found = {}
    for request in of_type(events, "model_request"):
        [message] = request.get("messages") or [{"content": "nothing"}]
        found.setdefault(request["session_id"], []).append(message["content"])
    return {session: sorted(prompts) for session, prompts in found.items()}


@pytest.mark.parametrize("seed", range(20))
def test_each_of_many_users_has_their_own_calls_once(seed):
    spans, prompts = crowd(seed)
    assert prompts_by_session(list(events_from_spans(spans, content=True))) == prompts


@pytest.mark.parametrize("seed", range(3))
def test_another_service_s_calls_never_join_a_user_s(seed):
    spans, prompts = crowd(seed)
    others = [span("client", 1500, 1600, chat(f"stranger {number}")) for number in range(10)]
    prompts |= {it.trace_id: [f"stranger {number}"] for number, it in enumerate(others)}
    spans += [replace(it, process="another") for it in others]
    assert prompts_by_session(list(events_from_spans(spans, content=True))) == prompts


@pytest.mark.parametrize("seed", range(3))
def test_a_server_gives_each_user_their_own_calls_however_the_spans_arrive(home, receiving, seed):  # noqa: F811
    spans, prompts = crowd(seed, users=12)
    for start in range(0, len(spans), 5):
        receiving.add(spans[start : start + 5], then_wait=10**5)
    receiving.add([], then_wait=60 * 10**6)
    found = prompts_by_session(list(map(json.loads, lines(home))))
    assert found.keys() == prompts.keys()
    for session, theirs in prompts.items():
        # A call that is final stays as it is, so a twin that comes after that adds no prompt.
        assert len(found[session]) == len(theirs)
        assert set(found[session]) <= {*theirs, "nothing"}


@pytest.mark.parametrize("seed", range(2))
def test_a_server_gives_a_client_s_span_to_the_nearest_call_with_equal_counts(home, receiving, seed):  # noqa: F811
    rng, runs, calls = random.Random(seed), [], []
    for user in range(12):
        runs.append(span("framework", 0, 5000, agent(f"user-{user}")))
        told = chat(f"user-{user} asks.", response_id=f"r{user}" if seed else None)
        calls.append(span("framework", 100, 2000 + 20 * user, chat(), runs[-1]))
        calls.append(span("client", 101, 1999 + 20 * user, told))
    for each in rng.sample(calls, len(calls)) + runs:
        receiving.add([each], then_wait=10**5)
    receiving.add([], then_wait=60 * 10**6)
    found = prompts_by_session(list(map(json.loads, lines(home))))
    assert found == {f"user-{user}": [f"user-{user} asks."] for user in range(12)}
