"""The commands, and who is let in."""

import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from agenteye._dashboard.address import FILTERS
from tests.backends import free_port, wait_for
from tests.commands import rows, run
from tests.dashboard.awkward import Script
from tests.dashboard.running import dashboard

PATHS = ["/", "/events", "/sessions", "/sessions/run-1041", "/stats", "/pulse", "/static/main.js", "/nowhere"]
NAVIGATION = {"Sec-Fetch-Mode": "navigate", "Accept": "text/html"}


@pytest.mark.parametrize("path", PATHS)
def test_nothing_is_served_without_the_token(demo, path):
    assert demo.request(path).status == 401
    assert demo.request(path, **NAVIGATION).status == 401
    assert demo.request(f"{path}?token=wrong%C3%A9").status == 401
    assert demo.request(f"{path}?token=").status == 401
    assert demo.request(path, Authorization="Bearer wrong\xe9").status == 401
    assert demo.request(path, Cookie=f"agenteye-static-{demo.port}=wrong\xe9").status == 401


def test_a_program_gets_the_page_for_the_token_and_its_links_carry_it_on(demo):
    response = demo.request(f"/sessions?token={demo.token}")
    assert response.status == 200
    assert f'href="/errors?token={demo.token}"' in response.text
    assert demo.token not in demo.get("/sessions").text
    assert demo.request(f"/?token={demo.token}").headers["Location"] == f"/sessions?token={demo.token}"


@pytest.mark.parametrize(
    ("path", "page"),
    [
        ("/sessions/a%2Fb?environment=prod,staging&", "/sessions/a%2Fb?environment=prod,staging"),
        ("/%2Fhost.invalid?", "/%2Fhost.invalid"),
        ("//host.invalid/?", "/host.invalid/"),
        ("/\\host.invalid/?", "/%5Chost.invalid/"),
    ],
)
def test_a_browser_is_sent_on_to_a_page_of_this_host(demo, path, page):
    response = demo.request(f"{path}token={demo.token}", **NAVIGATION)
    assert f'data-next="{page}"' in response.text


def test_another_server_on_loopback_receives_nothing_that_opens_the_dashboard(demo, browser):
    received = []

    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers)
            self.send_error(404)

        def log_message(self, *_):
            pass

    with browser.new_context() as context, ThreadingHTTPServer(("127.0.0.1", 0), Other) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page = context.new_page()
        page.goto(demo.link)
        assert page.url == f"{demo.url}/sessions"
        for path in PATHS:
            page.goto(f"http://127.0.0.1:{other.server_port}{path}")
            assert page.evaluate("localStorage.length") == 0
        other.shutdown()
        tab = context.new_page()
        tab.goto(f"{demo.url}/sessions/run-1041")
        assert tab.locator("[data-row]").count() > 0
        assert tab.locator("#sign-in").count() == 0
    assert demo.token not in "".join(map(str, received))
    for cookie in {headers["Cookie"] or "" for headers in received}:
        for path in "/sessions", "/pulse", "/static/../sessions", "/static/%2E%2E/templates/base.html":
            assert demo.request(path, Cookie=cookie).status in (401, 404)
            assert demo.request(path, Authorization=f"Bearer {cookie.partition('=')[2]}").status == 401


def test_a_browser_without_the_token_can_type_it(demo, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{demo.url}/events?type=tool_use")
        for key in "wrong", demo.token:
            page.get_by_label("Key").fill(key)
            page.get_by_role("button", name="Sign in").click()
            if key == "wrong":
                expect(page.get_by_role("alert")).to_contain_text("not known here")
        expect(page.locator("[data-row]").first).to_be_visible()
        assert page.url == f"{demo.url}/events?type=tool_use"


@pytest.mark.parametrize("origin", ["http://127.0.0.1:1", "https://host.invalid", "null"])
def test_another_site_cannot_post(demo, origin):
    assert demo.request("/sessions", "POST", Origin=origin, Authorization=demo.authorization).status == 403


@pytest.mark.parametrize("host", ["host.invalid", "127.0.0.1.host.invalid", "localhost@host.invalid", ""])
def test_a_foreign_host_is_refused_even_with_the_token(demo, host):
    assert demo.request("/sessions", Host=host, Authorization=demo.authorization).status == 400
    assert demo.request(demo.link.removeprefix(demo.url), Host=host).status == 400


def test_localhost_is_no_foreign_host(demo):
    assert (
        demo.request("/sessions", Host=f"localhost:{demo.port}", Authorization=demo.authorization).status
        == 200
    )


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_it_is_read_only(demo, method):
    assert demo.request("/sessions", method, Authorization=demo.authorization).status == 405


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
        assert server.request(f"/sessions?token={quote(token)}").status == 200
        assert server.get("/sessions").status == 200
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
        assert [server.request(path, **NAVIGATION).status for _ in range(2)] == [200, 401]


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


def test_a_bad_price_list_is_shown_until_it_is_mended(fresh, home, logged_warnings):
    (home / "prices.toml").write_text("not toml")
    wait_for(lambda: "prices.toml" in fresh.get("/sessions").text, "the notice")
    (home / "prices.toml").unlink()
    wait_for(lambda: "prices.toml" not in fresh.get("/sessions").text, "the notice to go")


def test_the_demo_has_what_it_promises_and_no_fault_but_its_killed_process(demo):
    folder = "--home", demo.base_dir
    sessions = rows("sessions", "--limit", 0, *folder)
    assert {session["environment"] for session in sessions} == {"prod", "staging", "ci", "replay"}
    assert {session["status"] for session in sessions} == {
        "success",
        "failed",
        "waiting",
        "unfinished",
        "interrupted",
    }
    hooks = rows("events", "--type", "hook_completed", "--limit", 0, *folder)
    assert any(event["outcome"] == "deny" for event in hooks)
    assert [problem["code"] for problem in rows("check", *folder, status=1)] == ["process-died"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_demo_keeps_running_and_leaves_nothing_behind(home, ending, capfd):
    with dashboard("demo", new_python=True) as server:
        wait_for(lambda: "data-row" in server.get("/sessions?status=running").text, "a running session")
        version = server.get("/pulse").text
        wait_for(lambda: server.get("/pulse").text != version, "more events")
        server.process.send_signal(ending)
        server.process.wait(60)
    assert not server.base_dir.exists()
    assert not home.exists()
    assert not capfd.readouterr().err.strip()
