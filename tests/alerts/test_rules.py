"""What rules can test, and how `agenteye alerts` tells of them."""

import pytest

from tests.commands import rows, run
from tests.kit import HOUR, MINUTE, NOW, event, model, spool, tool, turn


@pytest.fixture
def activity(home, exact_now):
    """In the last quarter of an hour: four turns in prod, of which one fails and loops, and one in dev."""
    events = tool(NOW - 5 * HOUR, NOW - 5 * HOUR + 1, "search", result={"error": "timeout"}, session="old")
    events += model(NOW - 5 * HOUR, NOW - 5 * HOUR + 1, session="old", environment="prod")
    events.append(event(NOW - 2 * HOUR, "human_wait", input_id="q", prompt="Refund?", session="asking"))
    for number, environment in enumerate(["prod"] * 4 + ["dev"]):
        at, who = NOW - (10 - number) * MINUTE, {"session": f"s{number}", "environment": environment}
        events += turn(at, at + 20, "success" if number else "failed", tenant=f"t{number % 2}", **who)
        events += model(at + 1, at + 3, usage={"input_tokens": 10**6, "output_tokens": 0}, **who)
        events.append(event(at + 30, "score", name="helpful", value=number / 4, **who))
        events.append(event(at + 31, "score", name="tone", value="polite" if number else "curt", **who))
    who = {"session": "s0", "environment": "prod", "input": {"q": 1}}
    for call, name in enumerate(["search", "pay", "pay", "pay"]):
        at = NOW - 10 * MINUTE + 4 + 2 * call
        events += tool(at, at + 1, name, f"c{call}", {"error": "timeout"}, **who)
    spool(home, events)


def states(home, text, status=None):
    home.mkdir(exist_ok=True)
    (home / "alerts.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return {row["rule"]: row for row in rows("alerts", status=status)}


FIGURES = [
    ("cost_usd > 9", 'environment = "prod"', 10, "firing"),
    ("cost_usd > $20", 'window = "1d"', 12.5035, "ok"),
    ("cost > 5", 'where = {tenant = "t1"}', 5, "ok"),
    ("tokens >= 5000k", "", 5 * 10**6, "firing"),
    ("failure_rate > 20%", 'environment = ["prod"]', 0.25, "firing"),
    ("failure_rate > 0.1", "min_sessions = 10", 0.2, "ok"),
    ("failure_rate > 0", 'environment = "staging"', None, "ok"),
    ("call_failure_rate > 50%", "", 4 / 9, "ok"),
    ("latency > 15s", "", 20_000, "firing"),
    ("p95_ms > 3s", "", 2000, "ok"),
    ("sessions < 1", 'environment = "staging"', 0, "firing"),
    ("sessions < 1", 'session = "asking"', 0, "firing"),
    ("sessions > 0", 'status = "waiting"', 1, "firing"),
    ("helpful < 0.6", "", 0.5, "firing"),
    ("tone:curt > 25%", "", 0.2, "ok"),
    ("errors > 3", "", 4, "firing"),
    ("new_errors > 0", "", 1, "firing"),
    ("loop > 0", "", 1, "firing"),
    ("findings > 0", 'window = "5m"', 0, "ok"),
    ("wait_age > 30m", 'environment = "prod"', 0, "ok"),
    ("wait_age > 30m", 'window = "1m"', pytest.approx(2 * HOUR * 1000, rel=0.4), "firing"),
]


def test_every_kind_of_figure(home, activity):
    text = "".join(f'[r{number}]\nif = "{rule[0]}"\n{rule[1]}\n' for number, rule in enumerate(FIGURES))
    found = states(home, text, status=1).values()
    got = [(row["condition"], row["value"] and round(row["value"], 6), row["state"]) for row in found]
    assert got == [
        (rule, pytest.approx(value) if isinstance(value, float) else value, state)
        for rule, _, value, state in FIGURES
    ]


MISTAKES = {
    'if = "cost_usdd > 1"': "'cost_usdd' is neither a figure nor a score",
    'if = "cost_usd > 5m"': "cannot be compared with a length of time",
    'if = "cost_usd"': "is not a condition",
    'window = "1h"': "has no condition",
    'if = "calls > 1"\nwindow = 15': "window must be text",
    'if = "calls > 1"\nwindow = "soon"': "not a length of time",
    'if = "calls > 1"\nenviroment = "prod"': "'enviroment' is not a key",
    'if = "calls > 1"\nstatus = "bad"': "is not a status",
    "if = calls > 1": "at line 24",
    'if = "wait_age > 30"': "give the time a unit",
    'if = "failure_rate > 5"': "write 5%",
}


def test_each_wrong_rule_is_named_and_the_others_are_judged(home):
    text = "".join(f"[r{number}]\n{rule}\n" for number, rule in enumerate(MISTAKES))
    found = states(
        home, f'dashboard = "https://eye.example.com"\n\n{text}[good]\nif = "calls > 0"\n', status=2
    )
    for number, cause in enumerate(MISTAKES.values()):
        assert found[f"r{number}"]["state"] == "wrong"
        assert cause in found[f"r{number}"]["summary"]
    assert (found["good"]["state"], found["good"]["link"]) == ("ok", "https://eye.example.com/stats?since=1h")


def test_filters_that_nothing_passes_are_pointed_out(home, activity):
    states(
        home, "".join(f'[{name}]\nif = "cost > 99"\nenvironment = "{name}"\n' for name in ("prod", "Prod"))
    )
    assert run("alerts").stderr == "Prod: no session in the store passes its filters.\n"


def test_files_as_editors_save_them(home):
    text = '\r\n[quiet]\r\nif = "sessions < 1"\r\n'
    assert states(home, text.encode("utf-8-sig"), status=1)["quiet"]["state"] == "firing"
    assert "Save it as UTF-8" in states(home, text.encode("utf-16"), status=2)["alerts.toml"]["summary"]


def test_no_rules(home):
    assert "There are no rules in" in run("alerts").stderr


def test_replays_and_judges_set_off_no_alert(home):
    for environment in "replay", "judge":
        who = {"session": environment, "environment": environment}
        failure = tool(NOW - 50, NOW - 49, result={"error": "timeout"}, **who)
        spool(home, [*turn(NOW - 60, NOW - 40, "failed", **who), *failure, *model(NOW - 48, NOW - 47, **who)])
        spool(home, [event(NOW - 30, "score", name="ok", value=0, **who)])
    conditions = "errors > 0", "new_errors > 0", "failure_rate > 0", "cost > 0", "sessions > 0", "ok < 1"
    rules = "".join(f'[rule{number}]\nif = "{text}"\n' for number, text in enumerate(conditions))
    found = states(home, rules + '[asked]\nif = "cost > 0"\nenvironment = "judge"')
    assert [row["state"] for row in found.values()] == ["ok"] * len(conditions) + ["firing"]
