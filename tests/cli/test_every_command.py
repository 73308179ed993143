"""Each command, in one ordinary use. CI also runs this on Windows, the oldest SQLite and the newest Python.

So nothing here may lean on Unix. Names and paths hold letters that no Windows code page has all of.
"""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import anyio
import mcp
import pytest
import urllib3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

import agenteye
from agenteye._cli.app import _COMMANDS
from tests.backends import Sink, wait_for
from tests.commands import COMMAND, command, python, refusal, rows, run
from tests.dashboard.running import Dashboard
from tests.instrument.provider import Provider
from tests.kit import event, jsonl, model, spool, tool, turn

GOAL = "Zürich → 東京"
PRINTS = {
    "sessions --tz Asia/Tokyo": GOAL,
    "turns --tz local --since 1960-01-01 --search 東京": GOAL,
    "show old": "└",
    "events": GOAL,
    "stats --by day --tz local": "$0.0070",
    "errors": "Timeout",
    "diagnose": "3 sessions",
    "compare release v1 v2": "failure_rate",
    "waiting": "Refund?",
    "oversight": "Refund?",
    "check --session old": "0 faults",
    "status": "Zoë's 家",
    "export old": "agent_start",
}

PRESS_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1])) and kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


@pytest.fixture(autouse=True)
def folder(home, tmp_path, monkeypatch):
    folder = home.with_name("Zoë's 家")
    monkeypatch.setenv("AGENTEYE_HOME", str(folder))
    monkeypatch.chdir(tmp_path)
    events = []
    for at, name, release in (0, "old", "v1"), (20, "new", "v2"):
        labels = {"session": name, "release": release}
        events += turn(at, at + 9, goal=GOAL if name == "old" else "Hello", **labels)
        events += model(at + 1, at + 2, **labels) + tool(
            at + 3, at + 4, result={"error": "Timeout"}, **labels
        )
    spool(folder, [*events, event(40, "human_wait", session="asks", input_id="1", prompt="Refund?")])
    return folder


@contextmanager
def started(*arguments):
    """On Windows it gets a console of its own, for Ctrl-C to be pressed in."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    with subprocess.Popen([*COMMAND, *arguments], encoding="utf-8", creationflags=flags, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def press_ctrl_c(process):
    """Return the exit status."""
    if sys.platform == "win32":
        subprocess.run([sys.executable, "-c", PRESS_CTRL_C, str(process.pid)], check=True)
    else:
        process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    return process.returncode


def statuses():
    with agenteye.open() as store:
        return {row.session_id: row.status for row in store.sessions()}


def test_none_is_left_out():
    """Give a new command a line in PRINTS, or a test named after it: test_NAME, or test_NAME_and_OTHER."""
    tested = {line.split()[0] for line in PRINTS}
    for name in globals():
        tested.update(name.removeprefix("test_").split("_and_") if name.startswith("test_") else ())
    assert _COMMANDS.keys() - tested == set()


@pytest.mark.parametrize("line", PRINTS)
def test_what_it_prints(line):
    assert PRINTS[line] in command(*line.split())


def test_sql():
    query = "SELECT goal FROM sessions WHERE session_id = 'old'"
    printed = subprocess.run([*COMMAND, "sql", query, "--csv"], capture_output=True, check=True).stdout
    assert printed.decode().splitlines() == ["goal", GOAL]


def test_a_reader_that_leaves_is_no_error(folder):
    spool(folder, [each for at in range(2000) for each in tool(at, at + 0.5, call=str(at))])
    with started("events", "--json", "--limit", "0") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_run():
    program = """if True:
        import sys, httpx2
        body = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}]}
        httpx2.post(sys.argv[1] + "/chat/completions", json=body, headers={"x-stainless-lang": "python"})
        try:
            print(flush=True)
            while True:
                __import__("time").sleep(0.05)
        except KeyboardInterrupt:
            sys.exit(7)"""
    with Provider() as provider, started("run", sys.executable, "-c", program, provider.url) as process:
        process.stdout.readline()
        assert press_ctrl_c(process) == 7
    assert len(statuses()) == 4


def test_a_killed_program_is_seen_at_once():
    program = """if True:
        import agenteye, time
        agenteye.configure(flush_interval=600)
        with agenteye.session("killed"), agenteye.agent("worker"):
            print(flush=True)
            time.sleep(600)"""
    with started("run", sys.executable, "-c", program) as process:
        process.stdout.readline()
        process.kill()
        process.stdout.read()  # It ends when the program has, too.
    assert wait_for(lambda: statuses().get("killed"), "the session") == "unfinished"


def test_tail(folder):
    with started("tail", "--limit", "1") as process:
        assert any("Refund?" in line for line in process.stdout)
        spool(folder, turn(50, 51, goal=GOAL))
        assert any(GOAL in line for line in process.stdout)
        press_ctrl_c(process)


def test_score_and_judge():
    Path("judges.py").write_text("def short(turn):\n    return len(turn.input) < 6")
    run("score", "good", "true", "--session", "old")
    run("judge", "judges.py:short", "--jobs", "2")
    scores = {row["session_id"]: row["scores"] for row in rows("sessions")}
    assert scores == {"old": {"good": 1, "short": 0}, "new": {"short": 1}, "asks": {}}


def test_replay():
    Path("app.py").write_text("""if True:
        import agenteye
        @agenteye.tool(capture=True)
        def weather(city):
            return "sunny"
        def answer(session_id, city):
            with agenteye.session(session_id), agenteye.agent("desk", goal=city) as turn:
                turn.output = weather(city)
                return turn.output""")
    python("-c", "import app; app.answer('a:1', '東京'); app.answer('b', 'Oslo')")
    run("export", "a:1", "--output", "東京.jsonl")
    assert "2 passed" in command("replay", "東京.jsonl", "b", "app:answer", "--jobs", "2")


def test_export_and_import():
    run("export", "old", "--html", "--output", "page.html")
    assert GOAL in Path("page.html").read_text(encoding="utf-8")
    run("import", "-", stdin=jsonl(turn(0, 1, session="東京")).decode())
    assert statuses()["東京"] == "success"


def test_collect(folder):
    with Sink() as sink, started("collect", "--otlp", sink.traces_url) as process:
        sink.wait_for_spans(6)
        assert "Another collector" in refusal("collect", "--local")
        assert press_ctrl_c(process) == 0
    assert list(folder.glob("events/*.jsonl")) == []


def test_alerts(folder):
    (folder / "alerts.toml").write_text('[slow]\nif = "wait_age > 30m"\nwebhook = "http://127.0.0.1:1"')
    assert "slow" in command("alerts", status=1)


def test_prune():
    run("prune", "--session", "old", "--yes")
    assert statuses().keys() == {"new", "asks"}


def test_erase(folder):
    with agenteye.open() as held_open:
        assert held_open.session("old").goal == GOAL
        run("erase", "--session", "old", "--yes")
    assert statuses().keys() == {"new", "asks"}
    assert not any(GOAL.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_seal_and_verify():
    key = Ed25519PrivateKey.generate()
    Path("key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    Path("public").write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    run("seal", "seals", "--key", "key")
    assert "13 events" in command("verify", "seals", "--public-key", "public")


def test_ui():
    with started("ui", "--port", "0", "--no-browser") as process:
        dashboard = Dashboard(process)
        dashboard.wait_until_indexed()
        for page in "/sessions", "/turns", "/sessions/old":
            assert GOAL in dashboard.get(page).text
        for page in "/stats", "/events", "/errors", "/findings", "/compare":
            assert dashboard.get(page).status == 200
        press_ctrl_c(process)


def test_demo():
    with started("demo", "--port", "0", "--no-browser") as process:
        dashboard = Dashboard(process)
        dashboard.wait_until_indexed()
        assert "unfinished" in dashboard.get("/sessions/nightly-export").text
        press_ctrl_c(process)
    assert not dashboard.base_dir.exists()


def test_serve_and_keys():
    with started("serve", "--port", "0") as process:
        url = process.stdout.readline().rpartition(" on ")[2].strip()
        write, read = (
            re.search(r"aek_\w+", command("keys", "add", scope, "--scope", scope))[0]
            for scope in ("write", "read")
        )

        def post():
            body, headers = jsonl(turn(0, 1, goal=GOAL)), {"Authorization": f"Bearer {write}"}
            return urllib3.request("POST", f"{url}/events", body=body, headers=headers).status

        assert post() == 200
        remote = rows(
            "turns", "--session", "s", "--tz", "local", "--server", url, env={"AGENTEYE_READ_KEY": read}
        )
        assert [row["input"] for row in remote] == [GOAL]
        run("keys", "revoke", "write")
        assert post() == 401
        assert press_ctrl_c(process) == 0


def test_mcp(folder):

    server = mcp.StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp", "--home", str(folder)])

    async def ask():
        async with mcp.Client(server) as client:
            return await client.call_tool("sessions", {"search": "東京"})

    assert GOAL in anyio.run(ask).content[0].text


def test_skill():
    run("skill", "install", "skills")
    assert "agenteye" in Path("skills/agenteye/SKILL.md").read_text(encoding="utf-8")
