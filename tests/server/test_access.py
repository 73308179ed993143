"""Keys, signing in, TLS and a real reverse proxy."""

import json
import re

import pytest
import trustme
from playwright.sync_api import expect

from agenteye._keys import Keys
from tests.backends import free_port, nginx
from tests.collector.rig import line, once, record_tools
from tests.commands import ROOT, command, refusal, rows, run
from tests.server.rig import JSON, bearer, query, server

PAGES = ["/", "/events", "/sessions", "/sessions/run", "/pulse", "/static/main.js", "/nowhere", "/v1/traces"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def shared(shared):
    shared.post("/events", line("agent_start", goal="A secret goal"))
    return shared


@pytest.fixture
def tls(tmp_path):
    """The paths of an authority, and of a certificate for loopback with its key."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    issued = authority.issue_cert("127.0.0.1", "eye.test")
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    return tmp_path / "authority.pem", tmp_path / "server.pem"


def sign_in(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.get_by_role("button", name="Sign in").click()


def test_a_key_is_shown_once_kept_as_a_hash_listed_and_revoked(home):
    printed = command("keys", "add", "hosts", "--scope", "write")
    assert re.fullmatch(r"\w{40,}\n", printed)
    command("keys", "add", "on-call", "--scope", "read")
    assert [(key["name"], key["scope"]) for key in rows("keys", "list")] == [
        ("hosts", "write"),
        ("on-call", "read"),
    ]
    kept = "".join(path.read_text() for path in home.iterdir()) + command("keys", "list")
    assert printed.strip()[4:] not in kept
    assert (home / "keys.json").stat().st_mode & 0o777 == 0o600
    assert Keys(home).find(printed.strip()).name == "hosts"
    assert "already" in refusal("keys", "add", "hosts", "--scope", "read")
    run("keys", "revoke", "hosts")
    assert Keys(home).find(printed.strip()) is None
    assert refusal("keys", "revoke", "hosts").endswith("has: on-call.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["keys", "add", "a b", "--scope", "read"], "letters, digits"),
        (["keys", "add", "a", "--scope", "admin"], "--scope"),
        (["keys", "add", "a"], "--scope"),
        (["serve", "--host", "0.0.0.0"], "needs --public-url"),
        (["serve", "--public-url", "eye.test"], "must be like"),
        (["serve", "--public-url", "https://eye.test/?a=b"], "must be like"),
        (["serve", "--tls-cert", "absent.pem"], "No such file"),
        (["serve", "--tls-cert", __file__], "in PEM"),
        (["serve", "--tls-key", __file__], "needs --tls-cert"),
        (["serve", "--keep", "14"], "not a length of time"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message):
    assert message in refusal(*arguments, status=None)


@pytest.mark.parametrize("path", PAGES)
def test_pages_need_a_read_key(shared, path):
    for accept in "*/*", "text/html":
        for key, status in (None, 401), ("wrong", 401), (shared.write_key, 403):
            response = shared.request("GET", path, headers={"Accept": accept} | (bearer(key) if key else {}))
            assert (response.status, b"secret goal" in response.data) == (status, False)
    assert shared.request("GET", f"{path}?token={shared.write_key}").status == 403
    assert shared.get(path).status in (200, 307, 404)


@pytest.mark.parametrize("path", ["/events", "/v1/traces"])
def test_sending_needs_a_write_key(shared, path):
    body = line("note", session="intruder")
    for key, status in (None, 401), ("wrong", 401), (shared.read_key, 403):
        assert shared.request("POST", path, body, JSON | (bearer(key) if key else {})).status == status
    assert query(shared.home, "SELECT session_id FROM sessions") == [("run",)]


def test_only_the_health_check_needs_no_key(shared):
    assert shared.request("GET", "/health").data == b"ok\n"


def test_on_loopback_the_printed_link_opens_the_pages(shared, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(shared.link)
        expect(page.locator("main")).to_contain_text("A secret goal")


def test_a_damaged_file_of_keys_lets_nobody_in(home):
    with server() as running:
        assert running.get("/sessions").status == 200
        (home / "keys.json").write_text("{")
        assert running.get("/sessions").status == 401
        assert "keys.json is damaged" in running.log


def test_it_serves_tls_itself(tmp_path, tls):
    authority, certificate = tls
    record_tools("a")
    with server("--tls-cert", certificate, home=tmp_path / "served") as running:
        assert running.url.startswith("https://")
        once(
            "--forward", f"{running.url}/events", AGENTEYE_KEY=running.write_key, SSL_CERT_FILE=str(authority)
        )
    assert query(running.home, "SELECT tool_calls FROM sessions") == [(1,)]


def proxy_of_the_manual():
    (block,) = re.findall(
        r"```nginx\n(.*?)```", (ROOT / "docs/reference/deployment.md").read_text(), re.DOTALL
    )
    return block


BARE_PROXY = (
    "location /eye/ { proxy_pass http://127.0.0.1:4747/; }"  # It drops the prefix and the host's name.
)


@pytest.mark.parametrize("location", [proxy_of_the_manual, lambda: BARE_PROXY], ids=["manual", "bare"])
def test_behind_nginx_under_a_path(tmp_path, tls, browser, location):
    (authority, certificate), port = tls, free_port()
    url = f"https://eye.test:{port}/eye"
    listen = f"listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {certificate};"
    with (
        server("--public-url", url, home=tmp_path / "served") as running,
        nginx(port, listen + location().replace("4747", str(running.port))),
        browser.new_context(ignore_https_errors=True) as context,
    ):
        assert running.link == f"{url}/"
        page, requested = context.new_page(), []
        page.on("request", lambda request: requested.append(request.url))
        assert page.goto(f"{url}/sessions?environment=dev").status == 401
        sign_in(page, running.write_key)
        expect(page.get_by_role("alert")).to_contain_text("write key")
        sign_in(page, running.read_key)
        expect(page.locator("#liveness")).to_have_text("Live")
        assert page.url == f"{url}/sessions?environment=dev"

        record_tools("look_up")
        trust = {"AGENTEYE_KEY": running.write_key, "SSL_CERT_FILE": str(authority)}
        once("--forward", f"https://127.0.0.1:{port}/eye/events", **trust)
        page.locator("[data-row] .cover").click()
        expect(page.locator("#page")).to_contain_text("look_up")
        for path in "", "events", "stats", "errors", "waiting", "sessions/run", "nowhere":
            page.goto(f"{url}/{path}")
            targets = page.evaluate(
                "[...document.querySelectorAll('a[href], form')].map(e => e.href ?? e.action)"
            )
            requested += [target for target in targets if isinstance(target, str)]
        assert [each for each in requested if not each.startswith(f"{url}/")] == []
        passes = [
            each for each in context.cookies() if each["name"].startswith(("agenteye-key", "agenteye-static"))
        ]
        assert passes
        for cookie in passes:
            assert (cookie["httpOnly"], cookie["path"].startswith("/eye")) == (True, True)
            assert cookie["secure"] or cookie["value"] != running.read_key

        page.keyboard.press("?")
        page.get_by_role("button", name="Sign out").click()
        sign_in(page, running.read_key)
        expect(page.locator("[data-row]")).to_have_count(1)
        run("keys", "revoke", Keys(running.home).find(running.read_key).name, "--home", running.home)
        expect(page.locator("#sign-in")).to_be_visible()


def test_another_site_can_neither_read_nor_post():
    with server("--public-url", "https://eye.test") as running:
        ours = {"Host": "eye.test", "Content-Type": "application/x-www-form-urlencoded"}
        form = f"key={running.read_key}"
        signed_in = running.request(
            "POST", "/sign-in?next=//other.test", form, ours | {"Origin": "https://eye.test"}
        )
        assert (signed_in.status, signed_in.headers["Location"]) == (303, "/other.test")
        ours["Cookie"] = signed_in.headers["Set-Cookie"].partition(";")[0]
        page = running.request("GET", "/sessions", headers=ours | {"Origin": "https://other.test"})
        assert "Access-Control-Allow-Origin" not in page.headers
        assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
        for path in "/sign-in", "/sign-out", "/sessions":
            for origin in "https://other.test", "https://eye.test:8443", "null":
                assert running.request("POST", path, form, ours | {"Origin": origin}).status == 403
        assert running.request("POST", "/events", json.dumps({}), ours).status == 401
        assert running.request("GET", "/sessions", headers=ours | {"Host": "other.test"}).status == 400
