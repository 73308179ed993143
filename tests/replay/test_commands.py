"""`agenteye export --to` and `agenteye replay`."""

import re
from subprocess import PIPE

import pytest

import agenteye
from tests.commands import ROOT, command, refusal, rows, run, start
from tests.instrument.provider import Say
from tests.replay.shop import REPLIES, Shop
from tests.server.rig import server

# It speaks HTTP itself, since importing a client takes longer than all the rest.
APP = """
import asyncio, json, os, ssl
import agenteye, httpx

client, histories = httpx.Client(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)), {}

@agenteye.tool
def find_order(order):
    raise SystemExit("A tool ran.")

@agenteye.tool
def refund(order):
    raise SystemExit("A tool ran.")

def answer(session_id, text):
    history = histories.setdefault(session_id, [{"role": "system", "content": os.environ["PROMPT"]}])
    history.append({"role": "user", "content": text})
    while True:
        request = {"model": os.environ.get("MODEL", "gpt-5"), "messages": history}
        reply = client.post(os.environ["URL"] + "/chat/completions", json=request).json()
        history.append(message := reply["choices"][0]["message"])
        if "tool_calls" not in message:
            return message["content"]
        for call in message["tool_calls"]:
            result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            history.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})

async def streaming(session_id, text):
    await asyncio.sleep(0)
    yield answer(session_id, text)

def broken(session_id, text):
    return 1 / 0 if "7" in text else os._exit(3)

def declined(turn):
    return "cannot" in turn.output

def no_refund(order):
    return {"refunded": 0}
"""


@pytest.fixture
def replay(provider, tmp_path, monkeypatch):
    """Record two sessions, save them in `cases`, and give a function that runs the command."""
    provider.will(*REPLIES)
    with agenteye.instrument():
        with agenteye.session("chat-1", release="v1"):
            Shop(provider.url).converse()
            agenteye.score("thumbs", False)
        with agenteye.session("chat-2", release="v1"):
            Shop(provider.url).answer("My password=hunter2hunter2 fails.")
    agenteye.flush()
    provider.requests.clear()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text(APP)
    command("export", "--to", "cases")

    def replay(*arguments, status=0, **env):
        done = run(
            "replay", *arguments, status=status, env={"URL": provider.url, "PROMPT": Shop.prompt} | env
        )
        return re.sub(r"\b[0-9a-f]{12}\b", "ID", done.stdout + done.stderr)

    return replay


def test_masked_cases_replay_offline_and_say_where_they_differ(replay, provider, tmp_path):
    assert "hunter2" not in (tmp_path / "cases/chat-2.jsonl").read_text()
    assert replay("cases", "app:streaming", "--jobs", 1).splitlines() == [
        "passed    cases/chat-1.jsonl  ID",
        "passed    cases/chat-2.jsonl  ID",
        "2 passed",
    ]
    assert replay("chat-1", "app:answer", status=1, PROMPT="Be brief.\nBe kind.").splitlines() == [
        "diverged  chat-1  ID",
        "    In model call 1 (turn 1), the system prompt changes at line 2.",
        "      recorded: Never refund gift cards.",
        "      now:      Be kind.",
        "    If the change is meant, try it with --live-from 1."
        " If this text varies by itself, pass a pattern for it as --ignore.",
        "1 diverged",
    ]
    assert "2 passed" in replay(
        "cases", "app:answer", "--ignore", "Never.*|Be kind.", PROMPT="Be brief.\nBe kind."
    )
    assert "at `refunded`" in replay("chat-1", "app:answer", "--tool", "refund=app:no_refund", status=1)
    assert provider.requests == []
    assert "Wrote 2 cases to again." in command("export", "--to", "again")  # Without the replays.


def test_each_case_fails_alone(replay, tmp_path):
    (tmp_path / "cases/empty.jsonl").touch()
    printed = replay("cases", "app:broken", status=1)
    assert "ZeroDivisionError: division by zero (app.py, line" in printed
    assert "Its process exited with 3." in printed
    assert "refused   cases/empty.jsonl\n    holds no events." in printed


def test_live_runs_say_what_they_spent_and_are_judged(replay, provider):
    provider.will("I cannot.", "I cannot.")
    options = "--live-from", -1, "--repeat", 2, "--field", "release=fix", "--judge", "app:declined"
    printed = replay("cases/chat-1.jsonl", "app:answer", *options, PROMPT="Refund nothing.")
    assert "passed    cases/chat-1.jsonl  ID  tools: none\n" in printed
    assert "2 passed\n2 live model calls, cost $0.0002\ndeclined: 4 turns scored" in printed
    assert len(provider.requests) == 2
    replays = rows("sessions", "--where", "replay_of=chat-1", "--where", "release=fix")
    assert [row["scores"] for row in replays] == [{"declined": 0.5}] * 2


@pytest.mark.parametrize(("model", "reason"), [("gpt-5", "--max-cost is reached"), ("own", "is unknown")])
def test_max_cost_stops_within_a_case(replay, provider, model, reason):
    provider.will(*[Say("", {"find_order": {"order": 7}})] * 5)
    options = "--live-from", 1, "--max-cost", 0.00001, "--jobs", 1
    printed = replay("cases", "app:answer", *options, status=1, MODEL=model)
    assert "1 stopped, 1 not run\n1 live model call" in printed
    assert reason in printed
    assert len(provider.requests) == 1


def test_a_servers_sessions_are_exported_and_replayed(replay, home, tmp_path):
    with server() as team:
        keys = {"AGENTEYE_SERVER": team.url, "AGENTEYE_READ_KEY": team.read_key}
        keys["AGENTEYE_HOME"] = str(tmp_path / "laptop")
        command("export", "--where", "thumbs=false", "--to", "remote", env=keys)
        assert [path.read_bytes() for path in (tmp_path / "remote").iterdir()] == [
            (tmp_path / "cases/chat-1.jsonl").read_bytes()
        ]
        printed = replay("chat-1", "app:answer", **keys)
        assert "1 passed" in printed
        assert f"The replays are recorded in {tmp_path / 'laptop'}." in printed
        assert "2 passed" in replay(
            "chat-1", "chat-2", "app:answer", AGENTEYE_WRITE_KEY=team.write_key, **keys
        )
        replays = rows("sessions", "--environment", "replay", env=keys)
    assert sorted(row["fields"]["replay_of"] for row in replays) == ["chat-1", "chat-2"]


def test_a_replay_that_diverges_sets_off_no_alert(replay, home):
    replay("chat-1", "app:answer", status=1, PROMPT="Other.")
    (home / "alerts.toml").write_text(
        '[any]\nif = "errors > 0"\n[named]\nif = "errors > 0"\nenvironment = "replay"'
    )
    assert [row["state"] for row in rows("alerts", status=None)] == ["ok", "firing"]


def test_importing_the_app_runs_no_tool(replay, tmp_path):
    (tmp_path / "script.py").write_text("from app import *\nrefund(7)")
    assert "refund was not run, since it was called while the app was imported" in replay(
        "cases", "script:answer", status=1
    )


def test_what_the_app_leaves_for_the_end_of_the_process_runs_no_tool(replay, tmp_path):
    (tmp_path / "script.py").write_text(
        "import atexit, threading\nfrom app import *\natexit.register(refund, 7)\n"
        "threading.Thread(target=lambda: [threading.main_thread().join(), refund(7)]).start()"
    )
    printed = replay("cases/chat-1.jsonl", "script:answer")
    assert "called as the process exited" in printed
    assert "called by work that began while the app was imported" in printed


def test_a_run_whose_output_is_closed_ends_quietly_and_does_not_pass(replay, provider):
    env = {"URL": provider.url, "PROMPT": Shop.prompt}
    with start("replay", "cases", "app:answer", stderr=PIPE, env=env, new_python=True) as process:
        process.stdout.close()
        assert "Traceback" not in str(process.stderr.read())
        assert process.wait() == 1


def test_any_id_gives_a_safe_file_of_its_own(tmp_path):
    ids = ["../up", "a/b", "a-b", "A-b", "nul", ".", "日本", "x" * 300, "x" * 301, "-rf", "sk-" + "aB3" * 16]
    for id_ in *ids, "happy":
        with agenteye.agent("support", session_id=id_):
            agenteye.score("thumbs", id_ == "happy")
    agenteye.flush()
    done = run("export", "--where", "thumbs=false", "--to", tmp_path / "new/cases")
    assert "users' words, and `agenteye erase` cannot reach it" in done.stderr
    names = [path.name for path in (tmp_path / "new/cases").iterdir()]
    assert len(names) == len(ids)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{0,99}\.jsonl", name) and "ab3" not in name for name in names)
    command("export", "happy", "--to", tmp_path)
    assert (tmp_path / "happy.jsonl").read_text() == command("export", "happy", "--mask")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export"], "Name a session"),
        (["export", "a", "--failed", "--to", "x"], "either a session or filters"),
        (["export", "a", "--no-content", "--to", "x"], "takes no --html"),
        (["replay", "gone.jsonl", "app:f"], "There is no file gone.jsonl"),
        (["replay", ROOT / "docs", "app:f"], "holds no .jsonl file"),
        (["replay", "a", "app:f", "--field", "fix"], "--field takes a name, = and a value"),
        (["replay", "a", "app:f", "--ignore", "("], "no regular expression"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    assert message in refusal(*arguments)
