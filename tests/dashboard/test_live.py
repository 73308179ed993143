"""Pages that follow a folder as events arrive."""

import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.commands import run
from tests.dashboard.awkward import Script
from tests.dashboard.running import dashboard


def with_calls(script, count):
    for number in range(count):
        script.tool("fetch", input={"number": number}, seconds=0.01, call_id=f"{script.at}")
    return script


def mark(server, name):
    Script("marks", 0).add("error", error_type=name, message="").publish(server.base_dir)


def test_the_empty_page_has_lines_to_copy_that_give_a_first_event(visit, fresh):
    page = visit(fresh, "/sessions", permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("main")).to_contain_text(f"Watching {fresh.base_dir}")
    expect(page.locator("#logs")).to_contain_text("agenteye import ~/.claude/projects ~/.codex/sessions")
    page.click("[data-copy=snippet]")
    page.locator("#snippet").select_text()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.endswith("agenteye.instrument()\n")
    program = f"{copied}with agenteye.agent('a', goal='Say hello'): pass"
    subprocess.run([sys.executable, "-c", program], check=True)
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
    expect(page.locator("#decided td")).to_contain_text(["Ship it?", "yes", "reviewer", "1m30s"])
    expect(page.locator("#pending")).to_contain_text("Nothing is waiting")


def test_the_row_under_the_pointer_stays_there(visit, fresh):
    script = with_calls(Script("s"), 5).add("error", error_type="Aimed", message="")
    script.publish(fresh.base_dir)
    page = visit(fresh, "/events")
    page.locator("[data-row]", has_text="Aimed").hover()
    with_calls(script, 60).publish(fresh.base_dir)
    expect(page.locator("#liveness")).to_contain_text("Paused")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#panel")).to_contain_text("Aimed")
    page.keyboard.press("Escape")
    page.mouse.move(0, 0)
    expect(page.locator("#liveness")).to_have_text("Live")
    expect(page.locator("[data-row]")).to_have_count(100)


def test_ages_go_on_while_a_row_is_selected(visit, fresh):
    script = Script("s", 5).add("human_wait", input_id="1", prompt="Ship it?")
    script.publish(fresh.base_dir)
    page = visit(fresh, "/waiting")
    age = page.locator("[data-row] .status").first
    expect(age).to_be_visible()
    page.keyboard.press("j")
    script.add("human_wait", input_id="2", prompt="And this?").publish(fresh.base_dir)
    expect(page.locator("#liveness")).to_contain_text("Paused")
    expect(age).not_to_have_text(age.text_content())


def test_the_panel_of_a_model_call_follows_its_tool(visit, fresh):
    call = {"tool_name": "slow", "tool_call_id": "1"}
    asked = [{"type": "tool_use", "id": "1", "name": "slow", "input": {}}]
    script = Script("s", 5).add("agent_start").model([{"role": "user", "content": "Go"}], asked)
    script.add("tool_use", **call).publish(fresh.base_dir)
    page = visit(fresh, "/events?type=model_response")
    page.click(".cover")
    expect(page.locator("#panel")).to_contain_text("running")
    script.add("tool_result", **call, output="Done at last").publish(fresh.base_dir)
    expect(page.locator("#panel")).to_contain_text("Done at last")
    expect(page.locator("#panel")).not_to_contain_text("running")


def test_a_page_says_what_to_do_while_its_server_is_gone_and_then_goes_on(visit, home):
    with dashboard("ui", AGENTEYE_UI_TOKEN="kept") as first:
        page = visit(first, "/events")
        expect(page.locator("#liveness")).to_have_text("Live")
    expect(page.locator("#liveness")).to_have_text("Offline")
    expect(page.get_by_text("start it again")).to_be_visible()
    with dashboard("ui", "--port", first.port, AGENTEYE_UI_TOKEN="kept") as second:
        mark(second, "Back")
        expect(page.locator("[data-row]")).to_contain_text("Back")
        expect(page.locator("#liveness")).to_have_text("Live")
        expect(page.get_by_text("start it again")).to_be_hidden()
    with dashboard("ui", "--port", first.port) as third:
        expect(page.get_by_text("Open the link that agenteye printed")).to_be_visible()
        page.context.new_page().goto(third.link)
        expect(page.locator("[data-row]")).to_contain_text("Back")


def test_a_suspended_server_is_not_live_and_shows_no_other_row(visit, fresh):
    mark(fresh, "First")
    mark(fresh, "Second")
    page = visit(fresh, "/events")
    page.click(".cover:has-text('First')")
    expect(page.locator("#panel")).to_contain_text("First")
    fresh.process.send_signal(signal.SIGSTOP)
    try:
        page.click(".cover:has-text('Second')")
        expect(page.locator("#liveness")).to_have_text("Offline")
        expect(page.locator("#panel article")).to_be_hidden()
    finally:
        fresh.process.send_signal(signal.SIGCONT)
    expect(page.locator("#panel")).to_contain_text("Second")
    expect(page.locator("#liveness")).to_have_text("Live")


def test_a_row_that_is_clicked_offline_says_so_and_comes_later(visit, fresh):
    mark(fresh, "First")
    mark(fresh, "Second")
    page = visit(fresh, "/events")
    page.click(".cover:has-text('First')")
    expect(page.locator("#panel")).to_contain_text("First")
    page.context.set_offline(True)
    page.click(".cover:has-text('Second')")
    expect(page.locator("#panel")).to_contain_text("does not answer")
    page.click("#close-panel")
    expect(page.locator("#panel")).to_be_hidden()
    page.click(".cover:has-text('Second')")
    expect(page.locator("#panel")).to_contain_text("does not answer")
    page.context.set_offline(False)
    expect(page.locator("#panel")).to_contain_text("Second", timeout=15_000)  # Sooner than a page goes stale.


@pytest.mark.parametrize("command", ["prune", "erase"])
def test_deleted_sessions_leave_the_page(visit, fresh, command):
    for name in "gone", "kept":
        Script(name, 9000).add("agent_start").add("agent_end").publish(fresh.base_dir)
    page = visit(fresh, "/sessions")
    expect(page.locator("[data-row]")).to_have_count(2)
    run("collect", "--local", "--once")
    run(command, "--session", "gone", "--yes")
    expect(page.locator("[data-row]")).to_have_count(1, timeout=15_000)  # Sooner than a page goes stale.


def test_costs_follow_the_prices_and_events_go_on_past_a_bad_file(visit, fresh):
    Script("s").model([], "Hi").publish(fresh.base_dir)
    page = visit(fresh, "/sessions")
    expect(page.locator("[data-row]")).to_contain_text("$0.0001")
    prices = fresh.base_dir / "prices.toml"
    prices.write_text('["claude-haiku-4-5"]\ninput = 10000\noutput = 100000\n')
    expect(page.locator("[data-row]")).to_contain_text("$2.00", timeout=15_000)
    prices.write_text("[oops")
    expect(page.locator("#notices")).to_contain_text("prices.toml")
    mark(fresh, "Later")
    expect(page.locator("[data-row]")).to_have_count(2)
    expect(page.locator("#liveness")).to_have_text("Live")


def test_a_session_is_unfinished_as_soon_as_its_process_dies(visit, fresh):
    program = "import agenteye\nwith agenteye.agent('a'), agenteye.tool('t'):\n agenteye.flush(); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as agent:
        page = visit(fresh, "/sessions")
        expect(page.locator("[data-row] .status")).to_have_text("running")
        agent.kill()
    expect(page.locator("[data-row] .status")).to_have_text("unfinished", timeout=15_000)
    page.goto(fresh.url + page.locator(".cover").get_attribute("href") + "?view=conversation")
    expect(page.locator(".exchange")).to_contain_text(re.compile("unfinished.*The process died", re.DOTALL))


def test_a_page_that_is_slow_to_come_is_not_live(visit, fresh):
    mark(fresh, "First")
    page, held = visit(fresh, "/events"), []
    expect(page.locator("[data-row]")).to_have_count(1)
    page.route("**part=page*", lambda route: held.append(route), times=1)
    mark(fresh, "Second")
    expect(page.locator("#liveness")).to_have_text("Catching up")
    held[0].continue_()
    expect(page.locator("[data-row]")).to_have_count(2)
    expect(page.locator("#liveness")).to_have_text("Live")


def test_a_locked_store_is_not_live(visit, fresh):
    page = visit(fresh, "/events")
    with closing(sqlite3.connect(fresh.base_dir / "store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        mark(fresh, "Held up")
        expect(page.locator("#liveness")).to_have_text("Catching up")
    expect(page.locator("[data-row]")).to_contain_text("Held up")
    expect(page.locator("#liveness")).to_have_text("Live")


def test_a_damaged_store_is_named_and_the_page_returns_once_it_is_moved(visit, fresh):
    mark(fresh, "Kept in the spool")
    page = visit(fresh, "/events")
    expect(page.locator("[data-row]")).to_have_count(1)
    store = fresh.base_dir / "store.db"
    with closing(sqlite3.connect(store)) as other:
        other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with store.open("r+b") as file:
        file.write(b"x" * 20_000)
    expect(page.locator("#liveness")).to_have_text("Not live")
    expect(page.locator("#page")).to_contain_text("is damaged")
    for path in fresh.base_dir.glob("store.db*"):
        path.unlink()
    expect(page.locator("[data-row]")).to_contain_text("Kept in the spool")
    expect(page.locator("#liveness")).to_have_text("Live")


def test_show_newest_leaves_an_older_page(visit, fresh):
    with_calls(Script("s"), 60).publish(fresh.base_dir)
    page = visit(fresh, "/events?agent=main")
    page.click("text=Older")
    mark(fresh, "Newest")
    page.click("text=Show newest")
    expect(page.locator("[data-row]").first).to_contain_text("Newest")
    assert page.url.endswith("/events?agent=main")


def test_an_event_that_is_gone_leaves_the_list_in_use(visit, demo):
    page = visit(demo, "/events?event=999999")
    expect(page.locator("#panel")).to_contain_text("may have been pruned")
    expect(page.locator("[data-row]")).to_have_count(100)
    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_be_hidden()
    page.goto(f"{demo.url}/events?before=999999")
    page.click(".pager >> text=Newest")
    expect(page.locator("[data-row]")).to_have_count(100)
