"""Rating a turn."""

import json
from http.client import HTTPConnection

from playwright.sync_api import expect

from agenteye._keys import Keys
from tests.collector.rig import line
from tests.commands import rows
from tests.dashboard.awkward import Script
from tests.server.rig import bearer, server


def two_turns(dashboard, session_id="s"):
    script = Script(session_id)
    for goal in "First", "Second":
        script.add("agent_start", goal=goal).add("agent_end", summary="Done")
    script.publish(dashboard.base_dir)


def ratings():
    query = "SELECT input, value, source, comment FROM scores JOIN turns t ON t.id = turn_id ORDER BY 1"
    return [tuple(row.values()) for row in rows("sql", query)]


def post(dashboard, body, **headers):
    connection = HTTPConnection("127.0.0.1", dashboard.port)
    connection.request("POST", "/rate", body, headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_a_rating_shows_at_once_and_a_later_one_replaces_it(visit, fresh):
    two_turns(fresh, "a\r\nb")
    page = visit(fresh, "/sessions/a%0D%0Ab?view=conversation")
    second = page.locator(".turn").nth(1)
    second.get_by_role("button", name="Good").click()
    expect(second.locator("[aria-pressed=true]")).to_have_text("Good")
    expect(page.locator("#summary")).to_contain_text("rating 1")
    second.get_by_label("Note").fill("<b>Too</b> short")
    second.get_by_role("button", name="Bad").click()
    expect(second.locator(".scores li")).to_have_text(["rating 0 dashboard <b>Too</b> short"])

    fresh.process.kill()
    for file in fresh.base_dir.iterdir():  # The spool alone is enough.
        if file.is_file():
            file.unlink()
    assert ratings() == [("Second", 0, "dashboard", "<b>Too</b> short")]


def test_a_rating_that_was_not_saved_says_so(visit, fresh):
    two_turns(fresh)
    page = visit(fresh, "/sessions/s?view=conversation")
    expect(page.locator(".turn")).to_have_count(2)
    fresh.process.kill()
    fresh.process.wait()
    page.keyboard.press("g")
    expect(page.locator(".rating output").first).to_contain_text("nothing was saved")
    expect(page.locator("[aria-pressed=true]")).to_have_count(0)


def test_nothing_else_can_be_written(fresh):
    two_turns(fresh)
    turn = rows("turns")[0]
    good = {"session_id": "s", "span_id": turn["span_id"], "value": True, "note": ""}
    key = {"Authorization": fresh.authorization}
    assert post(fresh, json.dumps(good)) == 401
    assert post(fresh, json.dumps(good), **key, Origin="http://eye.test") == 403
    for change in {"session_id": "other"}, {"span_id": "0" * 16}, {"value": "yes"}, {"note": None}:
        assert post(fresh, json.dumps(good | change), **key) == 400
    assert post(fresh, "[", **key) == 400
    assert post(fresh, json.dumps(good | {"note": "x" * 70_000}), **key) == 413
    assert ratings() == []
    assert post(fresh, json.dumps(good | {"source": "someone", "type": "error"}), **key) == 204
    assert ratings() == [("Second", 1, "dashboard", None)]


def test_under_serve_the_source_is_the_keys_name(home):
    with server() as running:
        running.post("/events", line("agent_start", goal="First"))
        (turn,) = rows("turns")
        body = json.dumps(
            {"session_id": turn["session_id"], "span_id": turn["span_id"], "value": False, "note": ""}
        )
        assert running.post("/rate", body).status == 403  # With a write key.
        assert running.request("POST", "/rate", body, bearer(Keys(home).add("on-call", "read"))).status == 204
    assert ratings() == [("First", 0, "on-call", None)]
