"""Sharing a session as a file."""

import io
import json

import pytest
from playwright.sync_api import expect

from agenteye._dashboard import export
from agenteye._explorer import Explorer
from agenteye.read import UserError
from tests.analysis.conversations import say
from tests.commands import command, refusal
from tests.dashboard.awkward import Script

SECRET = "sk-ant-api03-" + "Zq7x" * 24
PRIVATE = "Marzipan allergy"


def publish_telling_session(home, text):
    """The text is in everything that a page derives from: title, error, finding, difference and score."""
    script = Script("s").add("agent_start", goal=text, remark=text)
    for number in range(4):
        script.model([say("user", text)], text, system=f"{text} {number}")
        script.tool("lookup", input={"q": text}, output=text)
    script.tool("post", error=f"ValueError: {text}", traceback=text)
    script.add("human_wait", input_id="1", prompt=text).add("human_input", input_id="1", response=text)
    script.add("score", name="ok", value=1, comment=text).add("note", detail=text)
    script.add("agent_end", outcome=f"gave up on {text}", summary=text).publish(home)


@pytest.mark.parametrize("format_", [[], ["--html"]])
@pytest.mark.parametrize(("option", "text"), [("--mask", f"key {SECRET}"), ("--no-content", PRIVATE)])
def test_nothing_leaks_through_derived_text(home, format_, option, text):
    publish_telling_session(home, text)
    telltale = text.split()[-1][:20]
    assert telltale in command("export", "s", *format_)
    shared = command("export", "s", *format_, option)
    assert telltale not in shared
    assert "lookup" in shared
    assert str(home) not in shared
    if format_:
        assert ("4 times, with the same result" in shared) == (option == "--mask")
    else:
        assert len([json.loads(line) for line in shared.splitlines()]) == 24


def test_a_redacted_copy_keeps_costs_and_deaths(demo):
    with Explorer(demo.base_dir) as reader:
        for session_id in "flaky-test", "nightly-export":
            with reader.redacted_copy(session_id, mask=True, content=False) as copy:
                original, copied = (
                    [(step.status, step.died, step.cost_usd) for step in each.tree(session_id)]
                    for each in (reader, copy)
                )
            assert copied == original
            assert not copy.home.exists()
    assert copied == [("unfinished", 1, None)] * 2


def test_the_button_saves_a_file_that_opens_offline(visit, demo, browser, tmp_path):
    page = visit(demo, "/sessions/flaky-test")
    page.get_by_text("Share", exact=True).first.click()
    with page.expect_download() as download:
        page.get_by_text("With secrets masked").click()
    saved = tmp_path / download.value.suggested_filename
    download.value.save_as(saved)
    assert demo.token not in saved.read_text()

    with browser.new_context(offline=True) as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(saved.as_uri())
        expect(page.locator(".said:visible")).to_have_count(3)
        expect(page.locator("form, script, a[href]:not([href^='#'])")).to_have_count(0)
        expect(page.locator("a.step").first).to_be_hidden()
        page.get_by_role("link", name="Timeline").click()
        expect(page.locator("a.step:visible .usage")).to_have_count(8)
    assert requests == [saved.as_uri()]


def test_a_file_is_written_only_if_the_export_succeeds(home, tmp_path):
    publish_telling_session(home, "Hello")
    file = tmp_path / "shared.html"
    assert command("export", "s", "--html", "-o", file) == ""
    assert "no session" in refusal("export", "other", "--html", "-o", file)
    assert file.read_text().strip().endswith("</html>")
    assert "Cannot write" in refusal("export", "s", "-o", tmp_path / "missing" / "file")


def test_a_session_past_the_limit_is_refused(home, monkeypatch):
    publish_telling_session(home, "Hello")
    monkeypatch.setattr(export, "MAX_EVENTS", 10)
    with Explorer(home) as reader, pytest.raises(UserError, match="JSON lines"):
        export.write_html(reader, reader.session("s"), io.BytesIO(), mask=False, content=True)
