"""The page of one session, in a browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.analysis.conversations import say, tool_use
from tests.dashboard.awkward import ODD_IDS, Script


def open_incident(visit, demo, **options):
    page = visit(demo, "/sessions?agent=incident-lead", **options)
    with page.expect_navigation():
        page.locator(".cover").first.click()
    return page


def test_any_id_opens(visit, awkward):
    page = visit(awkward, "/sessions")
    titles = (page.get_by_text(f"Odd id {place}", exact=True) for place in range(len(ODD_IDS)))
    for place, url in enumerate([title.evaluate("title => title.closest('a').href") for title in titles]):
        page.goto(url)
        page.keyboard.press("j")
        expect(page.locator("#panel .payload")).to_have_text(f"Odd id {place}")
        expect(page.locator("h1")).to_have_text(f"Odd id {place}")


def test_parallel_agents_have_their_own_lanes(visit, awkward):
    page = visit(awkward, "/sessions/swarm")
    agents = page.locator("a.step .who").all_text_contents()
    lanes = page.locator("a.step circle").evaluate_all("dots => dots.map(dot => dot.getAttribute('cx'))")
    assert len(agents) == 31 * 2 + 30
    assert len(set(zip(agents, lanes, strict=True))) == len(set(lanes)) == 31


def test_a_long_wait_is_folded_and_the_panel_breaks_the_session_down(visit, demo):
    page = open_incident(visit, demo)
    expect(page.locator(".fold")).to_contain_text("waiting for a person")
    wait, rollback = (page.locator(f".bar rect.{kind}").last.bounding_box() for kind in ("human", "tool"))
    assert wait["width"] < rollback["width"]
    assert abs(wait["x"] + wait["width"] - rollback["x"]) < 1
    expect(page.locator("#tally-tool tr:has-text('search_logs') td").nth(1)).to_have_text("2")
    expect(page.locator("#breakdown h2")).to_have_text(["Context", "Models", "Tools"])


def test_keys_walk_the_steps_and_each_has_a_link(visit, demo):
    page = open_incident(visit, demo, permissions=["clipboard-read", "clipboard-write"])
    for key in "jjjjk":
        page.keyboard.press(key)
    expect(page.locator("#panel h2")).to_have_text("get_alert")
    page.click("#panel [data-copy]")
    expect(page.locator("#panel [data-copy] use")).to_have_attribute("href", "#icon-check")
    assert page.evaluate("navigator.clipboard.readText()") == page.url
    page.reload()
    expect(page.locator(".step[aria-current]")).to_contain_text("get_alert")
    page.keyboard.press("e")
    expect(page.locator("#panel .traceback")).to_contain_text("Traceback (most recent call last)")
    page.keyboard.press("r")
    expect(page.locator(".raw")).to_have_count(2)
    assert [json.loads(text)["type"] for text in page.locator(".raw").all_text_contents()] == [
        "tool_use",
        "tool_result",
    ]
    page.keyboard.press("Escape")
    expect(page.locator("#breakdown")).to_be_visible()


def test_a_tool_result_stands_beside_its_call(visit, demo):
    page = open_incident(visit, demo)
    for step, passage in (0, "response"), (1, "new"):  # Where it was asked for, and where it was sent back.
        page.locator(".step:has-text('claude-opus')").nth(step).click()
        exchange = page.locator(f".passage.{passage} .exchange:has-text('get_alert')")
        expect(exchange.locator("section")).to_contain_text(["service", "baseline_ms"])


def test_only_the_new_messages_of_a_long_conversation_are_unfolded(visit, awkward):
    page = visit(awkward, "/sessions/chat")
    page.keyboard.press("/")
    page.keyboard.type("question 299\n")
    expect(page.locator("#panel .speech:visible")).to_have_text(["Question 299", "Answer 299"])
    expect(page.locator(".step[aria-current]")).to_be_in_viewport()
    page.get_by_text("599 earlier messages").click()
    expect(page.locator("#panel .speech:visible")).to_have_count(601)


def test_a_long_session_loads_as_it_is_scrolled(visit, awkward):
    page = visit(awkward, "/sessions/long")
    height = page.evaluate("document.body.scrollHeight")
    for disk in 3210, 4800, 3210:
        page.keyboard.press("e")
        expect(page.locator(".step[aria-current]")).to_contain_text(f"disk {disk} is full")
        expect(page.locator(".step[aria-current]")).to_be_in_viewport()
    page.keyboard.press("End")
    expect(page.get_by_text("main ended")).to_be_in_viewport()
    assert page.locator(".step").count() < 500
    assert page.evaluate("document.body.scrollHeight") == height


def test_bars_compare_lengths_where_times_would_be_slivers(visit, awkward):
    page = visit(awkward, "/sessions/long")
    expect(page.locator(".bar rect").first).to_have_attribute("width", "100.0%")
    page.get_by_role("link", name="Time", exact=True).click()
    expect(page.locator(".bar rect.tool").first).to_have_attribute("width", "0.8%")


def test_inline_images_show_and_remote_ones_do_not_load(visit, awkward):
    page = visit(awkward, "/sessions/images")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    for step, count in ("claude-haiku", 2), ("screenshot", 1):
        page.locator(".step", has_text=step).click()
        expect(page.locator("#panel img")).to_have_count(count)
        expect(page.locator("#panel img").last).to_have_js_property("naturalWidth", 160)
    assert not [url for url in requests if "remote.png" in url]


def test_every_digit_is_shown(visit, awkward):
    page = visit(awkward, "/sessions/images")
    page.locator(".step", has_text="count").click()
    expect(page.locator("#panel")).to_contain_text("9007199254740993")


def test_what_is_missing_is_shown_as_such(visit, awkward):
    page = visit(awkward, "/sessions/partial")
    for step, note in [
        ("secret", "Content was withheld by this setting: record_content"),
        ("download", "Cut when it was recorded, from 12.0 MB."),
        ("lone", "The start of this step was not recorded."),
        ("abandoned", "unfinished"),
    ]:
        page.locator(".step", has_text=step).click()
        expect(page.locator("#panel")).to_contain_text(note)


def test_a_repeated_question_opens_from_the_stream(visit, fresh):
    script = Script("replayed").add("human_wait", input_id="a", prompt="First")
    script.add("human_wait", input_id="a", prompt="Again").publish(fresh.base_dir)
    page = visit(fresh, "/events")
    page.get_by_text("Again", exact=True).click()
    page.get_by_text("Open in its session").click()
    expect(page.locator("#timeline")).to_be_visible()
    expect(page.locator("#panel .payload")).to_have_text("Again")


def test_a_link_by_a_closing_event_selects_its_step(visit, awkward):
    page = visit(awkward, "/events?session=long&search=disk+3210")
    page.locator("[data-row]").get_by_title("Open long").click()
    expect(page.locator(".step[aria-current]")).to_contain_text("disk 3210")
    expect(page.locator(".step[aria-current]")).to_be_in_viewport()


def test_keys_get_past_an_agent_that_has_only_an_end(visit, fresh):
    Script("s").add("agent_end", "lone").tool("next").publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s")
    expect(page.locator("#timeline")).to_be_visible()
    for key in "jj":
        page.keyboard.press(key)
    expect(page.locator("#panel h2")).to_have_text("next")


def test_a_selected_model_call_follows_its_tool(visit, fresh):
    call = {"tool_name": "build", "tool_call_id": "call_1"}
    script = Script("s", 5).add("agent_start").model([say("user", "Build")], [tool_use("build", {})])
    script.add("tool_use", **call, input={}).publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s")
    page.locator(".step", has_text="claude-haiku").click()
    expect(page.locator("#panel .exchange")).to_contain_text("running")
    script.add("tool_result", **call, output="built").publish(fresh.base_dir)
    expect(page.locator("#panel .exchange")).to_contain_text("built")
    expect(page.locator("#panel .exchange")).not_to_contain_text("running")


def test_go_to_error_goes_first_to_what_failed_first(visit, fresh):
    script = Script("s")
    for name in "early", "late":
        script.add("tool_use", tool_name=name, tool_call_id=name)
    for name in "late", "early":
        script.add("tool_result", tool_name=name, tool_call_id=name, error="Broken")
    script.publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s")
    for name in "late", "early", "late":
        page.click("#next-error")
        expect(page.locator("#panel h2")).to_have_text(name)


def test_search_scrolls_the_panel_goes_on_from_the_selection_and_keeps_the_page_still(visit, fresh):
    script = Script("s")
    for number in range(80):
        ending = "a needle" if number % 20 == 0 else "more hay"
        script.tool(f"read-{number}", output="hay\n" * 300 + ending + "\nhay" * 300)
    script.publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s?search=needle")
    expect(page.locator("#panel h2")).to_have_text("read-0")
    found_at = """() => {
        const found = [...CSS.highlights.get("found")];
        const match = found.find((each) => each.startContainer.parentElement.closest("#panel"));
        const range = new Range();
        range.setStart(match.startContainer, match.startOffset);
        range.setEnd(match.endContainer, match.endOffset);
        const { x, y } = range.getBoundingClientRect();
        return document.elementFromPoint(x + 2, y + 2) === match.startContainer.parentElement;
    }"""
    assert page.evaluate(found_at)
    page.locator("a.step", has_text="read-45").click()
    expect(page.locator("#panel h2")).to_have_text("read-45")
    for name in "read-60", "read-0", "read-20", "read-40":
        page.keyboard.press("n")
        expect(page.locator("#panel h2")).to_have_text(name)
        expect(page.locator(".step[aria-current]")).to_be_focused()

    scrolled = page.evaluate("scrollY")
    page.keyboard.type("/something else")
    expect(page.locator("#search")).to_have_value("something else")
    assert page.evaluate("scrollY") == scrolled > 0


@pytest.mark.parametrize("view", ["timeline", "conversation"])
def test_a_running_session_is_followed_only_from_its_end(visit, fresh, view):
    script = Script("s", 300).add("agent_start")

    def work(name, count):
        for number in range(count):
            script.tool(f"{name}-{number}", input=number, output="ok")
        script.publish(fresh.base_dir)
        return page.locator("main").get_by_text(f"{name}-{count - 1}", exact=True)

    page = visit(fresh, f"/sessions/s?view={view}")
    work("first", 60).scroll_into_view_if_needed()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(work("second", 150)).to_be_in_viewport()
    expect(page.locator("#session-status")).to_have_text("running")
    expect(page.locator("#session-status")).to_be_in_viewport()
    expect(work("third", 350)).to_be_in_viewport()  # The conversation has begun a second page.
    page.evaluate("scrollTo(0, 100)")
    work("fourth", 20)
    expect(page.locator("#summary .events")).to_have_text("1,161 events")
    assert page.evaluate("scrollY") == 100


def test_a_very_long_session_has_pages_that_jumps_cross(visit, fresh):
    script = Script("s", 9000).add("agent_start", goal="Long")
    for number in range(10_200):
        script.tool("visit", input=number, **{"error": "Gone"} if number in (5, 10_150) else {"output": "ok"})
    script.add("agent_end").publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s")
    expect(page.locator("#summary .events")).to_have_text("20,402 events")
    for key in "ee":
        page.keyboard.press(key)
    expect(page.locator(".step[aria-current]")).to_contain_text("10150")
    expect(page.locator(".step[aria-current]")).to_be_in_viewport()
    page.keyboard.press("Escape")
    page.reload()
    expect(page.locator("#pages-above")).to_contain_text("Page 2 of 2")
    expect(page.locator("#tally-tool td").nth(1)).to_have_text("200")
    page.keyboard.press("Home")
    expect(page.locator("a.step .gist").nth(0)).to_have_text("Long")
    expect(page.locator("a.step .gist").nth(1)).to_have_text("10000 → ok")


def test_imported_steps_say_what_they_lack_and_agents_show_a_late_goal(visit, fresh):
    script = Script("s").add("agent_start").tool("search", content_withheld="import_content").tool("bare")
    script.add("agent_end", goal="Book a table").publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s")
    expect(page.locator("a.step").first).to_contain_text("Book a table")
    for step, note in ("search", "import again with --content"), ("bare", "hold no content"):
        page.locator("a.step", has_text=step).click()
        expect(page.locator("#panel .cut")).to_contain_text(note)


@pytest.mark.parametrize("width", [390, 1280])
def test_long_ids_answers_and_approvers_can_be_read_whole(visit, fresh, width):
    session_id, answer, approver = "id" * 60, "Yes, but " * 40, "approver." * 12
    script = Script(session_id).add("agent_start").add("human_wait", input_id="1", prompt="May I?")
    script.add("human_input", input_id="1", response=answer, user_id=approver).publish(fresh.base_dir)
    page = visit(fresh, f"/sessions/{session_id}?view=conversation", width=width)
    page.locator(".to-step").last.click()
    expect(page.locator("#panel")).to_contain_text(approver)
    for text in session_id, answer.strip(), approver:
        for element in page.get_by_text(text).all():
            assert element.evaluate("element => element.scrollWidth <= element.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == width
