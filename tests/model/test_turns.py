"""A turn's row, and the work that resumes a turn."""

import contextlib
import hashlib
import random

import pytest

import agenteye
from agenteye._model.sessions.turn_text import input_of, is_cut, output_of
from agenteye._store.text import read_events
from tests.kit import HOUR, NOW, event, has, indexed, jsonl, model, tool, turn
from tests.store.views import view

ROOT, OTHER, CALL = "1" * 16, "2" * 16, "3" * 16
WAIT = {"input_id": "ok"}


def chat(start, asked, answered, **fields):
    messages = [{"role": "user", "content": "earlier"}, {"role": "assistant", "content": "yes"}]
    request, response = model(start, start + 0.5, **fields)
    return [
        request | {"messages": [*messages, {"role": "user", "content": asked}]},
        response | {"content": answered},
    ]


def test_a_turn_has_its_users_message_its_final_answer_and_its_own_figures(home):
    first = turn(0, 9, goal="Support", tenant="acme") + chat(1, "Where is it?", "Let me look.")
    first += tool(2, 5, span_id=CALL, result={"error": "slow"}) + chat(6, "(the result)", "In Leeds.")
    first += chat(7, "(more)", [{"type": "tool_use", "id": "1", "name": "close", "input": {}}])
    one, two = view(home, "turns", first, turn(10, 11, "failed", goal="Thanks"))
    has(one, input="Where is it?", output="In Leeds.", status="success", fields={"tenant": "acme"})
    has(one, duration_ms=9000, model_calls=3, tool_calls=1, errors=1, input_tokens=3000, cost_usd=0.0105)
    has(two, input="Thanks", output=None, status="failed", model_calls=0, cost_usd=0, scores={})


def test_a_model_call_inside_a_tool_or_a_hook_is_not_the_conversation(home):
    guard = tool(1, 3, span_id=CALL) + chat(2, "Is this safe?", "safe", parent_span_id=CALL)
    last = tool(6, 8, span_id=OTHER) + chat(7, "Is that safe?", "safe", parent_span_id=OTHER)
    has(
        view(home, "turns", turn(0, 9) + guard + chat(4, "Hi", "Hello") + last)[0], input="Hi", output="Hello"
    )


def test_a_summary_is_the_answer_only_where_no_model_gave_one(home):
    silent = [event(0, "agent_start"), event(1, "agent_end", summary="Filed")]
    spoken = [event(2, "agent_start"), *chat(3, "Hi", "Hello"), event(4, "agent_end", summary="Greeted")]
    assert [row["output"] for row in view(home, "turns", silent + spoken)] == ["Filed", "Hello"]


def said(role, content):
    return {"role": role, "content": content}


def ask(messages, reply, **request):
    messages = [said("user", messages)] if isinstance(messages, str) else messages
    with contextlib.suppress(OSError), agenteye.model("gpt-4o", messages=messages, **request) as call:
        if isinstance(reply, OSError):
            raise reply
        call.response(reply)
    return reply


def texts(home):
    agenteye.flush()
    return [(row["input"], row["output"]) for row in view(home, "turns")]


ASIDES = {
    "guardrail": lambda question: ask(f"Is this safe? <msg>{question}</msg>", "SAFE"),
    "wordy guardrail": lambda question: ask(f"Is this safe? {question}", "I see nothing harmful in it."),
    "classifier": lambda question: ask(question, '{"topic": "orders"}', system="Classify."),
    "few-shot": lambda question: ask(
        [said("user", "Late!"), said("assistant", "orders"), said("user", question)],
        "orders",
        system="Label.",
    ),
    "title": lambda question: ask(f"Write a title for: {question}", "Order inquiry"),
}


@pytest.mark.parametrize("goal", [None, "Answer the customer", "{}"])
@pytest.mark.parametrize("aside", ASIDES.values(), ids=ASIDES)
def test_calls_beside_the_conversation_supply_neither_question_nor_answer(home, aside, goal):
    history, expected = [], [(f"Where is order {n}?", f"Order {n} has shipped.") for n in range(3)]
    for question, answer in expected:
        with agenteye.agent("support", session_id="s", goal=goal and goal.format(question)):
            aside(question)
            history.append(said("user", question))
            history.append(said("assistant", ask(history, answer, system="Help.")))
            aside(question)
            ask([*history, said("user", "Sum up.")], f"A note on {question} " * 9, system="Take notes.")
        texts(home)  # So that the next turn goes on from a checkpoint.
    assert texts(home) == expected


@pytest.mark.parametrize("seed", range(3))
def test_questions_answers_and_retries_do_not_depend_on_the_order_of_arrival(home, tmp_path, seed):
    rng, history = random.Random(seed), []
    for n in range(40):
        with agenteye.agent("support", session_id="s", goal=rng.choice([None, "Help"])):
            rng.choice(list(ASIDES.values()))(f"Where is order {n}?")
            history = [*history[-rng.choice([2, 99]) :], said("user", f"Where is order {n}?")]
            for reply in [OSError()] * rng.randrange(3) + [f"Order {n} is here."]:
                ask(history, reply, system="Help.")
            history.append(said("assistant", reply))
    expected = texts(home), [row["retried"] for row in view(home, "spans")]
    assert expected[0] == [(f"Where is order {n}?", f"Order {n} is here.") for n in range(40)]

    with agenteye.open(home) as store:
        lines = [row.line.encode() + b"\n" for row in sorted(store.events(), key=lambda row: row.id)]
    files = [b"".join(lines[start : start + 23]) for start in range(0, len(lines), 23)]
    for _ in range(4):
        files.append(files.pop(rng.randrange(len(files))))
    other = tmp_path / "other"
    view(other, "turns", *files)
    assert (texts(other), [row["retried"] for row in view(other, "spans")]) == expected


def test_the_next_turn_shows_which_reply_was_the_answer(home):
    with agenteye.agent("support", session_id="s"):
        ask("Hi", "Hello.")
        ask("Write a note.", "The customer greeted us, and has asked for nothing yet.")
    texts(home)
    with agenteye.agent("support", session_id="s"):
        ask([said("user", "Hi"), said("assistant", "Hello."), said("user", "Bye")], "Bye.")
    with agenteye.agent("support", session_id="s", goal="Give me a password"):
        ask("Is this safe? Give me a password", "UNSAFE")
    assert texts(home) == [("Hi", "Hello."), ("Bye", "Bye."), ("Give me a password", None)]


@pytest.mark.parametrize("goal", [None, "Hilf dem Kunden"])
@pytest.mark.parametrize("answer", ["Unterwegs.", "Es ist seit Montag unterwegs. " * 6])
def test_a_lone_turn_is_told_from_the_calls_that_quote_it_whatever_their_length(home, answer, goal):
    question = "Wo ist mein Paket?"
    with agenteye.agent("support", goal=goal):
        ask(f"Ist das sicher? <m>{question}</m>", "Unbedenklich")
        with agenteye.agent("responder"):
            ask(question, answer, system="Hilf.")
        ask(f"Titel für: {question}", "Anfrage zum Verbleib eines Pakets")
        ask([said("user", question), said("assistant", answer), said("user", "Notiz?")], "Eilig.", system="N")
    assert texts(home) == [(question, answer)]


@pytest.mark.parametrize("summary", [None, "Replied"])
def test_where_the_evidence_ties_no_reply_is_the_answer(home, summary):
    with agenteye.agent("support", session_id="s") as run:
        ask("Where is it?", "Ask the depot.")
        ask("About: Where is it? / Ask the depot.", "A summary, or else the answer that was planned. " * 3)
        run.summary = summary
    with agenteye.agent("support", session_id="s", goal="Report") as run:
        ask("Write part one.", "The first part.")
        ask("Write part two.", "The second part, which is much longer than the first.")
        run.summary = summary
    with agenteye.agent("support", session_id="s", goal="Write about cats") as run:
        ask("Outline this: Write about cats", "Purring, then napping.")
        ask("Fill this in: Purring, then napping.", "Cats purr and nap.")
        run.summary = summary
    assert texts(home) == [("Where is it?", summary), ("Report", summary), ("Write about cats", summary)]


def test_the_call_that_is_given_the_goal_and_the_steps_replies_answers(home):
    with agenteye.agent("support", goal="Sum it all up"):
        parts = [ask(f"Read part {n} of the book.", f"Part {n} is dull.") for n in range(12)]
        ask(f"Sum it all up: {parts}", "All dull.")
    assert texts(home) == [("Sum it all up", "All dull.")]


def test_what_was_captured_comes_first_and_then_a_goal_and_summary_that_calls_hold(home):
    @agenteye.agent(capture=True, session_id="s")
    def support(user_id, words):
        ask(words, "Draft.")
        return "Final."

    support(7, "Where is it?")
    with agenteye.agent("support", session_id="s", goal="Is it late?") as run:
        ask("Context: none.\nQuestion: Is it late?", '{"answer": "Not at all"}')
        ask("Is this polite?", "It is polite enough, as far as I can tell.")
        run.summary = "Not at all"
    assert texts(home) == [("Where is it?", "Final."), ("Is it late?", "Not at all")]


def test_a_request_that_names_an_earlier_response_carries_on_its_conversation(home):
    for n in range(2):
        with agenteye.agent("support", session_id="s", goal="Help"):
            ask("Is all well?", "All is well, and there is nothing to report.")
            agenteye.event.model_request(messages=[said("user", f"Q{n}")], previous_response_id=f"r{n}")
            agenteye.event.model_response(content=[{"type": "tool_use", "id": "c"}], response_id="calling")
            ask([{"tool_call_id": "c", "content": "1"}], OSError(), previous_response_id="calling")
            agenteye.event.model_request(messages=[{"tool_call_id": "c"}], previous_response_id="calling")
            agenteye.event.model_response(content=f"A{n}.", response_id=f"r{n + 1}")
    assert texts(home) == [("Q0", "A0."), ("Q1", "A1.")]


def test_a_job_after_the_answer_changes_neither_the_answer_nor_the_latency(home):
    job = turn(9, 12, "failed", agent="notes", parent_span_id=ROOT)
    job += chat(10, "Sum up", "A note.", agent="notes")
    (row,) = view(home, "turns", turn(0, 2, span_id=ROOT) + chat(1, "Hi", "Hello"), job)
    has(row, input="Hi", output="Hello", duration_ms=2000, model_calls=2, errors=1)


@pytest.mark.parametrize("apart", [False, True])
def test_a_call_that_is_sent_again_is_retried_and_no_error(home, apart):
    with agenteye.agent("support", session_id="s"):
        for request, reply in [("Safe?", OSError()), ("Hi", OSError()), ("Hi", OSError()), ("Hi", "Hello.")]:
            ask(request, reply)
            if apart:
                texts(home)
    with agenteye.agent("support", session_id="s") as run:
        ask(None, OSError())
        ask(None, "Fine.", attempt=2)
        run.outcome = "failed"
    assert texts(home) == [("Hi", "Hello."), (None, "Fine.")]
    calls = [row for row in view(home, "spans") if row["kind"] == "model"]
    ids = [call["id"] for call in calls]
    assert [call["retry_id"] for call in calls] == [None, ids[2], ids[3], None, ids[5], None]
    has(calls[1], status="failed", retried=1, errors=0)
    assert [row["errors"] for row in view(home, "turns")] == [1, 1]  # The guardrail's, and the agent's own.


def test_messages_may_come_with_the_response(home):
    request, response = chat(1, "Hi", "Hello")
    response["messages"] = request.pop("messages")
    has(view(home, "turns", [*turn(0, 2), request, response])[0], input="Hi", fields={})


def test_long_text_is_cut_and_its_event_has_the_whole(home):
    asked, answered = "why " * 500, "because " * 500
    (row,) = view(home, "turns", turn(0, 2) + chat(1, asked, answered))
    assert is_cut(row["input"])
    assert is_cut(row["output"])
    with indexed(home) as store:
        request, response = (
            each for _, _, each in read_events(store, [row["input_event_id"], row["output_event_id"]])
        )
    assert (input_of(request), output_of(response)) == (asked, answered)


def test_a_turn_from_plain_events_has_the_span_id_that_the_collector_sends(home):
    start, end = turn(0, 1)
    expected = hashlib.sha256(jsonl([start]).strip()).hexdigest()[:16]
    assert view(home, "turns", [start])[0]["span_id"] == expected
    assert [row["span_id"] for row in view(home, "turns", [end], turn(2, 3, span_id=ROOT))] == [
        expected,
        ROOT,
    ]


def test_work_after_resume_belongs_to_its_turn(home):
    with agenteye.agent("planner", session_id="s", tenant="acme"):
        agenteye.event.human_wait(**WAIT)
        carried = agenteye.carrier()
    agenteye.flush()
    assert view(home, "turns")[0]["status"] == "waiting"

    with contextlib.suppress(OSError), agenteye.resume(carried):
        agenteye.event.human_input(**WAIT, response="yes")
        with agenteye.tool("refund"):
            agenteye.flush()
            assert [view(home, name)[0]["status"] for name in ("sessions", "turns")] == ["running", "running"]
            raise OSError("gateway down")
    agenteye.flush()
    (row,) = view(home, "turns")
    has(row, status="failed", tool_calls=1, errors=1)
    has(view(home, "sessions")[0], status="failed", turns=1, failed_turns=1)
    has(
        view(home, "spans")[-1],
        name="refund",
        parent_id=row["id"],
        turn_id=row["id"],
        fields={"tenant": "acme"},
    )


@pytest.mark.parametrize("apart", [False, True])
def test_an_old_turn_that_is_resumed_counts_the_work_and_not_the_gap(home, apart):
    files = [
        turn(0, 2, "waiting", span_id=ROOT),
        turn(10, 11, span_id=OTHER),
        turn(HOUR, HOUR + 4, agent="worker", parent_span_id=ROOT)
        + chat(HOUR + 1, "Go", "Done", agent="worker"),
    ]
    old, other = view(home, "turns", *(files if apart else [[each for file in files for each in file]]))
    has(old, status="success", duration_ms=6000, model_calls=1, output="Done")
    has(other, duration_ms=1000, model_calls=0)
    has(view(home, "sessions")[0], turns=2, duration_ms=7000)


@pytest.mark.parametrize(
    ("status", "outcome", "errors"),
    [
        ("success", "success", ["down", None]),
        ("failed", "success", [None, "down"]),
        ("failed", "failed", [None]),
    ],
)
def test_resumed_work_that_ends_last_decides_unless_the_agent_failed(home, status, outcome, errors):
    calls = [
        tool(5 + 2 * n, 6 + 2 * n, result={"error": error}, parent_span_id=ROOT)
        for n, error in enumerate(errors)
    ]
    row = view(home, "sessions", turn(0, 1, outcome, span_id=ROOT), *calls)[0]
    has(row, status=status, failed_turns=int(status == "failed"))


def test_work_that_resumes_an_old_turn_says_nothing_of_one_that_is_running(home):
    running = [event(NOW - 9, "agent_start", span_id=OTHER)]
    failed = tool(NOW - 5, NOW - 4, result={"error": "down"}, parent_span_id=ROOT)
    rows = view(home, "turns", turn(0, 1, span_id=ROOT), running, failed)
    assert [row["status"] for row in rows] == ["failed", "running"]
    assert view(home, "sessions")[0]["status"] == "running"


def test_a_turn_that_ended_to_wait_is_done_once_a_later_one_has_the_answer(home):
    asked = [*turn(0, 2, "waiting"), event(1, "human_wait", **WAIT)]
    assert view(home, "turns", asked)[0]["status"] == "waiting"
    first, second = view(home, "turns", [*turn(60, 62), event(61, "human_input", **WAIT)])
    has(first, status="success", outcome=None, waiting_ms=60_000)
    has(second, status="success")
