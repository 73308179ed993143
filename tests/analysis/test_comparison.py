"""`compare`, from recorded events to its rows and its exit status."""

import random
from dataclasses import asdict

import pytest
from scipy import stats

import agenteye
from tests.commands import rows, run
from tests.kit import NOW, event, has, model, spool, tool, turn


def score(at, name, value, **fields):
    return event(at, "score", name=name, value=value, **fields)


def release(name, start, helpful, *, sessions=30, model_name="gpt-4o-mini", searches=1, failing=()):
    """One turn a session. `helpful` gives a task's score."""
    events = []
    for task in range(sessions):
        at, who = start + task * 100, {"session": f"{name}-{task}"}
        outcome = "failed" if task in failing else "success"
        events += turn(at, at + 10 + searches, outcome, release=name, task=task, **who)
        events += model(
            at + 1, at + 2, model_name, {"input_tokens": 1000 + task, "output_tokens": 100}, **who
        )
        for call in range(searches):
            result = {"error": f"Timeout after {task}s"} if task in failing else None
            events += tool(at + 3 + call, at + 4 + call, call=f"c{call}", result=result, **who)
        events.append(score(at + 50, "helpful", helpful(task), better="higher", **who))
    return events


@pytest.fixture
def worse_release(home):
    """B is a little less helpful on every task but the first, costlier, and fails on a third of them."""
    spool(home, release("A", 0, lambda task: task / 30))
    changes = {"model_name": "gpt-4o", "searches": 2, "failing": range(10)}
    spool(home, release("B", 10_000, lambda task: task / 30 * 0.8, **changes))


def by_metric(found):
    return {row.metric: row for row in found}


def test_rows_tell_what_changed_and_why(worse_release):
    found = by_metric(agenteye.open().compare("release", "A", "B"))
    expected = stats.ttest_ind(
        [n / 30 * 0.8 for n in range(30)], [n / 30 for n in range(30)], equal_var=False
    )
    assert (found["helpful"].low, found["helpful"].high) == pytest.approx(
        expected.confidence_interval(), abs=1e-4
    )
    has(found["helpful"], verdict="unclear", sessions_a=30, count_b=30)
    has(found["failure_rate"], a=0, b=pytest.approx(1 / 3), verdict="higher")
    has(found["tool_calls"], a=1, b=2, low=1, high=1, verdict="higher")
    has(found["tokens"], difference=0, verdict="unclear", causes=[])
    assert [cause["name"] for cause in found["cost_usd"].causes] == ["gpt-4o"]
    assert [cause["name"] for cause in found["duration_ms"].causes] == ["search"]
    (cause,) = found["failure_rate"].causes
    assert "Timeout after" in cause["error"]
    assert cause["name"] == agenteye.open().errors()[0].group


def test_pairing_finds_what_the_spread_of_tasks_hides(worse_release):
    helpful = by_metric(agenteye.open().compare("release", "A", "B", pair_by="task"))["helpful"]
    has(helpful, verdict="lower", pairs=30)
    assert [case["case"] for case in helpful.worse_cases] == [str(task) for task in range(29, 0, -1)]


def test_less_of_a_category_is_not_called_worse(home):
    for name, start, tone in ("A", 0, "curt"), ("B", 10_000, "polite"):
        spool(home, release(name, start, lambda _, tone=tone: tone))
    curt = by_metric(agenteye.open().compare("release", "A", "B", pair_by="task"))["helpful:curt"]
    has(curt, verdict="lower", worse_cases=[])


def test_a_side_without_turns_is_named(worse_release):
    assert run("compare", "release", "A", "b").stderr.startswith("No turn with release=b ")


def test_the_command_and_a_time_give_the_same_rows(worse_release):
    expected = list(map(asdict, agenteye.open().compare("release", "A", "B")))
    assert rows("compare", "release", "A", "B") == expected
    assert rows("compare", "--at", event(9000, "any")["timestamp"]) == expected
    text = run("compare", "release", "A", "B", "--pair-by", "task").stdout
    assert "cost_usd: model gpt-4o: $0 → $0.00354" in text
    assert "Cases where helpful got worse:\n  29: 0.967 → 0.773" in text


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("--pair-by task --fail-if helpful<-5%", 1, "Failed helpful<-5%: the change is -0.0967 (-20%)"),
        ("--pair-by task --fail-if helpful<-25%", 0, "Passed"),
        ("--pair-by task --fail-if helpful<-0.09", 1, "Failed"),
        ("--pair-by task --fail-if helpful<-0.1", 0, "Passed"),
        ("--fail-if helpful<-5%", 0, "Passed"),
        ("--fail-if helpful<-5% --fail-if latency>+500ms", 1, "Failed latency"),
        ("--fail-if failure_rate>+10%", 1, "Failed"),
        ("--fail-if helpfull<-5%", 2, "There is no metric 'helpfull'"),
        ("--fail-if helpful<-5% --min-sessions 31", 2, "A has it for 30 sessions"),
        ("--fail-if helpful<-5% --where task<10", 2, "A has it for 10 sessions"),
        ("--fail-if helpful=1", 2, "sets no limit"),
        ("--pair-by tusk", 2, "Recorded fields: release, task"),
    ],
)
def test_gate(worse_release, arguments, status, said):
    assert said in run("compare", "release", "A", "B", *arguments.split(), status=status).stderr


def test_a_gate_does_not_pass_on_a_missing_side_or_an_unknown_price(home):
    spool(home, release("A", 0, float) + release("B", 10_000, float, model_name="our-own-model"))
    gate = "--fail-if", "cost_usd>+10%"
    assert "unknown for 30 turns of B" in run("compare", "release", "A", "B", *gate, status=2).stderr
    assert "B has it for 0 sessions" in run("compare", "release", "A", "C", *gate, status=2).stderr


def test_many_turns_of_few_sessions_are_little_evidence(home):
    rng = random.Random(1)
    for name, durations in ("A", [1, 3, 5]), ("B", [2, 4, 6]):
        for seconds in durations:
            who = {"session": f"{name}{seconds}", "release": name}
            spool(
                home,
                [each for at in range(0, 1000, 10) for each in turn(at, at + seconds + rng.random(), **who)],
            )
    has(
        by_metric(agenteye.open().compare("release", "A", "B"))["duration_ms"], verdict="unclear", count_a=300
    )


def test_categories_sessions_without_agents_and_turns_that_are_not_over(home):
    for number in range(20):
        for environment, tone in ("old", "polite"), ("new", "rude" if number % 2 else "polite"):
            who = {"session": f"{environment}{number}", "environment": environment}
            spool(home, [*tool(number, number + 1, **who), score(30, "tone", tone, **who)])
    spool(home, [event(NOW, "agent_start", environment="new")])
    found = by_metric(agenteye.open().compare("environment", "old", "new"))
    has(found["tone:rude"], a=0, b=0.5, verdict="higher")
    has(found["tool_calls"], a=1, b=1, sessions_b=20)
