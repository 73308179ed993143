"""Cost and findings: on their own page, on a session's rows, and in the panel."""

import re

from playwright.sync_api import expect

import agenteye
from agenteye._explorer import Explorer
from agenteye._store.database import Store
from agenteye._store.queries import findings
from tests.analysis.conversations import Session, say
from tests.dashboard.browsing import follow
from tests.kit import spool


def test_findings_are_listed_costliest_first_and_lead_to_their_steps(visit, demo):
    page = visit(demo, "/findings", width=1280)
    kinds = ["cache-break", "context-bloat", "loop", "truncated", "died"]
    expect(page.locator("[data-row] .found")).to_have_text(kinds)
    follow(page, "a[title='List these sessions']")
    expect(page.locator("[data-row]")).to_have_count(24)
    follow(page, ".cover")
    expect(page.locator(".step[aria-current] .found")).to_have_text("cache-break")
    expect(page.locator("#panel .finding")).to_contain_text("Move what changes out of the system prompt")
    expect(page.locator(".difference")).to_contain_text("the system prompt changes at line 1")
    expect(page.locator(".difference :is(del, ins)")).to_have_text(["It is 09:04:01.", "It is 09:14:03."])


def test_findings_take_the_usual_filters(visit, demo):
    page = visit(demo, "/findings?environment=prod&agent=support&since=1d")
    expect(page.locator("[data-row] .found")).to_have_text(["loop"])


def test_a_step_says_that_its_process_died(visit, demo):
    page = visit(demo, "/sessions/nightly-export")
    row = page.locator(".step", has_text="load_orders")
    expect(row).to_contain_text("The process died")
    row.click()
    expect(page.locator("#panel .failure")).to_contain_text("The process died")


def test_model_rows_and_the_chart_agree_with_the_store(visit, demo):
    with agenteye.open(demo.base_dir) as store:
        calls = store.spans(session="slow-build", type="model_request")
    page = visit(demo, "/sessions/slow-build", width=1280)
    expect(page.locator(".usage .cost")).to_have_text([f"${call.cost_usd:.4f}" for call in calls])
    expect(page.locator(".usage .cached")).to_have_text(
        [f"{100 * call.cache_read_tokens // call.input_tokens}% cached" for call in calls]
    )
    expect(page.locator(".usage .tokens").first).to_have_text(re.compile(f"^{calls[0].input_tokens:,} →"))
    expect(page.locator("#context-shares td").first).to_have_text("tool read_log")
    expect(page.locator("#context a")).to_have_count(len(calls))
    follow(page, "#context a >> nth=2")
    expect(page.locator(".step[aria-current]")).to_have_id(f"step-{calls[2].id}")
    expect(page.locator(".difference")).to_contain_text("2 messages were added, and nothing else changed")


def looping(rounds):
    session, history = Session(), [say("user", "Find it")]
    session.add("agent_start")
    for _ in range(rounds):
        session.step(history[:], "search", {"q": "it"}, "nothing")
    return session


def test_a_long_session_is_analysed_on_request(visit, fresh, home):
    spool(home, looping(510).events)
    page = visit(fresh, "/sessions/s")
    expect(page.locator("#analyse")).to_be_visible()
    expect(page.locator(".found")).to_have_count(0)
    follow(page, "#analyse a")
    expect(page.locator("#session-findings")).to_contain_text("510 times")
    expect(page.locator("#context a")).to_have_count(73)


def test_beside_a_writer_the_list_leaves_sessions_to_its_next_refresh(home):
    def marked():
        found = reader.findings.within_time(["s", "t"], seconds=60, seconds_beside_writer=0)
        return [session_id for session_id in found if found[session_id]]

    spool(home, looping(4).events + [each | {"session_id": "t"} for each in looping(4).events])
    with Explorer(home) as reader, Store(home) as writer:
        reader.refresh()
        with writer.transaction():
            assert marked() == ["s"]
        assert marked() == ["s", "t"]
        with writer.transaction():
            assert marked() == ["s", "t"]


def test_a_session_diagnosed_in_parts_has_one_finding_for_a_cause(home, monkeypatch):
    spool(home, looping(30).events)
    monkeypatch.setattr(findings, "PART_EVENTS", 41)
    with agenteye.open(home) as store:
        (loop,) = store.diagnose()
        searches = [step.id for step in store.spans(type="tool_use")]
    assert len(set(loop.step_ids)) == len(loop.step_ids) >= len(searches) - 3
    assert set(loop.step_ids) <= set(searches)
