"""The list pages, in a browser."""

import re
from datetime import datetime

from playwright.sync_api import expect

from agenteye._store.queries.spool import LARGE_FILES
from tests.dashboard.awkward import HOSTILE, Script, publish
from tests.dashboard.browsing import choose, column, enter, follow
from tests.dashboard.running import dashboard

PAGES = ["/events", "/sessions", "/turns", "/stats", "/calls", "/errors", "/waiting", "/rejected"]
IS_CUT = "cell => cell.scrollWidth > cell.clientWidth"


def test_the_printed_link_opens_the_sessions(browser, demo):
    with browser.new_page() as page:
        page.goto(demo.link)
        assert page.url == f"{demo.url}/sessions"
        expect(page.locator("[data-row]")).to_have_count(100)


def test_filters_stack_and_live_in_the_url(visit, demo):
    page = visit(demo, "/events")
    choose(page, "environment", "prod")
    choose(page, "environment", "staging")
    choose(page, "type", "tool_use")
    assert page.url.endswith("/events?environment=prod,staging&type=tool_use")
    choose(page, "environment", "prod")
    page.keyboard.press("/")
    with page.expect_navigation():
        page.keyboard.type("GET_ORDER\n")
    assert set(column(page, "Environment")) == {"staging"}
    assert set(column(page, "Type")) == {"tool_use"}
    assert all(line.startswith("tool_use get_order") for line in column(page, "Event"))
    follow(page, "#top >> text=Sessions")
    assert set(column(page, "Environment")) == {"staging"}
    follow(page, "text=Clear")
    assert page.url.endswith("/sessions")


def test_events_are_newest_first_and_pages_do_not_overlap(visit, demo):
    page = visit(demo, "/events")
    ids = []
    for _ in range(2):
        ids += page.locator("[data-row]").evaluate_all("rows => rows.map(row => +row.id.slice(6))")
        follow(page, "text=Older")
    assert ids == list(range(ids[0], ids[0] - 200, -1))


def test_a_bar_of_the_histogram_leads_to_its_events(visit, demo):
    page = visit(demo, "/events")
    counts = page.locator(".histogram a title").first.text_content().splitlines()[1:]
    follow(page, ".histogram a")
    expect(page.locator("h1")).to_have_text(f"{sum(int(line.split(': ')[1]) for line in counts)} events")


def test_an_event_leads_to_its_step(visit, demo):
    page = visit(demo, "/events?type=hook_completed&search=deny")
    page.keyboard.press("j")
    expect(page.locator("#panel")).to_contain_text("DROP is not allowed")
    follow(page, "text=Open in its session")
    expect(page.locator(".step[aria-current]")).to_contain_text("sql-policy")


def test_a_session_without_a_goal_is_titled_by_its_first_message(visit, fresh):
    for script in Script("with an agent").add("agent_start"), Script("without"):
        for said in "First words", "Later words":
            script.model([{"role": "user", "content": said}], "Hello").add("agent_end")
        script.publish(fresh.base_dir)
    expect(visit(fresh, "/sessions").locator(".cover bdi")).to_have_text(["First words"] * 2)


def test_a_finding_is_marked_and_leads_to_its_step(visit, releases):
    page = visit(releases, "/sessions")
    expect(page.locator(".found")).to_have_text(["loop"])
    follow(page, ".found")
    expect(page.locator("#panel h2")).to_have_text("find_order")


def test_sessions_sort_and_filter_by_cost_and_custom_fields(visit, demo):
    page = visit(demo, "/sessions?status=success")
    follow(page, "th >> text=Cost")
    costs = [float(text.strip("$+")) for text in column(page, "Cost")]
    assert costs == sorted(costs, reverse=True)
    page.click("#menu-more summary")
    follow(page, "#menu-more h3:has-text('tenant') >> text=Sort")
    tenants = column(page, "tenant")
    assert tenants == sorted(tenants)
    assert len(set(tenants)) > 1
    choose(page, "more", "tenant-us-1")
    assert set(column(page, "tenant")) == {"tenant-us-1"}


def test_a_two_character_chinese_search(visit, awkward):
    assert column(visit(awkward, "/sessions?search=图片"), "Session") == ["images"]


def test_errors_are_grouped_and_lead_to_the_step(visit, awkward):
    page = visit(awkward, "/errors?session=long")
    assert column(page, "Count") == ["2"]
    follow(page, ".cover")
    expect(page.locator(".step[aria-current]")).to_be_in_viewport()
    expect(page.locator("#panel .failure")).to_have_text("OSError: disk 4800 is full")


def test_waiting_shows_who_answered_what_and_how_fast(visit, demo):
    page = visit(demo, "/waiting")
    assert column(page, "Options", "#pending") == ["approve reject"]
    expect(page.locator("#top .badge")).to_have_text("1")
    decided = zip(*(column(page, name, "#decided") for name in ("Decision", "By", "Took")), strict=True)
    answers = [row for row in decided if not row[0].startswith(("denied", "paused", "resumed", "stopped"))]
    assert {who for _, who, _ in answers} == {"developer", "on-call-sre", "support-lead"}
    assert {answer for answer, _, _ in answers} >= {"approve", "reject"}
    assert all(re.fullmatch(r"[\d.m]+s", took) for _, _, took in answers)


def test_rejected_lines_are_shown_as_such(visit, awkward):
    page = visit(awkward, "/sessions")
    follow(page, "text=1 rejected line")
    expect(page.locator("tbody")).to_contain_text('{"torn": "<script>')
    expect(page.locator("tbody")).to_contain_text("not JSON")


def test_hostile_text_stays_text_even_without_the_policy(visit, awkward):
    page = visit(awkward, "/sessions?search=hacked", bypass_csp=True)

    def assert_inert():
        assert page.evaluate("window.hacked") is None
        expect(page.locator("body script, img[src=x], a[href^=javascript]")).to_have_count(0)

    follow(page, ".cover")
    expect(page.locator("#panel")).to_contain_text(HOSTILE[:40])
    for _ in range(page.locator("[data-row]").count() - 1):
        with page.expect_response("**part=panel*"):
            page.keyboard.press("j")
        expect(page.locator("#panel")).to_contain_text(HOSTILE[:40])
        assert_inert()
    others = "/stats?by=tool", "/stats?by=agent&across=tool", "/compare?field=agent"
    for path in *PAGES, *others, f"/sessions/{HOSTILE[:30]}":
        page.goto(awkward.url + path + ("?search=hacked" if path in ("/calls", "/events", "/turns") else ""))
        assert HOSTILE[:20] in page.locator("#page").text_content()
        assert_inert()


def test_no_page_is_wider_than_a_phone(visit, awkward):
    page = visit(awkward, "/sessions", width=390)
    for path in *PAGES, "/sessions/swarm", "/stats?by=agent", "/stats?by=tool&across=agent", "/compare?at=5m":
        page.goto(awkward.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path


def test_the_theme_follows_the_system_until_it_is_switched(visit, demo):
    page = visit(demo, "/errors", color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 19, 22)")
    page.click("#theme")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_pages_work_without_scripts(visit, demo):
    page = visit(demo, "/sessions?agent=db-operator", java_script_enabled=False)
    follow(page, ".cover")
    follow(page, ".step:has-text('sql-policy')")
    expect(page.locator("#panel")).to_contain_text("deny")


def test_failures_can_be_picked_out_of_the_events(visit, releases):
    page = visit(releases, "/events")
    follow(page, "#filters >> text=Failed")
    expect(page.locator("h1")).to_have_text("15 events")
    assert all("took too long" in line for line in column(page, "Event"))


def test_an_error_group_leads_to_every_member(visit, releases):
    page = visit(releases, "/errors")
    follow(page, "text=All 15")
    assert len(set(column(page, "Session"))) == 15
    expect(page.locator("#top [aria-current]")).to_have_text("Errors")


def test_times_are_shown_and_typed_in_the_viewers_zone(visit, fresh):
    for name, utc in ("early", "2026-04-01T02:00Z"), ("late", "2026-04-01T04:00Z"):
        script = Script(name)
        script.at = datetime.fromisoformat(utc).timestamp()
        script.add("agent_start", after=0).publish(fresh.base_dir)
    page = visit(fresh, "/events?agent=main", timezone_id="Asia/Tokyo")
    expect(page.locator("tbody time")).to_contain_text(["13:00:00", "11:00:00"])
    enter(page, "time", "since", "2026-04-01 12:00")
    assert column(page, "Session") == ["late"]
    Script("now", 0).add("agent_start").publish(fresh.base_dir)
    enter(page, "time", "since", "today")
    expect(page.locator("[data-row] .id")).to_have_text(["now"])
    page.goto(f"{fresh.url}/events?session=late&tz=America/New_York")
    expect(page.locator("tbody time")).to_contain_text("00:00:00")


def test_a_mistyped_filter_can_be_corrected_without_losing_the_others(visit, releases):
    page = visit(releases, "/sessions?where=release=v1")
    enter(page, "time", "since", "teatime")
    expect(page.locator("main")).to_contain_text("is not a time")
    page.fill("input[name=since]", "1d")
    follow(page, "text=Try again")
    assert column(page, "release") == ["v1"] * 30


def test_filters_mean_what_was_meant(visit, fresh):
    for number, agent in enumerate(["Research, then write", "Research"] * 15):
        Script(f"s{number}").add("agent_start", agent, tenant_id=f"t{number:02}").publish(fresh.base_dir)
    page = visit(fresh, "/sessions")
    expect(page.locator("[data-row]")).to_have_count(30)
    choose(page, "agent", "Research, then write")
    expect(page.locator("[data-row]")).to_have_count(15)
    expect(page.locator("#menu-agent a")).to_have_text(["Research", "Research, then write"])
    enter(page, "more", "where", "tenant_id = t04")
    assert column(page, "Session") == ["s4"]
    expect(page.locator("#menu-more a", has_text="t19")).to_have_count(1)
    expect(page.locator("#menu-more a", has_text="All values")).to_have_count(1)


def test_at_1280_pixels_ids_and_the_filtered_column_can_be_read(visit, releases):
    page = visit(releases, "/sessions?where=tenant_id=tenant-7", width=1280)
    expect(page.locator("th", has_text="tenant_id")).to_be_visible()
    session_id = page.locator("td.id").first
    expect(session_id).to_be_visible()
    assert len(session_id.text_content()) == 30
    assert not session_id.evaluate(IS_CUT)


def test_waiting_shows_pauses_expired_waits_and_all_that_was_said(visit, fresh):
    answer = "Yes, but only because this customer has been with us for eleven years, so make a note of it."
    approver = "someone.with.a.long.address@support.example.com"
    asked = Script("s").add("human_wait", input_id="1", prompt="Refund 10?")
    asked.add("human_wait", input_id="1", prompt="Refund 9,000?")
    asked.add("human_input", input_id="1", response=answer, user_id=approver)
    asked.add("human_input", input_id="1", response="No", user_id="second")
    paused = Script("p").add("agent_start").add("agent_pause", pause_id="1", reason="Out of budget")
    old = Script("old", 31 * 86400).add("human_wait", input_id="1", prompt="Anyone?")
    for script in old, paused, asked:
        script.publish(fresh.base_dir)
    page = visit(fresh, "/waiting", width=1280)
    expect(page.locator("#pending")).to_contain_text("paused Out of budget")
    expect(page.locator("#expired")).to_contain_text("Anyone?")
    cells, question = page.locator("#decided td"), "Refund 10? then: Refund 9,000?"
    expect(cells).to_contain_text([question, "No", "second", question, answer, approver])
    assert not any(cell.evaluate(IS_CUT) for cell in cells.all())


def test_every_rejected_line_can_be_read_whole(visit, fresh):
    lines = [f"line {number} {'x' * 2000} the end of {number}" for number in range(150)]
    publish(fresh.base_dir, "\n".join(lines) + "\n")
    page = visit(fresh, "/rejected")
    follow(page, "a:text-is('Next')")
    page.locator(".cover").last.click()
    expect(page.locator("#panel pre")).to_have_text(lines[0])


def test_a_large_spool_is_pointed_out(visit, home):
    (home / "events").mkdir(parents=True)
    for number in range(LARGE_FILES):
        (home / "events" / f"event-{number}.jsonl").touch()
    with dashboard("ui") as server:
        expect(visit(server, "/sessions").locator("#notices")).to_contain_text("collect --local --once")
