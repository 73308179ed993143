"""Commands, `agenteye.open()` and curl against a server."""

import json
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from typing import get_type_hints
from zoneinfo import ZoneInfo

import pytest

import agenteye
from agenteye._explorer import Explorer
from agenteye._sources import wire
from agenteye.read import Reader, UserError
from tests.commands import refusal, rows, run
from tests.kit import model, spool, tool, turn
from tests.server.rig import bearer, server

FOR_EVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    home = tmp_path_factory.mktemp("team")
    events = []
    for number in range(60):
        at, named = number * 10, {"session": f"s{number}"}
        events += turn(at, at + 9, goal=f"Refund № {number}", release="ab"[number % 2], **named)
        events += model(at + 1, at + 2, messages=[{"role": "user", "content": "Hi " * 300}], **named)
        events += tool(at + 3, at + 4, result={"error": "Timeout"} if number % 5 == 0 else {}, **named)
    spool(home, events)
    (home / "alerts.toml").write_text('[slow]\nif = "calls > 1"\nwindow = "9999d"\n')
    with server("--sql-timeout", 2, home=home) as running:
        yield running


@pytest.fixture
def keyed(team, monkeypatch):
    monkeypatch.setenv("AGENTEYE_READ_KEY", team.read_key)
    return team


@pytest.fixture
def remote(team):
    return agenteye.open(team.url, key=team.read_key)


@pytest.mark.parametrize(
    "command",
    [
        "sessions -n 3 --sort cost",
        "turns --json --where release=a",
        "show s5",
        "show s5 --transcript -n 2",
        "show s5 --json",
        "events -n 0",
        "events --csv --search Timeout",
        "stats --by release,day --tz local -n 1",
        "errors",
        "diagnose s5",
        "compare release a b",
        "waiting --where relaese=a",
        "sql select/**/1,1,x'ff'",
        "check",
        "alerts",
        "export s5 --mask",
        "export s5 --html --no-content",
        "show nobody",
        "show \udcff",
        f"stats -n {10**30}",
        "sessions --sort nothing",
        "sql selec",
    ],
)
def test_a_command_says_the_same_as_on_the_folder(keyed, command):
    here = run(*command.split(), "--home", keyed.home, env={"TZ": "Asia/Kolkata"}, status=None)
    there = run(*command.split(), "--server", keyed.url, env={"TZ": "Asia/Kolkata"}, status=None)
    assert here.stdout or here.stderr
    assert (there.returncode, there.stderr, there.stdout) == (here.returncode, here.stderr, here.stdout)


@pytest.mark.parametrize(
    "ask",
    [
        lambda reader: reader.sessions(since=date(2020, 1, 1), until=datetime.now(UTC) + timedelta(9999)),
        lambda reader: reader.turns(since=timedelta(days=9999), where={"release": {"a"}}, limit=10**30),
        lambda reader: list(reader.with_events(reader.iter_spans(session=(f"s{n}" for n in range(9))))),
        lambda reader: reader.events(),
        lambda reader: reader.stats(["hour", "release"], tz=ZoneInfo("Asia/Kathmandu")),
        lambda reader: [reader.session("last"), reader.step("s0", 1), reader.context("s0")],
        lambda reader: reader.transcript("s0") + reader.tree("s0") + reader.errors(),
        lambda reader: reader.changes("release", "a", "b") + reader.compare("release", "a", "b"),
        lambda reader: [row.n for row in reader.sql("SELECT count(*) + ? AS n FROM spans", [0.5])],
        lambda reader: reader.sql("SELECT key FROM turns, json_each(fields) WHERE turns.id = :id", {"id": 1}),
        lambda reader: reader.sql("PRAGMA table_info(spans)"),
    ],
)
def test_python_gets_the_same_rows(team, remote, ask):
    with agenteye.open(team.home) as local:
        expected = ask(local)
    assert expected
    assert repr(ask(remote)) == repr(expected)


@pytest.mark.parametrize("given", [{"sinse": "1d"}, {"limit": -1}, {"since": "soon"}, {"since": 5}])
def test_python_gets_the_same_errors(team, remote, given):
    with agenteye.open(team.home) as local, pytest.raises(wire.MISTAKES) as here:
        local.iter_spans(**given)
    with pytest.raises(here.type) as there:
        remote.iter_spans(**given)
    assert str(there.value) == str(here.value)


def test_a_remote_diagnosis_tells_its_progress(team):
    told = []
    with Explorer(team.url, key=team.read_key) as reader:
        diagnosis = reader.findings.diagnosis(progress=lambda *counts: told.append(counts), where="release=a")
    assert told == [(diagnosis.sessions, diagnosis.sessions)] == [(30, 30)]


def test_rows_that_come_slowly_are_sent_before_the_rest_is_known(monkeypatch):
    monkeypatch.setattr(wire, "_LINE_SECONDS", -1)
    found = iter(range(5))
    lines = wire.answer_lines(found)
    first = next(lines)
    assert next(found) == 2
    assert json.loads(first + b"".join(lines)) == {"result": [0, 1, 3, 4]}


def test_every_query_can_cross_the_wire():
    from agenteye._server.answering import QUERIES

    for method in QUERIES.values():
        wire.restorer(get_type_hints(method)["return"])
    answered_here = {"close", "refresh", "home", "with_events"}
    assert {name.removeprefix("iter_") for name in vars(Reader) if name[0] != "_"} - set(
        QUERIES
    ) == answered_here


def test_curl_gets_one_json_document(team):
    def post(name, body=b"", key=team.read_key):
        reply = team.request("POST", f"/api/v1/{name}", body, bearer(key))
        return reply.status, reply.json()

    assert post("turns") == (200, {"result": rows("turns", "-n", "0", "--home", team.home)})
    assert post("session", '{"session_id": "s1"}')[1]["result"]["goal"] == "Refund № 1"
    assert post("turns", '{"search": "nowhere"}') == (200, {"result": []})
    refused = post("turns", key="x"), post("turns", key=team.write_key), post("turns", "[]"), post("close")
    assert [status for status, _ in refused] == [401, 403, 400, 400]
    assert team.get("/api/v1/turns?since=1d").status == 405


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM meta",
        "SELECT count(*) FROM sqlite_master",
        "WITH events AS (SELECT * FROM session_rows) SELECT * FROM events",
        "SELECT agenteye_line(1)",
        "SELECT * FROM pragma_table_list",
        "PRAGMA table_info(meta)",
        "DELETE FROM events",
        "ATTACH ':memory:' AS other",
    ],
)
def test_sql_sees_only_the_views(remote, query):
    with pytest.raises(UserError, match=r"The views are|read-only|no such function"):
        remote.sql(query)


def test_sql_is_bounded_and_holds_up_no_sender(team, remote):
    with pytest.raises(UserError, match="not enough memory"):
        remote.sql(FOR_EVER.format("randomblob(1000000)") + " ORDER BY 1")
    with pytest.raises(UserError, match="too big"):
        remote.sql("SELECT zeroblob(100000000) AS nothing_escaped")
    endless = remote.iter_sql(FOR_EVER.format("i"))
    assert next(endless).i == 1
    assert team.post("/events", b"").status == 200
    with pytest.raises(UserError, match="stops SQL after 2 s"):
        sum(1 for _ in endless)
    assert remote.sql("SELECT 1 AS one") == [{"one": 1}]


def test_a_failure_on_the_way_spoils_the_document(team, remote):
    query = FOR_EVER.format("iif(i < 50000, i, json('{'))")
    with pytest.raises(UserError, match="SQL error: malformed JSON"):
        remote.sql(query)
    reply = team.request("POST", "/api/v1/sql", json.dumps({"query": query}), bearer(team.read_key))
    with pytest.raises(json.JSONDecodeError):
        reply.json()


@contextmanager
def answering(reply):
    """A server that says this once, and hangs up."""

    def answer():
        with listener.accept()[0] as connection:
            request = b""
            while not request.endswith(b"}"):
                request += connection.recv(65536)
            requests.append(request)
            connection.sendall(reply)

    requests = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", requests


@pytest.mark.parametrize(
    "body", [b"", b'{"result":[\n', b'{"result":[\n{"n":1},\n', b'{"result":[\n{"n":1},{"n']
)
def test_an_answer_that_is_cut_off_is_an_error(body):
    with answering(b"HTTP/1.0 200 OK\r\n\r\n" + body) as (url, _), pytest.raises(UserError, match="cut off"):
        agenteye.open(url).sql("SELECT 1")


def test_a_key_goes_only_to_its_server(keyed, monkeypatch):
    monkeypatch.setenv("AGENTEYE_SERVER", keyed.url + "/")
    assert len(agenteye.open().sessions()) == 60
    redirect = f"HTTP/1.0 307 Moved\r\nLocation: {keyed.url}/api/v1/sessions\r\n\r\n"
    with answering(redirect.encode()) as (url, requests):
        assert "answered 307" in refusal("sessions", "--server", url)
    assert b"Bearer" not in requests[0]
    with pytest.raises(UserError, match="in the clear"):
        agenteye.open("http://eye.invalid", key="k")
    assert "secret" not in refusal("sessions", "--server", "https://me:secret@eye.invalid")


def test_what_changes_a_folder_wants_it_named(keyed, monkeypatch, home):
    monkeypatch.setenv("AGENTEYE_SERVER", keyed.url)
    spool(home, turn(0, 1, session="s1"))
    for command in "erase --session s1 -y", "prune --session s1 -y", "import -", "keys add a --scope read":
        assert "$AGENTEYE_SERVER is set" in refusal(*command.split())
    assert len(rows("sessions", "--home", home)) == len(rows("--home", home, "sessions")) == 1
    run("erase", "--session", "s1", "-y", "--home", home)
    assert rows("status")[0]["sessions"] == 60


def test_a_judge_reads_there_and_sends_its_scores_there(keyed, remote, tmp_path):
    (tmp_path / "judges.py").write_text("def short(turn):\n    return len(turn.transcript) < 99, 'Fine.'")
    keys = {"AGENTEYE_KEY": keyed.write_key, "AGENTEYE_URL": f"{keyed.url}/events"}
    command = "judge", "judges:short", "--session", "s8,s9", "--server", keyed.url
    assert "2 turns scored" in run(*command, env=keys, cwd=tmp_path).stdout
    assert {(row.session_id, row.comment) for row in remote.scores("short")} == {
        ("s8", "Fine."),
        ("s9", "Fine."),
    }


def test_a_score_needs_a_write_key(keyed, remote, home):
    command = "score", "good", "1", "--session", "s7", "--server", keyed.url
    assert "$AGENTEYE_WRITE_KEY" in refusal(*command, env={"AGENTEYE_KEY": keyed.write_key})
    assert "read key" in refusal(*command, env={"AGENTEYE_WRITE_KEY": keyed.read_key})
    run(*command, env={"AGENTEYE_WRITE_KEY": keyed.write_key})
    assert remote.session("s7").scores == {"good": 1}
    assert not (home / "events").exists()
