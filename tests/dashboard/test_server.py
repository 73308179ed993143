"""The commands, and who is let in."""

import json
import signal
import socket
from urllib.parse import quote

import pytest

from agenteye._dashboard.address import FILTERS
from tests.backends import free_port, wait_for
from tests.commands import run
from tests.dashboard.awkward import Script
from tests.dashboard.running import dashboard

PATHS = ["/", "/events", "/sessions", "/sessions/run-1041", "/stats", "/pulse", "/static/main.js", "/nowhere"]


@pytest.mark.parametrize("path", PATHS)
def test_nothing_is_served_without_the_token(demo, path):
    name = demo.cookie.split("=")[0]
    assert demo.request(path).status == 401
    assert demo.request(f"{path}?token=wrong%C3%A9").status == 401
    assert demo.request(f"{path}?token=").status == 401
    assert demo.request(path, Cookie=f"{name}=wrong\xe9").status == 401


def test_the_token_moves_from_the_link_to_a_cookie(demo):
    token = demo.link.split("token=")[1]
    response = demo.request(f"/sessions/a%2Fb?environment=prod,staging&token={token}")
    assert response.headers["Location"] == "/sessions/a%2Fb?environment=prod,staging"
    assert "HttpOnly" in response.headers["Set-Cookie"]
    assert token not in response.headers["Set-Cookie"]
    assert demo.request(f"/%2Fhost.invalid?token={token}").headers["Location"] == "/%2Fhost.invalid"
    assert demo.request(f"//host.invalid/?token={token}").headers["Location"] == "/host.invalid/"


def test_each_dashboard_has_its_own_token_and_cookie(demo, awkward):
    (name, key), (other_name, other_key) = demo.cookie.split("="), awkward.cookie.split("=")
    assert name != other_name
    assert key != other_key


@pytest.mark.parametrize("host", ["host.invalid", "127.0.0.1.host.invalid", "localhost@host.invalid", ""])
def test_a_foreign_host_is_refused_even_with_the_token(demo, host):
    assert demo.request("/sessions", Host=host, Cookie=demo.cookie).status == 400
    assert demo.request(demo.link.removeprefix(demo.url), Host=host).status == 400


def test_localhost_is_no_foreign_host(demo):
    assert demo.request("/sessions", Host=f"localhost:{demo.port}", Cookie=demo.cookie).status == 200


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_it_is_read_only(demo, method):
    assert demo.request("/sessions", method, Cookie=demo.cookie).status == 405


def test_pages_have_a_strict_policy_and_are_not_cached(demo):
    headers = demo.get("/sessions").headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/sessions/absent", 404, "There is no session"),
        ("/events?event=999999", 404, "There is no event"),
        ("/sessions/run-1041?step=999999", 404, "There is no step"),
        ("/sessions/run-1041?step=2000", 404, "There is no step"),
        ("/nowhere", 404, "There is no page"),
        ("/events?since=teatime", 400, "is not a time"),
        ("/events?before=1e9", 400, "must be a whole number"),
        ("/events?where=tenant", 400, "is not a condition"),
        ("/sessions?status=fine", 400, "is not a status"),
        ("/sessions?sort=height", 400, "Cannot sort by"),
        ("/sessions?page=" + "9" * 30, 400, "must be a whole number"),
        ("/stats?by=height", 400, "Cannot group by"),
    ],
)
def test_a_bad_address_is_explained(demo, path, status, message):
    response = demo.get(path)
    assert response.status == status
    assert message in response.text


@pytest.mark.parametrize(
    "page", ["events", "sessions", "stats", "calls", "errors", "waiting", "sessions/swarm"]
)
def test_no_parameter_breaks_a_page(awkward, page):
    names = [*FILTERS, "page", "before", "by", "value", "sort", "chunk", "bars", "raw", "part", "id"]
    for name in names:
        for value in "0", "%00", "%ff", "calls", "time", "0001-01-01", "9999-12-31T23:59-23:00", "99999999w":
            assert awkward.get(f"/{page}?{name}={value}&session=swarm").status < 500, (name, value)


def test_port_and_token_can_be_chosen():
    port, token = free_port(), "a b&c;é"
    with dashboard("ui", "--port", port, AGENTEYE_UI_TOKEN=token) as server:
        assert server.port == port
        assert server.request(f"/?token={quote(token)}").status == 303
        with socket.create_server(("127.0.0.2", port)):  # Possible only if it is not on every address.
            pass


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("ui", "--no-browser", "--port", taken.getsockname()[1], status=1)
    assert result.returncode == 1
    assert result.stderr.endswith("Address already in use. Choose another with --port.\n")


def test_the_browser_gets_a_link_that_works_once(tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}.tmp && mv {opened}.tmp {opened}\n')
    browser.chmod(0o700)
    with dashboard("ui", "--no-browser", BROWSER=str(browser)) as server:
        server.get("/sessions")
    assert not opened.exists()
    with dashboard("ui", BROWSER=str(browser)) as server:
        wait_for(opened.exists, "the browser")
        path = opened.read_text().strip().removeprefix(server.url)
        assert [server.request(path).status for _ in range(2)] == [303, 401]


def test_looking_leaves_the_spool_alone(home):
    Script("s").add("agent_start", goal="Kept").publish(home)
    before = list(home.glob("events/*.jsonl"))
    with dashboard("ui") as server:
        wait_for(lambda: "Kept" in server.get("/sessions").text, "the session")
    assert list(home.glob("events/*.jsonl")) == before


def test_a_folder_that_is_emptied_is_followed_afresh(fresh, home):
    for goal in "Before", "After":
        Script(goal).add("agent_start", goal=goal).publish(home)
        wait_for(lambda goal=goal: goal in fresh.get("/sessions").text, goal)
        home.rename(home.with_name(goal))


def test_a_bad_price_list_is_shown_until_it_is_mended(fresh, home, troubles):
    (home / "prices.toml").write_text("not toml")
    wait_for(lambda: "prices.toml" in fresh.get("/sessions").text, "the notice")
    (home / "prices.toml").unlink()
    wait_for(lambda: "prices.toml" not in fresh.get("/sessions").text, "the notice to go")


def test_the_demo_has_what_it_promises_and_passes_the_check(demo):
    def rows(*arguments):
        return [
            json.loads(line)
            for line in run(*arguments, "--json", "--home", demo.base_dir).stdout.splitlines()
        ]

    sessions = rows("sessions", "--limit", 0)
    assert {session["environment"] for session in sessions} == {"prod", "staging"}
    assert {session["status"] for session in sessions} == {"success", "failed", "waiting"}
    assert any(
        event["outcome"] == "deny" for event in rows("events", "--type", "hook_completed", "--limit", 0)
    )
    check = run("check", "--home", demo.base_dir, status=None)
    assert check.returncode == 0, check.stdout


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_demo_keeps_running_and_leaves_nothing_behind(home, ending, capfd):
    with dashboard("demo") as server:
        wait_for(lambda: "data-row" in server.get("/sessions?status=running").text, "a running session")
        version = server.get("/pulse").text
        wait_for(lambda: server.get("/pulse").text != version, "more events")
        server.process.send_signal(ending)
        server.process.wait(60)
    assert not server.base_dir.exists()
    assert not home.exists()
    assert not capfd.readouterr().err.strip()
