"""`oversight` lists every human decision."""

import csv
import io

import agenteye
from tests.commands import command, rows
from tests.kit import event, has, spool, tool, turn

ASKED = {"input_id": "q", "prompt": "=Refund 90 EUR?", "options": ["yes", "no"]}


def hook(at, name, outcome, **fields):
    ids = {"hook_name": name, "hook_id": name}
    return [
        event(at, "hook_triggered", **ids, input={"sql": "DROP TABLE"}, **fields),
        event(at + 1, "hook_completed", **ids, outcome=outcome, output="no DDL", user_id="customer"),
    ]


def test_each_kind_has_who_when_how_long_and_its_step(home):
    spool(
        home,
        [
            *turn(0, 500),
            event(10, "human_wait", **ASKED, tool_name="refund"),
            event(40, "human_input", input_id="q", response="yes", user_id="u-1"),
            event(50, "human_input", input_id="q", response="no", user_id="u-2"),
            *hook(60, "policy", "Denied"),
            *hook(70, "pii", "allow"),
            event(80, "agent_pause", pause_id="p", user_id="u-3", reason="budget"),
            event(100, "agent_resume", pause_id="p", user_id="u-4"),
            event(110, "human_pause", user_id="u-5"),
            *tool(140, 141),
            event(150, "human_wait", input_id="open", prompt="More?"),
            event(160, "human_interrupt", user_id="u-6", at_step="deploy", reason="wrong cluster"),
        ],
    )
    stop, unanswered, held, pause, denial, second, first = agenteye.open().oversight()
    has(first, decision="answered", who="u-1", response="yes", duration_ms=30_000, step="tool refund")
    has(second, who="u-2", response="no", duration_ms=40_000, prompt=ASKED["prompt"], options=["yes", "no"])
    has(denial, kind="denial", name="policy", who=None, response="no DDL", step="agent a", duration_ms=1000)
    has(pause, decision="resumed", who="u-3", resumed_by="u-4", reason="budget", duration_ms=20_000)
    has(held, decision="paused", who="u-5", duration_ms=30_000)
    has(unanswered, kind="question", who=None, response=None, prompt="More?")
    has(stop, decision="stopped", who="u-6", step="deploy", reason="wrong cluster")
    table = command("oversight", env={"COLUMNS": "200"})
    assert "u-3 → u-4" in table
    assert first.decided_at[:19].replace("T", " ") + " UTC" in table
    assert [row["who"] for row in rows("oversight", "--where", "approver=u-6")] == ["u-6"]


def test_an_approval_shows_without_its_words_and_a_missing_name_is_said(home):
    spool(home, [event(0, "human_wait", input_id="q"), event(1, "human_input", input_id="q", approved=False)])
    assert "denied    (not recorded)" in command("oversight")


def test_it_has_no_limit_and_its_csv_runs_no_formula(home):
    for number in range(60):
        answer = event(number + 1, "human_input", session=f"s{number}", input_id="q", user_id="u")
        spool(home, [event(number, "human_wait", session=f"s{number}", **ASKED), answer])
    listed = list(csv.DictReader(io.StringIO(command("oversight", "--since", "30d", "--csv"))))
    assert [row["session_id"] for row in listed] == [f"s{number}" for number in reversed(range(60))]
    assert listed[0]["prompt"] == "'=Refund 90 EUR?"
    assert rows("oversight", "--since", "1h") == []
