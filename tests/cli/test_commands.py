import csv
import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import agenteye
from agenteye._cli import reading
from agenteye._explorer import dimension
from benchmarks.store_events import write_spool
from tests.commands import COMMAND, refusal, rows, run
from tests.kit import event, has, model, spool, tool, turn

HOSTILE = "\x1b[31m[red]\x9b\u202e<b>"


def on_terminal(*arguments, columns=100):
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": str(columns), "NO_COLOR": ""}
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, env=environment):
        os.close(theirs)
        output = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while data := screen.read(65536):
                output += data
    return output.decode()


def test_sessions_in_each_format(home):
    spool(home, turn(0, 2, goal="Refund 订单") + model(0.5, 1) + turn(5, 6, "failed", session="newer"))
    assert [line.split()[3:] for line in run("sessions").stdout.splitlines()[1:]] == [
        ["failed", "1", "1.0s", "1"],
        ["success", "1", "2.0s", "1,100", "$0.0035", "Refund", "订单"],
    ]
    costly = rows("sessions", "--sort", "cost")[0]
    has(costly, session_id="s", status="success", environment="dev", started_at=event(0, "")["timestamp"])
    has(costly, duration_ms=2000, waiting_ms=0, turns=1, events=4, model_calls=1, tool_calls=0, errors=0)
    has(costly, input_tokens=1000, output_tokens=100, cost_usd=0.0035)
    table = csv.DictReader(
        io.StringIO(run("sessions", "--csv", "--status", "failed", "--status", "running").stdout)
    )
    assert [(row["session_id"], row["goal"]) for row in table] == [("newer", "")]


def test_show_draws_the_tree(home):
    child = turn(1, 4, agent="helper", parent_id="a") + tool(
        2, 3, agent="helper", result={"error": "Timeout"}
    )
    spool(home, turn(-9, -8, session="older") + turn(0, 9, goal="Refund") + child + model(5, 7))
    assert run("show", "last").stdout.splitlines()[1:] == [
        "1 turn · worked 9.0s · tokens 1,000 in, 100 out · cost $0.0035 · 1 error",
        "",
        "ID    AT  STEP               TOOK  STATUS   DETAIL",
        " 3   0ms  agent a            9.0s  success  Refund",
        " 4  1.0s  ├─ agent helper    3.0s  success",
        " 5  2.0s  │  └─ tool search  1.0s  failed   Timeout",
        " 8  5.0s  └─ model gpt-4o    2.0s           1,000 in, 100 out · $0.0035",
    ]
    assert [row["depth"] for row in rows("show", "older")] == [0]


def test_show_says_which_setting_withheld_content(home):
    spool(home, turn(0, 1, content_withheld="capture_content=False"))
    for view in [], ["--transcript"]:
        assert "withheld by this setting: capture_content=False" in run("show", "s", *view).stdout


def test_a_run_recorded_with_scopes_reads_as_a_transcript(home):
    with agenteye.agent("planner", goal="Refund 42"):
        with agenteye.model("gpt-4o", messages=[{"role": "user", "content": "Refund 42"}]) as call:
            call.response("Looking.\nOne moment.")
        with agenteye.tool("lookup", input={"order": 2**53 + 1}) as lookup:
            lookup.output = "已发货"
    agenteye.flush()
    assert run("show", "last", "--transcript").stdout.split("\n\n")[1].splitlines() == [
        "[planner]",
        "goal: Refund 42",
        "assistant: Looking.",
        "  One moment.",
        'call: lookup({"order":9007199254740993})',
        "result lookup: 已发货",
    ]


def test_a_result_names_its_call_while_another_of_that_tool_is_open(home):
    with agenteye.agent("planner"):
        for city in "Oslo", "Rome":
            agenteye.event.tool_use(tool_name="weather", tool_call_id=city, input={"city": city})
        for city, degrees in ("Rome", "20"), ("Oslo", "3"):
            agenteye.event.tool_result(tool_name="weather", tool_call_id=city, output=degrees)
    agenteye.flush()
    assert run("show", "last", "--transcript").stdout.splitlines()[-2:] == [
        'result weather [weather({"city":"Rome"})]: 20',
        "result weather: 3",
    ]


def test_a_limit_cuts_and_says_so(home):
    spool(home, [event(number, "note", session=f"s{number}") for number in range(60)])
    for command in "sessions", "events":
        cut, whole = run(command, "--json"), run(command, "--json", "--limit", 0)
        assert (cut.stdout.count("\n"), whole.stdout.count("\n")) == (50, 60)
        assert "--limit 0" in cut.stderr
        assert not whole.stderr + run(command, "--limit", 60).stderr
    assert [row["session_id"] for row in rows("events", "-n", 2)] == ["s58", "s59"]


def test_stats_by_a_custom_field_equal_the_tally(home):
    tally = write_spool(home, 1500)
    assert {
        row["tenant_id"]: row["calls"] for row in rows("stats", "--by", "tenant_id")
    } == tally.calls_by_tenant
    assert (
        sum(row["calls"] for row in rows("stats", "--by", "tool,agent", "--by", "hour")) == tally.tool_calls
    )
    (runs,) = rows("stats", "--type", "agent_end", "--agent", "support")
    has(runs, calls=len(tally.session_ids), failures=tally.statuses["failed"])


def test_waiting_shows_prompt_options_and_age(home):
    spool(home, [event(0, "human_wait", input_id="ok", prompt="Refund?", options=["yes", "no"])])
    assert run("waiting").stdout.splitlines()[1].split() == [
        "s",
        "a",
        "ok",
        "3d00h",
        "yes,",
        "no",
        "Refund?",
    ]


def test_sql_reads_the_views(home):
    spool(home, turn(0, 3, tenant_id="acme") + tool(1, 2))
    query = """SELECT s.status, p.name, f.value, json_extract(e.line, '$.tool_call_id') AS call
        FROM sessions s JOIN spans p USING (session_id)
        JOIN events e ON e.id = p.closer_id, json_each(p.fields) f WHERE p.kind = 'tool'"""
    assert rows("sql", query) == [{"status": "success", "name": "search", "value": "acme", "call": "call_1"}]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM event_rows",
        "DROP VIEW events",
        "PRAGMA user_version = 5",
        "ATTACH '{}' AS x",
        "VACUUM INTO '{}'",
    ],
)
def test_sql_changes_nothing(home, query):
    spool(home, turn(0, 1))
    assert "read-only" in refusal("sql", query.format(home / "copy.db"))
    assert not (home / "copy.db").exists()


@pytest.mark.parametrize(
    ("arguments", "cause", "status"),
    [
        (["sessions", "--since", "lately"], "'lately' is not a time", 1),
        (["sessions", "--status", "done"], "'done' is not a status", 1),
        (["events", "--where", "acme"], "tenant_id=acme", 1),
        (["sessions", "--tz", "Mars/Olympus"], "not a time zone", 1),
        (["sessions", "--where", "cost>lots"], "'lots' is not a number", 1),
        (["sessions", "--home", "a", "--home=b"], "--home can be given only once", 1),
        (["--home", "a", "status", "--home", "b"], "--home can be given only once", 1),
        (["show", "run-1", "--step", "99"], "no step 99", 1),
        (["events", "--json", "--csv"], "not both", 1),
        (["events", "--limit", "-1"], "--limit", 2),
        (["events", "--agent", "\udcff"], "UTF-8", 1),
        (["sesions"], "sesions", 2),
        (["show"], "SESSION", 2),
        (["show", "nope"], "no session 'nope'", 1),
        (["export", "run"], "Several sessions start with it", 1),
        (["sql", "SELECT * FROM calls"], "spans, turns, sessions", 1),
        (["status", "--home", __file__], "not a folder", 1),
    ],
)
def test_a_mistake_gets_one_line(home, arguments, cause, status):
    spool(home, turn(0, 1, session="run-1") + turn(0, 1, session="run-2"))
    assert cause in refusal(*arguments, status=status)


def test_recorded_text_stays_text(home):
    names = {"session": HOSTILE, "agent": HOSTILE, HOSTILE: HOSTILE}
    wait = event(3, "human_wait", input_id=HOSTILE, prompt=HOSTILE, **names)
    spool(home, [*turn(0, 4, goal="=cmd()", **names), *tool(1, 2, HOSTILE, **names), wait])
    commands = (
        ["sessions"],
        ["show", "last"],
        ["show", "last", "--transcript"],
        ["events"],
        ["stats"],
        ["waiting"],
    )
    for command in (*commands, ["sql", "SELECT agent_id FROM events"], ["events", "--csv"]):
        output = run(*command).stdout
        assert r"\x1b[31m[red]\x9b\u202e<b>" in output
        assert not set(output) & set("\x1b\x9b\u202e")
    assert next(csv.DictReader(io.StringIO(run("sessions", "--csv").stdout)))["goal"] == "'=cmd()"


def test_a_terminal_gets_colours_and_tables_that_fit(home):
    spool(home, turn(0, 3, goal="订单" * 100, session="f" * 36) + tool(1, 2, session="f" * 36))
    events = on_terminal("events")
    assert "\x1b[34magent_start" in events
    assert "\x1b[36mtool_use" in events
    row = on_terminal("sessions", columns=80).splitlines()[1].replace("\x1b[32m", "").replace("\x1b[0m", "")
    assert row.endswith("…")
    assert len(row) + row.count("订") + row.count("单") == 80


def test_tables_fit_80_columns_and_stats_loses_none_of_its_own(home):
    long = {"session": "f" * 36, "agent": "refund-specialist"}
    usage = {"input_tokens": 123_456, "output_tokens": 654_321, "cache_read_input_tokens": 222_222}
    question = {"input_id": "0" * 16, "prompt": "Refund? " * 9, "options": ["yes"] * 9, "reason": "approval"}
    events = [*turn(0, 900, "failed", goal="Refund " * 9, **long), event(5, "human_wait", **question, **long)]
    spool(
        home,
        events + model(1, 2, "claude-sonnet-4-5", usage, **long) + tool(3, 4, result={"error": "x"}, **long),
    )
    for command in "sessions", "waiting", "stats":
        screen = re.sub(r"\x1b\[\d+m", "", on_terminal(command, columns=80))
        assert max(map(len, screen.splitlines())) <= 80
    assert {"P99", "123.5k", "222.2k", "654.3k", "COST"} <= set(screen.split())


def test_a_closed_pipe_gets_silence(home):
    write_spool(home, 2000)
    run("status")
    for command in (
        ["events", "--limit", "0"],
        ["sessions"],
        ["export", "last"],
        ["sql", "SELECT * FROM events"],
    ):
        reader, writer = os.pipe()
        os.close(reader)
        done = subprocess.run([*COMMAND, *command], stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        assert (done.returncode, done.stderr) == (0, b"")


def test_tail_follows_from_before_the_folder_exists(home):
    with subprocess.Popen(
        [*COMMAND, "tail", "--json", "--type", "note"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as tail:
        try:
            assert b"Following" in tail.stderr.readline()
            for at in 5, 1:
                spool(home, [event(at, "other"), event(at, "note")])
                assert json.loads(tail.stdout.readline()) == event(at, "note")
        finally:
            tail.send_signal(signal.SIGINT)
        assert tail.communicate() == (b"", b"")


def test_long_indexing_shows_progress_on_stderr(home, monkeypatch, capsys):
    monkeypatch.setattr(reading, "_QUIET_SECONDS", 0)
    spool(home, turn(0, 1))
    with reading.reading(home):
        assert capsys.readouterr() == ("", "Indexing: 1 of 1 files\n")


def test_home_picks_the_folder_before_or_after_the_command(home, tmp_path):
    spool(tmp_path, turn(0, 1))
    assert len(rows("sessions", "--home", tmp_path)) == len(rows("--home", tmp_path, "sessions")) == 1


@pytest.mark.parametrize("arguments", [[], ["--help"], ["--help", "stats"]])
def test_help_groups_the_commands_by_task_and_cuts_no_description(arguments):
    text = run(*arguments, env={"COLUMNS": "50"}).stdout
    tasks = ["Record", "Investigate", "Reproduce and test", "Compare", "Run for a team", "Audit"]
    assert [line[:-1] for line in text.splitlines() if line[:1].isalpha() and line[-1] == ":"][1:] == tasks
    assert "stats Sum up calls: failures, latency, tokens, cost and scores." in " ".join(text.split())


def test_help_loads_only_what_it_needs():
    imported = run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imported.splitlines()}
    assert "typer" in packages
    assert not packages & {
        "sqlite3",
        "rich",
        "genai_prices",
        "starlette",
        "jinja2",
        "urllib3",
        "opentelemetry",
    }


def test_missing_packages_are_named():
    program = """import runpy, sys
sys.modules.update(typer=None, genai_prices=None)
runpy.run_module("agenteye", run_name="__main__")"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("not installed: pip install typer genai-prices\n")


def test_stats_by_a_custom_field_named_like_one_of_its_figures(home):
    spool(home, tool(1, 2, calls="many", day="Monday"))
    (row,) = rows("stats", "--by", "calls,field:day")
    has(row, calls=1, **{"field:calls": "many", "field:day": "Monday"})
    for name in row.keys() - {"field:calls", "field:day"}:
        assert dimension(name) == f"field:{name}"


def test_a_period_that_runs_backwards_is_refused(home):
    assert "ends before it starts" in refusal("sessions", "--since", "1h", "--until", "2h")


def test_show_gives_no_token_count_where_none_was_recorded(home):
    spool(home, model(1, 2, usage={}))
    assert "worked 1.0s · cost unknown (1 call had no usage)" in run("show", "s").stdout
