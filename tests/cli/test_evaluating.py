"""The commands for turns, scores, errors and single steps."""

from agenteye._store.queries.spool import LARGE_FILES
from tests.commands import command, refusal, rows, run
from tests.kit import event, has, model, spool, tool, turn


def test_turns_are_scored_from_the_shell_and_sorted_by_it(home):
    spool(home, turn(0, 1, goal="Refund " * 100, span_id="a" * 16) + turn(2, 3, goal="Thanks") + turn(4, 5))
    first, second, third = rows("turns", "--reverse")
    command(
        "score", "helpful", "-1", "--session", "last", "--span", first["span_id"], "--comment", "Wrong order"
    )
    command("score", "helpful", "0.3", "--session", "s", "--span", second["id"], "--source", "me")
    command("score", "tone", "curt", "--session", "s")
    worst = rows("turns", "--where", "helpful<0.4", "--sort", "helpful", "--reverse")
    assert [(row["input"].strip(), row["scores"]) for row in worst] == [
        (("Refund " * 100).strip(), {"helpful": -1}),
        ("Thanks", {"helpful": 0.3}),
    ]
    assert rows("turns", "--unscored", "helpful") == [third]
    assert "HELPFUL" in command("turns")
    assert "-0.35 (of 2)  curt 1" in command("stats", "--by", "agent")
    assert "scores: helpful -0.35" in command("show", "s")


def test_a_wrong_score_is_refused(home):
    spool(home, turn(0, 3) + tool(1, 2))
    for arguments, cause in [
        (["nan", "--session", "s"], "finite"),
        (["0,8", "--session", "s"], "not a number"),
        (["1", "--session", "x"], "no session 'x'"),
        (["1", "--session", "s", "--span", "f" * 16], "no step"),
        (["1", "--session", "s", "--span", rows("show", "s")[1]["id"]], "without a span id"),
    ]:
        assert cause in refusal("score", "helpful", *arguments)


def test_errors_lead_to_every_member_and_on_to_the_step(home):
    texts = [*(f"no order {number}" for number in range(1000, 1060)), "refused"]
    spool(
        home,
        [
            each
            for n, text in enumerate(texts)
            for each in tool(n, n + 0.5, session=f"s{n % 7}", input={"n": n}, result={"error": text})
        ],
    )
    largest, other = rows("errors")
    has(largest, count=60, sessions=7, error="no order 1059", first_at=event(0.5, "")["timestamp"])
    assert other["group"] in command("errors")
    members = rows("errors", largest["group"], "--limit", 0)
    assert [row["error"] for row in members] == texts[:60][::-1]
    (step,) = rows("show", members[0]["session_id"], "--step", members[0]["id"])
    assert step["opener"]["input"] == {"n": 59}


def test_show_gives_cached_tokens_and_a_step_in_full(home):
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 900,
        "output_tokens": 10,
        "content": "word " * 999 + "\x1b",
    }
    spool(home, model(1, 2, usage=usage, span_id="a" * 16))
    assert "tokens 1,000 in (900 cached), 10 out" in command("show", "s")
    step = command("show", "s", "--step", "a" * 16, "--tz", "+05:30")
    assert "word " * 999 + r"\x1b" in step
    assert "UTC+05:30" in step


def test_a_large_spool_is_mentioned_until_the_command_given_has_emptied_it(home):
    for _ in range(LARGE_FILES):
        spool(home, b"")
    advice = run("sessions").stderr
    assert "The spool is large: 10,000 files" in advice
    run(*advice.split("`")[1].split()[1:])
    assert "spool is large" not in run("sessions").stderr


def test_a_turn_passes_by_its_sessions_score_but_not_by_another_turns(home):
    spool(home, turn(0, 1, span_id="a" * 16) + turn(2, 3))
    command("score", "reward", "0.2", "--session", "s")
    command("score", "helpful", "0.2", "--session", "s", "--span", "a" * 16)
    assert len(rows("turns", "--where", "reward<0.4", "--unscored", "reward")) == 2
    assert rows("turns", "--where", "reward>0.4") == []
    assert [row["span_id"] for row in rows("turns", "--where", "helpful<0.4")] == ["a" * 16]


def test_an_empty_list_names_the_conditions_that_mean_nothing(home):
    spool(home, turn(0, 3, tenant_id="acme") + tool(1, 2))
    conditions = ["status=failed", "tenantid=acme", "zzz>1", "tenant_id=other", "cost>1", "tool_name=x"]
    for name in ("sessions", "events", "stats"):
        assert run(name, *(f"--where={each}" for each in conditions)).stderr.splitlines()[1:] == [
            "No field, score or figure is called 'status'. Use --status.",
            "No field, score or figure is called 'tenantid'. Did you mean 'tenant_id'?",
            "No field, score or figure is called 'zzz'.",
        ]
