"""What a session's events add up to."""

import contextlib

import pytest

import agenteye
from tests.kit import DAY, HOUR, MINUTE, NOW, event, has, indexed, model, session, tool, tree, turn
from tests.store.views import view

WAIT = {"input_id": "ok"}


@pytest.mark.parametrize(
    ("status", "events"),
    [
        ("success", turn(0, 1, outcome=None)),
        ("success", turn(0, 3) + tool(1, 2, result={"error": "recovered from"})),
        ("success", turn(0, 1, "failed") + turn(2, 3)),
        ("success", turn(0, 3) + turn(1, 2, "failed", agent="child", parent_id="a")),
        ("failed", turn(0, 1) + turn(2, 3, "TimeOut")),
        ("failed", [event(0, "agent_end", outcome="error")]),
        ("failed", [event(0, "error", error_type="E", message="no agent")]),
        ("cancelled", turn(0, 1, "cancelled")),
        ("interrupted", [*turn(0, 2, "cancelled"), event(1, "human_interrupt")]),
        ("interrupted", [event(0, "agent_start"), event(1, "human_interrupt")]),
        ("success", [*turn(0, 2), event(1, "human_interrupt"), *turn(3, 4)]),
        ("running", [event(0, "agent_start"), event(NOW - 30 * MINUTE, "tool_use")]),
        ("running", [event(NOW, "tool_use")]),
        ("unfinished", [event(NOW - 2 * HOUR, "agent_start")]),
        ("waiting", [*turn(0, 2, "failed"), event(1, "human_wait", **WAIT)]),
        ("waiting", [*turn(0, 2), event(1, "human_wait", **WAIT), *turn(3, 4)]),
        ("waiting", [event(0, "agent_start"), event(1, "agent_pause", pause_id="p")]),
        ("waiting", [event(0, "agent_start"), *tool(1, 3), event(2, "human_pause")]),
        ("waiting", turn(0, 1, "waiting")),
        ("success", [*turn(0, 4), event(1, "human_pause"), *tool(2, 3)]),
        ("success", [*turn(-31 * DAY, -30 * DAY), event(-30.5 * DAY, "human_wait", **WAIT)]),
        ("unfinished", [event(-31 * DAY, "agent_start"), event(-30 * DAY, "human_wait", **WAIT)]),
    ],
)
def test_status(home, status, events):
    has(session(home, events), status=status)


def test_a_conversation_is_one_session_and_the_night_is_not_working_time(home):
    turns = [
        turn(n * 2400, n * 2400 + 10, "failed" if n == 2 else "success", goal=f"question {n}")
        for n in range(30)
    ]
    row = session(home, *turns)
    has(row, status="success", goal="question 0", turns=30, failed_turns=1, errors=1, duration_ms=300_000)


def test_a_turn_that_crashed_counts_up_to_its_last_event(home):
    row = session(home, [event(0, "agent_start"), *tool(1, 4)], turn(DAY, DAY + 1))
    has(row, status="success", turns=2, duration_ms=5000)


def test_the_goal_may_come_with_the_end(home):
    has(session(home, [event(0, "agent_start"), event(1, "agent_end", goal="late")]), goal="late")


def test_a_wait_answered_six_hours_later_and_twice_is_one_wait(home):
    asked = [event(0, "agent_start"), event(2, "human_wait", **WAIT)]
    answered = [event(2 + 6 * HOUR + click, "human_input", response=click, **WAIT) for click in (0, 1)]
    row = session(home, asked, [*answered, event(5 + 6 * HOUR, "agent_end")])
    has(row, status="success", waiting_ms=6 * HOUR * 1000, duration_ms=5000, events=5)
    kinds = [(span["kind"], span["depth"], span["duration_ms"]) for span in tree(home)[1:]]
    assert kinds == [("human", 1, 6 * HOUR * 1000), ("human_input", 2, None)]


def test_a_replayed_wait_keeps_its_first_start(home):
    first = [*turn(0, 1, "waiting"), event(1, "human_wait", **WAIT)]
    replay = [event(HOUR + 1, "human_wait", **WAIT), event(HOUR + 1, "human_input", duration_ms=0, **WAIT)]
    row = session(home, first, replay + turn(HOUR + 1, HOUR + 3))
    has(row, status="success", turns=2, waiting_ms=HOUR * 1000, duration_ms=3000)


@pytest.mark.parametrize("repeated", [False, True])
def test_the_side_that_only_saw_the_answer_has_the_whole_wait(home, repeated):
    answer = [event(1, "human_wait", **WAIT)] * repeated + [
        event(1, "human_input", duration_ms=7_200_000, **WAIT)
    ]
    has(session(home, turn(1, 3) + answer), waiting_ms=7_200_000, duration_ms=2000)
    assert [span["duration_ms"] for span in tree(home) if span["kind"] == "human"] == [7_200_000]


def test_an_answered_wait_that_a_third_process_replays_stays_one_wait(home):
    ids = {"span_id": "1" * 16, **WAIT}
    asked = [*turn(0, 1, "waiting"), event(1, "human_wait", **ids)]
    answered = [event(61, "human_input", user_id="kim", **WAIT)]
    replayed = [event(100, "agent_start"), event(101, "human_wait", **ids)]
    has(session(home, asked, answered, replayed), waiting_since=None)
    row = session(home, [event(101, "human_input", duration_ms=100_000, **ids), event(102, "agent_end")])
    has(row, status="success", waiting_ms=60_000, duration_ms=3000, events=8)
    assert [span["kind"] for span in tree(home)] == ["agent", "human", "agent"]


def test_a_step_hangs_under_a_parent_that_had_ended_unless_that_makes_a_circle(home):
    one, two = "1" * 16, "2" * 16
    first = turn(0, 1, span_id=one, parent_span_id=one)
    spans = tree(home, first + turn(5, 6, agent="resumed", span_id=two, parent_span_id=one))
    assert [(span["name"], span["depth"]) for span in spans] == [("a", 0), ("resumed", 1)]


def test_a_model_calls_own_fields_are_not_the_sessions(home):
    has(session(home, turn(0, 3, tenant="acme") + model(1, 2, temperature=1)), fields={"tenant": "acme"})


def test_overlapping_waits_count_once(home):
    waits = [
        event(at, type_, input_id=name)
        for name, start, end in [("long", 1, 9), ("inside", 2, 3), ("across", 8, 11)]
        for at, type_ in [(start, "human_wait"), (end, "human_input")]
    ]
    has(session(home, turn(0, 12) + waits), waiting_ms=10_000, duration_ms=2000)


@pytest.mark.parametrize("resumed", [{}, {"duration_ms": 2}])
def test_an_answer_stamped_before_its_question_closes_it(home, resumed):
    answer = event(4, "human_input", **WAIT, **resumed)
    row = session(home, [*turn(0, 9), event(5, "human_wait", **WAIT)], [answer])
    waited = resumed.get("duration_ms", 0)
    has(row, status="success", waiting_ms=waited)
    assert [(span["kind"], span["duration_ms"]) for span in tree(home)] == [
        ("agent", 9000),
        ("human", waited),
    ]


@pytest.mark.parametrize("is_open", [False, True])
def test_a_step_stamped_before_the_parent_that_it_names_goes_under_it(home, is_open):
    root, call, remote = "1" * 16, "2" * 16, "3" * 16
    start, end = turn(2, 4, agent="remote", parent_id="a", span_id=remote, parent_span_id=call)
    early = [*turn(0, 9, span_id=root), start, *([] if is_open else [end])]
    steps = tree(home, early, tool(5, 8, span_id=call, parent_span_id=root))
    assert [(step["name"], step["depth"]) for step in steps] == [("a", 0), ("search", 1), ("remote", 2)]


def test_steps_that_name_each_other_stay_in_the_tree(home):
    first, second = "1" * 16, "2" * 16
    calls = tool(1, 4, span_id=first, parent_span_id=second)
    calls += tool(2, 3, call="inner", span_id=second, parent_span_id=first)
    assert [step["depth"] for step in tree(home, turn(0, 5) + calls)] == [0, 1, 2]


def test_a_closer_after_its_agents_end_is_no_second_call(home):
    opener, closer = tool(1, 5)
    assert tree(home, [*turn(0, 2), opener])[1]["status"] == "unfinished"
    has(session(home, [closer]), tool_calls=1, duration_ms=2000)
    has(tree(home)[1], status="success", duration_ms=4000, depth=1)


def test_a_request_that_raised_does_not_take_the_next_response(home):
    spans = tree(home, [*turn(0, 9), event(1, "model_request", model="m"), *model(3, 4)])
    assert [(span["status"], span["duration_ms"]) for span in spans[1:]] == [
        ("unfinished", None),
        ("success", 1000),
    ]


def test_sessions_without_a_start_or_with_unknown_types_show(home):
    row = session(home, [*tool(0, 2), event(3, "retrieval", documents=3)])
    has(row, status="success", turns=0, events=3, tool_calls=1, duration_ms=2000, fields={"documents": 3})
    assert [span["kind"] for span in tree(home)] == ["tool", "retrieval"]


def test_children_show_without_their_parent(home):
    spans = tree(home, turn(0, 3, agent="child", parent_id="lost") + tool(1, 2, agent="child"))
    assert [(span["name"], span["depth"]) for span in spans] == [("child", 0), ("search", 1)]


def test_a_hook_that_denies_has_not_failed(home):
    hooks = [
        event(at, "hook_completed", hook_id=word, outcome=word)
        for at, word in enumerate(["deny", "rejected"])
    ]
    has(session(home, hooks), errors=0)


def test_one_exception_through_a_tool_and_two_agents_is_one_failure(home):
    outer, inner = agenteye.agent("outer", session_id="s"), agenteye.agent("inner")
    with contextlib.suppress(KeyError), outer, inner, agenteye.tool("lookup"):
        raise KeyError("42")
    agenteye.flush()
    has(session(home), status="failed", errors=1, turns=1)
    assert [(span["status"], span["errors"]) for span in tree(home)] == [
        ("failed", 0),
        ("failed", 0),
        ("failed", 1),
    ]


def test_odd_values_cost_only_themselves(home):
    deep = []
    for _ in range(400):
        deep = [deep]
    odd = [
        event(0, "agent_start", goal={"a": 1}, parent_id=7, span_id=["x"], session="a\0b"),
        event(1, "tool_result", tool_name=5, tool_call_id={}, duration_ms=-5, error=deep, session="a\0b"),
        event(2, "model_response", model=None, input_tokens="12", output_tokens=1e300, session="a\0b"),
    ]
    row = session(home, *([each] for each in odd))
    has(row, events=3, goal='{"a":1}', errors=1, input_tokens=12, output_tokens=0, cost_usd=None)


def failed_call(start, error, **fields):
    return tool(start, start + 1, result={"error": error, **fields})


def error_event(at, message="boom", error_type="ValueError", **fields):
    return [event(at, "error", error_type=error_type, message=message, **fields)]


@pytest.mark.parametrize(
    ("errors", "events"),
    [
        (1, failed_call(1, "ValueError: boom") + error_event(5)),
        (1, failed_call(1, "boom") + error_event(5)),
        (1, failed_call(1, "ValueError('boom')") + error_event(5)),
        (1, failed_call(1, "long " * 99) + error_event(5, "long " * 99)),
        (1, failed_call(1, "boom") + error_event(1.5)),
        (1, failed_call(1, "[withheld]", error_type="ValueError") + error_event(5, "[withheld]")),
        (1, failed_call(1, "[withheld]") + error_event(2.1, "[withheld]")),
        (2, failed_call(1, "[withheld]") + error_event(5, "[withheld]")),
        (2, failed_call(1, "[withheld]", error_type="KeyError") + error_event(2.1, "[withheld]")),
        (2, failed_call(1, "ValueError: bang") + error_event(5)),
        (2, failed_call(1, "boom") + failed_call(3, "boom")),
        (2, failed_call(1, "boom") + error_event(5) + error_event(6)),
        (2, error_event(0.5) + failed_call(1, "boom")),
        (2, failed_call(1, "boom") + turn(3, 7, agent="b") + error_event(5, agent="b")),
    ],
)
def test_an_error_event_that_repeats_a_failed_step_is_one_error(home, errors, events):
    in_order = sorted(turn(0, 9, "failed") + events, key=lambda each: each["timestamp"])
    has(session(home, *([each] for each in in_order)), errors=errors)


@pytest.mark.parametrize(
    "second",
    [
        [event(100, "human_wait", **WAIT), event(105, "human_input", duration_ms=104_000, **WAIT)],
        [event(105, "human_input", duration_ms=5000, **WAIT)],
    ],
)
def test_a_second_question_of_one_id_is_a_wait_of_its_own(home, second):
    first = [event(1, "human_wait", **WAIT), event(3, "human_input", duration_ms=2000, **WAIT)]
    assert [span["duration_ms"] for span in tree(home, first, second)] == [2000, 5000]
    has(session(home), waiting_ms=7000)


@pytest.mark.parametrize(
    ("status", "outcomes"),
    [
        ("failed", ["fail", "Errored", "timed_out", "TimedOut", "aborted", "crashed", "killed", "max_turns"]),
        ("failed", ["error_max_turns", "failed: no credit", "failed ", False, "tool_error", "rejected"]),
        ("failed", ["MaxTurnsExceeded", "budget exceeded", "not ok"]),
        ("cancelled", ["Canceled", "cancelled by user"]),
        ("success", ["escalated", "no_error", "error_free", "not failed", "failover", "success with errors"]),
        ("success", ["recovered from error", "解決済み", True]),
    ],
)
def test_an_outcome_is_a_failure_if_it_plainly_says_so_and_is_shown_as_given(home, status, outcomes):
    events = [each for n, word in enumerate(outcomes) for each in turn(2 * n, 2 * n + 1, word)]
    given = [word.strip() if isinstance(word, str) else str(word).lower() for word in outcomes]
    assert [(row["status"], row["outcome"]) for row in view(home, "turns", events)] == [
        (status, word) for word in given
    ]
    assert view(home, "sessions")[0]["outcome"] == given[-1]


def test_what_a_decorator_captured_is_the_turns_text_and_no_field(home):
    @agenteye.agent(capture=True)
    def support(question):
        return "It is on its way."

    support("Refund?")
    agenteye.flush()
    has(view(home, "turns")[0], input="Refund?", output="It is on its way.", fields={})
    assert view(home, "sessions")[0]["fields"] == {}


def test_an_event_whose_type_is_the_name_of_a_kind_is_no_call(home):
    odd = [event(n, kind, tool_call_id=["a"]) for n, kind in enumerate(["tool", "model", "agent", "human"])]
    has(view(home, "sessions", odd)[0], events=4, tool_calls=0, model_calls=0, turns=0, status="success")


def test_a_call_that_failed_under_an_alias_has_the_model_of_those_that_succeeded(home):
    failed = model(0, 1, usage={"error": "TimeoutError"})
    dated = model(2, 3, usage={"model": "gpt-4o-2024-08-06", "input_tokens": 1, "stop_reason": "length"})
    rows = view(home, "spans", failed + dated)
    assert [(row["model"], row["name"], row["stop_reason"]) for row in rows] == [
        ("gpt-4o", "gpt-4o", None),
        ("gpt-4o", "gpt-4o-2024-08-06", "length"),
    ]


@pytest.mark.parametrize(
    ("answers", "counted_as"),
    [(["gpt-4o-2024-08-06"], "gpt-4o"), (["gpt-4o", "o3"], "prod"), (["o3", "prod"], "prod"), ([], "prod")],
)
def test_a_deployments_failed_call_counts_for_the_one_model_that_answers_to_it(home, answers, counted_as):
    calls = model(0, 1, "prod", {"error": "TimeoutError"}, session="earlier")
    for at, name in enumerate(answers, start=2):
        calls += model(at, at + 0.5, "prod", {"model": name, "input_tokens": 1})
    assert [row["model"] for row in view(home, "spans", calls) if row["errors"]] == [counted_as]
    with agenteye.open(home) as store:
        assert [row.model for row in store.stats("model") if row.failures] == [counted_as]
        assert len(store.spans(where=f"model={counted_as}", failed=True)) == 1


@pytest.mark.parametrize("type_", ["human_pause", "human_interrupt"])
def test_who_stopped_a_run_can_be_found(home, type_):
    has(view(home, "spans", [event(0, type_, user_id="kim")])[0], approver="kim")
    with agenteye.open(home) as store:
        assert [len(store.sessions(where=f"{who}=kim")) for who in ("approver", "user_id")] == [1, 0]


def test_cache_counts_that_were_not_reported_differ_from_zero(home):
    calls = model(0, 1) + model(2, 3, usage={"input_tokens": 5, "cache_read_input_tokens": 0})
    rows = view(home, "spans", calls)
    assert [(row["cache_read_tokens"], row["cache_reported"]) for row in rows] == [(0, 0), (0, 1)]


def test_a_refused_call_leaves_the_cost_exact(home):
    refused = model(0, 1, usage={"error": "BadRequestError: Error code: 400"})
    row = view(home, "sessions", refused + model(2, 3))[0]
    has(row, cost_usd=0.0035, calls_without_price=0, calls_without_usage=0)


def test_a_refused_call_does_not_make_an_unknown_cost_zero(home):
    refused = model(0, 1, usage={"error": "BadRequestError: Error code: 400"})
    has(view(home, "sessions", refused + model(2, 3, "unheard-of"))[0], cost_usd=None, calls_without_price=1)


@pytest.mark.parametrize(
    ("status", "ending"),
    [
        ("cancelled", [event(5, "agent_end", outcome="cancelled")]),
        ("interrupted", [event(5, "human_interrupt")]),
        ("interrupted", [event(2, "agent_end", outcome="waiting"), event(5, "human_interrupt")]),
    ],
)
def test_the_waits_of_a_run_that_was_stopped_are_closed(home, status, ending):
    asked = [event(0, "agent_start"), event(1, "human_wait", **WAIT)]
    has(view(home, "sessions", asked, ending)[0], status=status, waiting_since=None, waiting_ms=4000)
    has(view(home, "turns")[0], status=status, waiting_ms=4000)
    has(view(home, "spans")[1], status=status, duration_ms=4000)

    late = [event(60, "human_input", user_id="kim", **WAIT)]
    has(view(home, "sessions", late)[0], status=status, waiting_ms=4000)
    assert [row["approver"] for row in view(home, "spans") if row["kind"] == "human"] == ["kim"]


def test_cancelling_one_turn_leaves_the_wait_of_another_open(home):
    events = [*turn(0, 2, "waiting"), event(1, "human_wait", **WAIT), *turn(3, 4, "cancelled")]
    assert [row["status"] for row in view(home, "turns", events)] == ["waiting", "cancelled"]


def test_a_wait_expires_after_30_days(home):
    assert view(home, "spans", [event(-28 * DAY, "human_wait", **WAIT)])[0]["status"] == "expired"


def test_every_question_and_answer_of_one_wait_is_kept(home):
    prompts = enumerate(["Refund 10?", "Refund 10?", "Refund 9,000?"])
    questions = [[event(at, "human_wait", prompt=prompt, **WAIT)] for at, prompt in prompts]
    answers = [event(at, "human_input", user_id=who, **WAIT) for at, who in [(5, "kim"), (6, "lee")]]
    wait, *further = view(home, "spans", *questions, answers)
    has(wait, kind="human", approver="kim", duration_ms=5000)
    assert [(row["kind"], row["parent_id"], row["approver"]) for row in further] == [
        ("human_wait", wait["id"], None),
        ("human_input", wait["id"], "lee"),
    ]


def test_who_answered_is_the_approver_and_not_the_sessions_user(home):
    events = [*turn(0, 9, user_id="ana"), event(1, "human_wait", **WAIT)]
    with indexed(home, events, [event(2, "human_input", user_id="kim", **WAIT)]) as store:
        people = "SELECT name, value FROM labels WHERE name IN ('user_id', 'approver') ORDER BY name"
        assert store.db.execute(people).fetchall() == [("approver", "kim"), ("user_id", "ana")]


def test_both_values_are_kept_where_a_closer_changes_a_field(home):
    opener, closer = tool(0, 1, attempt=1)
    (row,) = view(home, "spans", [opener], [closer | {"attempt": 2}])
    has(row, fields={"attempt": 2}, earlier_fields={"attempt": 1})
