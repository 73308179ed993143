"""A session is saved as a case, its lines replay it, and the replay's page shows where it differs."""

import contextlib
import shlex

import pytest
from playwright.sync_api import expect

import agenteye
from tests.commands import command
from tests.dashboard.test_untidy import saved

APP = """
import agenteye

@agenteye.tool(capture=True)
def find(text):
    return len(text)

@agenteye.agent(capture=True)
def answer_turn(session_id, text):
    return find(text)
"""


def test_a_saved_case_replays_and_a_replay_marks_its_first_difference(fresh, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text(APP)
    exec(APP, app := {})
    with agenteye.session("Chat/1"):
        app["answer_turn"]("Chat/1", "Hello")
    with pytest.raises(agenteye.Diverged), agenteye.replay("Chat/1") as run, contextlib.suppress(Exception):
        app["answer_turn"](run.session_id, "Bye")
    agenteye.flush()
    command("sessions")

    page = visit(fresh, f"/sessions/{run.session_id}")
    expect(page.locator(".step:has(.differs) .name")).to_have_text("find")
    expect(page.locator("#replay")).to_contain_text("The recording has no result for find(text='Bye')")
    page.click("#replay >> text=Chat/1")
    expect(page.locator("#replay")).to_have_count(0)

    (tmp_path / "tests/cases").mkdir(parents=True)
    name = saved(page, "case", "Save as a test case", tmp_path / "saved")
    (tmp_path / "saved").rename(tmp_path / "tests/cases" / name)
    line, test = page.locator("#case pre").all_text_contents()
    assert "1 passed" in command(*shlex.split(line)[1:])
    exec(test.replace("from app import answer_turn", ""), app)
    app["test_replay"]()
