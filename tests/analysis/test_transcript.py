import json
import random

import pytest
from anthropic.types import TextBlock, ToolUseBlock

from tests.analysis.conversations import Session, opened, say, tool_result, tool_use
from tests.kit import event, tool


@pytest.fixture
def entries(tmp_path_factory):
    def read(session):
        with opened(tmp_path_factory.mktemp("home"), session) as store:
            return store.transcript("s")

    return read


@pytest.fixture
def told(entries):
    return lambda session: [f"{entry.label}: {entry.text}" for entry in entries(session)]


EXPECTED = [
    "goal: Weather?",
    "system: Be brief.",
    'call: weather({"city":"Paris"})',
    "result weather: sunny",
    "assistant: Sunny.",
]


def tool_loop(call, result, call_id):
    history = [say("user", "Weather?")]
    use, done = tool(3, 4, "weather", call_id, result={"output": "sunny"})
    return [
        event(0, "agent_start", goal="Weather?"),
        event(1, "model_request", system="Be brief.", messages=history),
        event(
            2,
            "model_response",
            content=[{"type": "tool_use", "id": "t", "name": "weather", "input": {"city": "Paris"}}],
        ),
        use | {"input": {"city": "Paris"}},
        done,
        event(5, "model_request", system="Be brief.", messages=[*history, call, result]),
        event(6, "model_response", content="Sunny."),
        event(7, "agent_end", outcome="success", summary="Sunny."),
    ]


def test_an_anthropic_tool_loop_tells_each_thing_once(told):
    call = say("assistant", [{"type": "tool_use", "id": "t", "name": "weather", "input": {"city": "Paris"}}])
    result = say(
        "user", [{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "sunny"}]}]
    )
    assert told(tool_loop(call, result, "t")) == EXPECTED


def test_so_does_an_openai_one_whose_tool_events_have_ids_of_their_own(told):
    function = {"name": "weather", "arguments": '{"city": "Paris"}'}
    call = say("assistant", None, tool_calls=[{"id": "t", "type": "function", "function": function}])
    assert told(tool_loop(call, say("tool", "sunny", tool_call_id="t"), "another")) == EXPECTED


def whole(history, turn):
    return history


def with_the_time(history, turn):
    return [say("system", f"Be kind to every customer.\nIt is 12:{turn:02}."), *history]


def with_a_cache_marker(history, turn):
    marked = {"type": "text", "text": history[-1]["content"], "cache_control": {"type": "ephemeral"}}
    return [*history[:-1], say("user", [marked])]


def in_a_window(history, turn):
    return history[-5:]


def in_a_window_after_the_task(history, turn):
    return history[:1] + history[1:][-4:]


def summarised(history, turn):
    start = turn // 4 * 8 - 1
    return [say("user", f"Summary {start}"), *history[start:]] if start > 0 else history


def cut_by_the_recorder(history, turn):
    left_out = len(history) - 4
    return [say("user", f"…[cut: {left_out} earlier messages]"), *history[-4:]] if left_out > 0 else history


def only_the_newest(history, turn):
    return history[-1:]


HISTORIES = [
    whole,
    with_the_time,
    with_a_cache_marker,
    in_a_window,
    in_a_window_after_the_task,
    summarised,
    cut_by_the_recorder,
    only_the_newest,
]


@pytest.mark.parametrize("side_call", [None, only_the_newest, whole])
@pytest.mark.parametrize("sent", HISTORIES)
@pytest.mark.parametrize("seed", range(2))
def test_every_message_is_told_once_and_in_order(entries, seed, sent, side_call):
    """People and models repeat themselves, so this chat has few different words."""
    rng, session, history = random.Random(seed), Session(caching=None), []
    for turn in range(14):
        history.append(say("user", rng.choice(["yes", "yes", "no", f"Question {turn}"])))
        session.add("agent_start", **({"goal": history[-1]["content"]} if seed % 2 else {}))
        if side_call:
            session.ask(side_call(history, turn), "harmless", system="Classify.", model="claude-haiku-4-5")
        history.append(session.ask(sent(history, turn), rng.choice(["Sure?", "Sure?", f"Answer {turn}"])))
        session.add("agent_end", summary=history[-1]["content"])

    messages = [entry for entry in entries(session) if entry.kind == "message" and entry.text != "harmless"]
    summaries = [entry.text for entry in messages if entry.text.startswith("Summary")]
    assert [say(entry.role, entry.text) for entry in messages if entry.text not in summaries] == history
    assert summaries == (["Summary 7", "Summary 15", "Summary 23"] if sent is summarised else [])


@pytest.mark.parametrize("sent", [whole, with_the_time, in_a_window, summarised])
def test_a_third_yes_is_told_where_there_are_no_turns(entries, sent):
    session, history = Session(caching=None), []
    for turn in range(9):
        history.append(say("user", "yes"))
        history.append(session.ask(sent(history, turn), f"Answer {turn}"))
    assert [entry.text for entry in entries(session)].count("yes") == 9


def test_of_a_changing_system_prompt_only_the_changes_are_told(told):
    session, history = Session(), [say("user", "Hi")]
    history += [session.ask(with_the_time(history, 0), "Hello"), say("user", "Bye")]
    session.ask(with_the_time(history, 1), "Bye")
    assert told(session) == [
        "system: Be kind to every customer.\nIt is 12:00.",
        "user: Hi",
        "assistant: Hello",
        "system: It is 12:01.",
        "user: Bye",
        "assistant: Bye",
    ]


def test_a_prompt_of_examples_is_told_once_though_replies_repeat_them(told):
    session = Session()
    examples = [
        say("user", "Buy now"),
        say("assistant", "spam"),
        say("user", "Lunch?"),
        say("assistant", "ham"),
    ]
    for text in "Win!", "Free!", "Free!":
        session.add("agent_start")
        session.ask([*examples, say("user", text)], "spam")
        session.add("agent_end")
    assert told(session)[4:] == ["user: Win!", "assistant: spam", *["user: Free!", "assistant: spam"] * 2]


def test_a_retry_or_a_second_sample_does_not_tell_its_question_again(told):
    session, history = Session(), [say("user", "Hi")]
    session.ask(history, None, error="Overloaded")
    session.ask(history, "Hello")
    session.ask(history, "Hey")
    assert told(session) == [
        "user: Hi",
        "claude-sonnet-4-5 failed, retried: Overloaded",
        "assistant: Hello",
        "assistant: Hey",
    ]


def test_a_message_that_is_later_shortened_is_not_told_again(told):
    session, history = Session(), [say("user", "Context: the manual.\nHow do I reset it?")]
    session.step(history, "read", {}, "A long page")
    history.append(session.ask(history, "Hold the button."))
    history[0], history[2] = say("user", "How do I reset it?"), say("user", [tool_result("[cleared]")])
    session.ask([*history, say("user", "Thanks")], "Welcome")
    assert told(session)[-3:] == ["assistant: Hold the button.", "user: Thanks", "assistant: Welcome"]


def test_an_agent_that_takes_over_does_not_tell_the_history_again(told):
    session, history = Session(), [say("user", "Refund me")]
    session.step(history, "transfer", {}, "ok", system="Triage.")
    session.ask(history, "Done.", agent="billing", system="Billing.")
    assert told(session)[-3:] == ["result transfer: ok", "system: Billing.", "assistant: Done."]


def test_a_burst_of_side_calls_does_not_push_the_conversation_out(told):
    session, history = Session(caching=None), [say("user", "Find it")]
    session.step(history, "search", {}, "400 pages")
    history.append(session.ask(history, "Reading."))
    for page in range(400):
        session.ask([say("user", f"Rate page {page}")], "bad")
    session.ask([*history, say("user", "Well?")], "Nothing.")
    assert told(session)[-3:] == ["assistant: bad", "user: Well?", "assistant: Nothing."]


@pytest.mark.parametrize("agents", [("a", "b"), ("a", "a")])
def test_parallel_runs_that_share_a_call_id_each_keep_their_own_result(entries, agents):
    session = Session()
    runs = [{"agent": agent, "parent_span_id": f"{number:016}"} for number, agent in enumerate(agents, 1)]
    for run in runs:
        session.add("agent_start", run["agent"], span_id=run["parent_span_id"])
    for run, path in zip(runs, ["/", "/tmp"], strict=True):
        session.add("model_request", **run, messages=[say("user", f"Clean {path}")])
        session.add("model_response", **run, content=[tool_use("remove", {"path": path})])
    session.add("hook_completed", **runs[0], hook_name="guard", hook_id="h", outcome="deny")
    session.add("tool_use", **runs[1], tool_name="remove", tool_call_id="call_1", input={"path": "/tmp"})
    session.add("tool_result", **runs[1], tool_name="remove", tool_call_id="call_1", output="removed")
    denied = [tool_use("remove", {"path": "/"})], [tool_result("Denied", is_error=True)]
    history = [say("user", "Clean /"), say("assistant", denied[0]), say("user", denied[1])]
    session.add("model_request", **runs[0], messages=history)

    found = entries(session)
    calls = {entry.number: entry.value["path"] for entry in found if entry.kind == "call"}
    results = [
        (calls[entry.answers], entry.text, entry.is_error) for entry in found if entry.kind == "result"
    ]
    assert list(calls.values()) == ["/", "/tmp"]
    assert results == [("/tmp", "removed", False), ("/", "Denied", True)]


def test_a_result_that_only_the_model_is_told_is_an_error_says_so(told):
    session, history = Session(), [say("user", "Go")]
    session.step(history, "look", {}, "Not found")
    session.ask([*history[:-1], say("user", [tool_result("Not found", is_error=True)])], "Sorry")
    assert told(session)[2:4] == [
        "result look: Not found",
        "look failed: (its result was sent to the model as an error)",
    ]


def test_calls_without_ids_are_answered_in_order(entries):
    session, cities = Session(), ["Paris", "Oslo"]
    asked = [{"function_call": {"name": "weather", "args": {"city": city}}} for city in cities]
    answered = [{"function_response": {"name": "weather", "response": f"{city} is dry"}} for city in cities]
    history = [{"role": "user", "parts": [{"text": "Weather?"}]}]
    session.ask(history, asked)
    session.ask([*history, {"role": "model", "parts": asked}, {"role": "user", "parts": answered}], "Dry.")
    results = [(entry.answers, entry.text) for entry in entries(session) if entry.kind == "result"]
    assert results == [(2, "Paris is dry"), (3, "Oslo is dry")]


def test_so_are_results_that_name_no_call(told):
    session, history = Session(), [say("user", "Go")]
    session.step(history, "look", {}, "ok")
    history[1:] = [say("tool-call", "Calling tools: look"), say("tool-response", "Observation: ok")]
    session.ask(history, "Fine")
    assert told(session) == ["user: Go", "call: look({})", "result look: ok", "assistant: Fine"]


def test_reply_objects_that_were_stored_as_their_repr_are_told_once(told):
    blocks = [TextBlock(type="text", text="Let's see"), ToolUseBlock(**tool_use("look", {"at": [1]}))]
    session, history = Session(), [say("user", "Go")]
    session.ask(history, [block.model_dump() for block in blocks])
    session.ask(
        [*history, say("assistant", list(map(str, blocks))), say("user", [tool_result("ok")])], "Fine"
    )
    assert told(session)[1:] == [
        "assistant: Let's see",
        'call: look({"at":[1]})',
        "result look: ok",
        "assistant: Fine",
    ]


def test_content_that_only_a_closer_holds_is_told_in_its_place(told):
    session = Session()
    session.add("model_request")
    session.add("model_response", messages=[say("user", "Hi")], content="Hello")
    session.add("tool_use", tool_name="look", tool_call_id="c")
    session.add("tool_result", tool_name="look", tool_call_id="c", input={"at": 1}, output="ok")
    assert told(session) == ["user: Hi", "assistant: Hello", 'call: look({"at":1})', "result look: ok"]


def fail(session, messages, **response):
    session.add("model_request", messages=list(messages))
    session.add("model_response", error="Overloaded", **response)


def test_a_retry_repeats_nothing_and_a_call_that_fails_for_good_keeps_its_words(told):
    session, history = Session(), [say("user", "Refund me")]
    session.add("agent_start")
    session.step(history, "refund", {}, "Paid")
    fail(session, history, content="Your ref")
    history.append(session.ask(history, "Your refund is paid."))
    session.add("agent_end")
    for question in "Thanks", "Hello?":
        history.append(say("user", question))
        session.add("agent_start")
        fail(session, history, content="You are")
        session.add("agent_end")
    assert [line for line in told(session) if "Overloaded" not in line] == [
        *("user: Refund me", "call: refund({})", "result refund: Paid", "assistant: Your refund is paid."),
        *("user: Thanks", "assistant, cut off: You are", "user: Hello?", "assistant, cut off: You are"),
    ]


@pytest.mark.parametrize("keeps_question", [True, False])
def test_a_question_that_is_asked_again_after_a_dropped_answer_is_told_twice(told, keeps_question):
    session, history, question = Session(), [], say("user", "Why?")
    again = [question] * (1 + keeps_question)
    for asked, reply in (
        ([say("user", "Hi")], "Hello"),
        ([question], "Bad"),
        (again, "Good"),
        ([question], "So"),
    ):
        session.add("agent_start")
        answer = session.ask(history + asked, reply)
        history += [] if reply == "Bad" else [*asked, answer]
        session.add("agent_end")
    assert " ".join(line.split(": ")[1] for line in told(session)) == "Hi Hello Why? Bad Why? Good Why? So"


def test_a_goal_is_the_users_words_only_if_the_user_said_it(entries):
    session, history = Session(), [say("user", "Old"), say("assistant", "Older")]
    for goal, question in ("Q0", "Q0"), ("Help", "Q1"), ("Help", "Q2"):
        session.add("agent_start", goal=goal)
        history.append(say("user", question))
        history.append(session.ask(history, "A" + question))
        session.add("agent_end")
    session.add("agent_start", goal="Just begun")
    said = [(entry.role, entry.text) for entry in entries(session) if entry.role != "assistant"]
    assert said == [
        *[("user", "Old"), ("user", "Q0"), ("", "Help")],
        *[("user", "Q1"), ("user", "Q2"), ("", "Just begun")],
    ]


def test_a_request_that_names_an_earlier_response_continues_it(told):
    session = Session()
    call, result = (
        {"type": "tool_use", "id": "c", "name": "f", "input": {}},
        {"tool_call_id": "c", "content": "1"},
    )
    session.ask([say("user", "yes")], [call], system="Be brief.", response_id="r1")
    session.add("model_request", messages=[result], previous_response_id="r1")
    session.add("model_response", error="Overloaded")
    session.ask([result], "Sure?", request={"previous_response_id": "r1"}, response_id="r2")
    session.ask([say("user", "yes")], "Sure?", request={"previous_response_id": "r2"}, response_id="r3")
    session.ask([say("user", "yes")], "Done", request={"previous_response_id": "r3"})
    assert [line for line in told(session) if "Overloaded" not in line] == [
        *("system: Be brief.", "user: yes", "call: f({})", "result f: 1"),
        *("assistant: Sure?", "user: yes", "assistant: Sure?", "user: yes", "assistant: Done"),
    ]


def test_waits_and_scores_stand_in_their_turn(entries):
    session = Session()
    session.add("agent_start", goal="Refund", span_id="00000000000000aa")
    session.add("human_wait", input_id="i", prompt="Refund 10?", options=["yes", "no"])
    session.add("human_input", input_id="i", response="yes")
    session.add("agent_end", span_id="00000000000000aa")
    session.add("score", name="helpful", value=0.5, span_id="00000000000000aa")
    goal, wait, answer, score = entries(session)
    assert (wait.kind, wait.value, answer.answers, answer.value) == (
        "wait",
        ["yes", "no"],
        wait.number,
        "yes",
    )
    assert (score.kind, score.name, score.value) == ("score", "helpful", 0.5)
    assert {wait.turn_id, answer.turn_id, score.turn_id} == {goal.step_id}


def test_images_and_odd_messages_stay_compact_and_numbers_exact(told):
    image = {"type": "image", "source": {"data": "A" * 10_000}}
    call = {"type": "function_call", "name": "f", "arguments": json.dumps({"id": 10**20 + 1})}
    assert told([event(0, "model_request", messages=[say("user", [image, 5]), {"k": 1}, None, call])]) == [
        "user: [image]",
        "user: 5",
        'user: {"k":1}',
        'call: f({"id":"100000000000000000001"})',
    ]
