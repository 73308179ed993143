"""A gate passes only on what it saw, and a score has only the direction that it was given."""

import contextlib
import random
from array import array

import pytest

import agenteye
from agenteye._analysis.comparison import Observations, Observed, compare
from agenteye._analysis.coverage import Turns
from agenteye._analysis.gates import parse_gate, rule_on
from tests.commands import rows, run
from tests.kit import has

COMPARE = "compare", "release", "v1", "v2"
PAIRED = *COMPARE, "--pair-by", "task"


def record(work, tasks=30):
    """`work(is_new, task)` is a turn of each release on each task."""
    for release in "v1", "v2":
        for task in range(tasks):
            case = agenteye.session(release=release, task=f"t{task:02}")
            with contextlib.suppress(RuntimeError), case, agenteye.agent("desk"):
                work(release == "v2", task)
    agenteye.flush()


def row_of(metric, *arguments):
    return next(row for row in rows(*arguments) if row["metric"] == metric)


def crashing(crashes):
    def work(is_new, task):
        if is_new and task < crashes:
            raise RuntimeError("boom")
        agenteye.score("ok", True)

    return work


def test_cases_that_crash_before_their_score_leave_no_verdict(home):
    record(crashing(10))
    has(row_of("ok", *COMPARE), verdict=None, unknown_a=0, unknown_b=10, turns_b=30)
    assert (
        "100.0% of A's turns have it, and 66.7% of B's"
        in run(*COMPARE, "--fail-if", "ok<-5%", status=2).stderr
    )
    done = run(*PAIRED, "--fail-if", "ok<-5%", status=2)
    assert "ok: 10 cases missing from B: t00, t01," in done.stdout
    assert "ok: not scored: 0 of 30 turns in A, 10 of 30 in B" in done.stdout
    both = run(*PAIRED, "--fail-if", "ok<-5%", "--fail-if", "failure_rate>+0.02", status=1).stderr
    assert "Cannot judge ok" in both
    assert "Failed failure_rate" in both


@pytest.mark.parametrize(("crashes", "status"), [(3, 0), (4, 2)])
def test_a_tenth_of_the_cases_may_be_missing(home, crashes, status):
    record(crashing(crashes))
    assert f"{crashes} of 30 in B" in run(*COMPARE, "--fail-if", "ok<-5%", status=status).stdout
    assert f"{crashes} cases missing from B" in run(*PAIRED, "--fail-if", "ok<-5%", status=status).stdout


def test_turns_that_hang_leave_no_verdict(home):
    record(crashing(0))
    for task in range(15):
        agenteye.event.agent_start(session_id=f"hung-{task}", agent_id="desk", release="v2")
    agenteye.flush()
    done = run(*COMPARE, "--fail-if", "latency>+1s", status=2)
    assert "all rows: still running: 0 of 30 turns in A, 15 of 45 in B" in done.stdout


def test_a_turn_that_waits_counts_with_what_it_has(home):
    def work(is_new, task):
        asks = is_new and task < 10
        with agenteye.model("gpt-4o") as call:
            call.usage(input_tokens=1, output_tokens=1, cost_usd=1 if asks else 0.01)
        if asks:
            agenteye.event.human_wait(input_id="refund", prompt="Refund a gift card?")
        agenteye.score("ok", not asks)

    record(work)
    failed = run(*PAIRED, "--fail-if", "ok<-5%", "--fail-if", "cost>+10%", status=1).stderr
    assert failed.count("Failed") == 2


def test_equally_sparse_feedback_compares_and_a_wide_pass_says_how_bad(home):
    rng = random.Random(1)
    record(lambda *_: rng.random() < 0.5 and agenteye.score("thumbs", rng.random() < 0.7), tasks=100)
    for command in COMPARE, PAIRED:
        assert (
            "Passed thumbs<-5%, but the change could be as bad as -0."
            in run(*command, "--fail-if", "thumbs<-5%").stderr
        )


def test_a_score_has_only_the_direction_that_it_was_given(home):
    record(lambda is_new, task: agenteye.score("made_up", task >= 28 if is_new else task == 0))
    text = run(*PAIRED).stdout
    assert "Cases where made_up fell:\n  t00: 1 → 0\n\nCases where made_up rose:\n  t28: 0 → 1" in text
    assert "made_up got worse" not in text
    assert "Cases where made_up got worse:\n  t00" in run(*PAIRED, "--fail-if", "made_up<-0.5").stdout

    run("score", "made_up", "true", "--session", "last", "--better", "lower")
    row = row_of("made_up", *PAIRED)
    assert (row["better"], sorted(case["case"] for case in row["worse_cases"])) == ("lower", ["t28", "t29"])
    with pytest.raises(ValueError, match="'higher' or 'lower'"):
        agenteye.score("made_up", 1, session_id="s", better="less")


def test_a_clear_change_without_a_direction_is_a_rise(home):
    record(lambda is_new, _: agenteye.score("made_up", is_new))
    assert " rose " in run(*COMPARE).stdout.splitlines()[1]


def test_an_interval_of_shares_stays_possible(home):
    record(lambda is_new, task: agenteye.score("helpful", 0.9 * (is_new == task)), tasks=2)
    has(row_of("helpful", *PAIRED), a=0.45, low=-0.45, high=0.55)
    has(row_of("failure_rate", *PAIRED), a=0, low=0, high=1)


def test_a_cost_cannot_fall_by_more_than_all(home):
    def work(is_new, task):
        with agenteye.model("gpt-4o") as call:
            call.usage(cost_usd=0.01 if is_new or task else 3)

    record(work, tasks=3)
    for command in COMPARE, PAIRED:
        row = row_of("cost_usd", *command)
        assert row["low"] == -row["a"]


def test_a_replay_pairs_with_its_original(home):
    for number in range(40):
        with agenteye.session(f"chat-{number}", release="v1"), agenteye.agent("desk"):
            agenteye.score("ok", number >= 8)
    for number in range(8):
        with agenteye.session(release="v2", replay_of=f"chat-{number}"), agenteye.agent("desk"):
            agenteye.score("ok", True)
    agenteye.flush()
    has(row_of("ok", *COMPARE, "--pair-by", "replay_of"), a=0, b=1, pairs=8, verdict="higher", unpaired_a=32)


def simulated_side(rng, sessions, right, scored):
    """Each session is a case of one turn, which is scored and is right by those chances."""
    cases = list(map(str, range(sessions)))
    covered = [rng.random() < scored for _ in cases]
    own = [case for case, has_score in zip(cases, covered, strict=True) if has_score]
    score = Observations(own, [rng.random() < right for _ in own], [1] * len(own), covered, True)
    return Observed(Turns(cases, array("i", [1] * sessions)), {"ok": score})


def outcome_rates(a, b, *, is_paired, trials=200):
    rng, gate = random.Random(7), parse_gate("ok<-5%")
    outcomes = [
        rule_on(
            gate, compare(simulated_side(rng, *a), simulated_side(rng, *b), {}, is_paired=is_paired), 20
        ).outcome
        for _ in range(trials)
    ]
    return {outcome: outcomes.count(outcome) / trials for outcome in ("passed", "failed", "unknown")}


@pytest.mark.parametrize("is_paired", [False, True])
@pytest.mark.parametrize(
    ("a", "b", "least_passed", "most_passed"),
    [
        pytest.param((100, 0.8, 1), (100, 0.8, 1), 0.95, 1, id="alike"),
        pytest.param((400, 0.8, 0.35), (400, 0.8, 0.35), 0.88, 1, id="alike and sparse"),
        pytest.param((100, 0.8, 1), (100, 0.55, 1), 0, 0.07, id="worse"),
        pytest.param((100, 0.8, 1), (100, 1, 0.8), 0, 0.02, id="a fifth crash"),
    ],
)
def test_rates_of_false_alarms_and_misses(a, b, least_passed, most_passed, is_paired):
    assert least_passed <= outcome_rates(a, b, is_paired=is_paired)["passed"] <= most_passed
