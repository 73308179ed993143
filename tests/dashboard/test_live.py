"""Pages that follow a folder as events arrive."""

import subprocess
import sys

from playwright.sync_api import expect

from tests.dashboard.awkward import Script


def with_calls(script, count):
    for number in range(count):
        script.tool("fetch", input={"number": number}, seconds=0.01, call_id=f"{script.at}")
    return script


def test_the_empty_page_shows_lines_that_give_a_first_event(visit, fresh):
    page = visit(fresh, "/sessions")
    expect(page.locator("main")).to_contain_text(f"Watching {fresh.base_dir}")
    subprocess.run([sys.executable, "-c", page.locator("pre").text_content()], check=True)
    expect(page.locator("[data-row]")).to_contain_text("Say hello")


def test_the_stream_stays_bounded_and_leaves_controls_alone(visit, fresh):
    script = with_calls(Script("s"), 60)
    script.publish(fresh.base_dir)
    page = visit(fresh, "/events")
    page.click("#menu-time summary")
    page.fill("input[name=since]", "half typed")
    with_calls(script, 60).add("error", error_type="Newest", message="").publish(fresh.base_dir)
    expect(page.locator("[data-row]").first).to_contain_text("Newest")
    expect(page.locator("[data-row]")).to_have_count(100)
    expect(page.locator("h1")).to_have_text("241 events")
    expect(page.locator("input[name=since]")).to_be_focused()
    expect(page.locator("input[name=since]")).to_have_value("half typed")


def test_the_stream_stands_still_while_it_is_read(visit, fresh):
    script = with_calls(Script("s"), 60)
    script.publish(fresh.base_dir)
    page = visit(fresh, "/events")
    page.locator("[data-row] .cover").nth(70).click()
    expect(page.locator("#panel h2")).to_have_text("fetch")
    selected = page.locator("[data-row][aria-current]")
    before = selected.get_attribute("id"), selected.bounding_box(), page.evaluate("scrollY")
    with_calls(script, 60).add("error", error_type="Newest", message="").publish(fresh.base_dir)
    expect(page.locator("#liveness")).to_contain_text("Paused")
    assert (selected.get_attribute("id"), selected.bounding_box(), page.evaluate("scrollY")) == before
    page.click("#liveness")
    expect(page.locator("[data-row]").first).to_contain_text("Newest")
    expect(page.locator("#liveness")).to_have_text("Live")


def test_a_session_grows_without_moving_or_losing_the_selection(visit, fresh):
    script = with_calls(Script("s", 60).add("agent_start"), 150)
    script.add("tool_use", tool_name="slow", tool_call_id="slow").publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s")
    page.locator("a.step").nth(60).click()
    page.locator("#panel .payload dd").select_text()
    selected = page.locator(".step[aria-current]")

    def view():
        return (
            selected.get_attribute("id"),
            selected.bounding_box(),
            page.evaluate("getSelection() + scrollY"),
        )

    before = view()
    with_calls(script, 150).add("error", error_type="Oops", message="").publish(fresh.base_dir)
    expect(page.locator("#next-error")).to_be_visible()
    assert view() == before


def test_a_running_step_shows_as_running_until_it_ends(visit, fresh):
    call = {"tool_name": "slow", "tool_call_id": "1"}
    script = Script("s", 5).add("agent_start").add("tool_use", **call)
    script.publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s")
    row = page.locator(".step", has_text="slow")
    row.click()
    expect(row.locator(".status")).to_have_text("running")
    expect(row.locator(".took")).not_to_have_text(row.locator(".took").text_content())
    script.add("tool_result", **call, output="Done at last").add("agent_end").publish(fresh.base_dir)
    expect(page.locator("#panel")).to_contain_text("Done at last")
    expect(page.locator(".status.running")).to_have_count(0)
    expect(row).to_be_focused()


def test_an_answered_wait_moves_to_the_past(visit, fresh):
    script = Script("s").add("human_wait", input_id="1", prompt="Ship it?")
    script.publish(fresh.base_dir)
    page = visit(fresh, "/waiting")
    expect(page.locator("#pending")).to_contain_text("Ship it?")
    script.add("human_input", after=90, input_id="1", response="yes", user_id="reviewer").publish(
        fresh.base_dir
    )
    expect(page.locator("#answered td")).to_contain_text(["Ship it?", "yes", "reviewer", "1m30s"])
    expect(page.locator("#pending")).to_contain_text("Nothing is waiting")


def test_a_page_says_when_its_server_is_gone(visit, fresh):
    page = visit(fresh, "/events")
    fresh.process.terminate()
    expect(page.locator("#liveness")).to_have_text("Offline")
