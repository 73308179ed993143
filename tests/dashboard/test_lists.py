"""The list pages, in a browser."""

import pytest
from playwright.sync_api import expect

from agenteye._base.wording import cost_text, duration_text
from agenteye._model.rows import as_dict
from agenteye.read import Reader
from tests.dashboard.awkward import HOSTILE
from tests.kit import NOW, spool, tool, turn

PAGES = ["/events", "/sessions", "/stats", "/calls", "/errors", "/waiting", "/rejected"]


def column(page, heading, table="table"):
    """The texts under a heading."""
    headings = [text.strip() for text in page.locator(f"{table} th").all_text_contents()]
    cells = page.locator(f"{table} td:nth-child({headings.index(heading) + 1})")
    return [" ".join(text.split()) for text in cells.all_text_contents()]


def choose(page, menu, option):
    page.click(f"#menu-{menu} summary")
    with page.expect_navigation():
        page.locator(f"#menu-{menu}").get_by_role("link", name=option, exact=True).click()


def follow(page, target):
    with page.expect_navigation():
        page.locator(target).first.click()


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


def test_sessions_sort_and_filter_by_cost_and_custom_fields(visit, demo):
    page = visit(demo, "/sessions?status=success")
    follow(page, "th >> text=Cost")
    costs = [float(text.strip("$+")) for text in column(page, "Cost")]
    assert costs == sorted(costs, reverse=True)
    follow(page, "th >> text=tenant")
    tenants = column(page, "tenant")
    assert tenants == sorted(tenants)
    assert len(set(tenants)) > 1
    choose(page, "more", "tenant-us-1")
    assert set(column(page, "tenant")) == {"tenant-us-1"}


def test_a_two_character_chinese_search(visit, awkward):
    assert column(visit(awkward, "/sessions?search=图片"), "Session") == ["images"]


@pytest.mark.parametrize("by", ["model", "agent", "tenant"])
def test_the_breakdown_shows_what_the_store_counts(visit, demo, by):
    with Reader(demo.base_dir) as reader:
        rows = list(map(as_dict, reader.stats(by)))
    page = visit(demo, f"/stats?by={by}")
    names = by.capitalize(), "Calls", "p95", "Cost"
    assert set(zip(*(column(page, name) for name in names), strict=True)) == {
        (row[by], str(row["calls"]), duration_text(row["p95_ms"]), cost_text(row)) for row in rows
    }
    expect(page.locator(".chart h2")).to_have_text(["Calls", "Failure rate", "p95 latency", "Tokens", "Cost"])


def test_the_breakdown_leads_to_the_calls_and_on_to_a_step(visit, demo):
    page = visit(demo, "/stats?by=tool")
    counts = page.locator(".chart a title").first.text_content().splitlines()[1:]
    follow(page, ".chart a")
    expect(page.locator("[data-row]")).to_have_count(sum(int(line.split(": ")[1]) for line in counts))
    page.go_back()
    failures = page.locator("tr:has-text('track_parcel') a.alarm").text_content()
    follow(page, "tr:has-text('track_parcel') a.alarm")
    assert column(page, "Status") == ["failed"] * int(failures)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("#panel .failure")).to_contain_text("the carrier did not answer")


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
    assert set(column(page, "By", "#answered")) == {"on-call-sre", "support-lead"}
    assert set(column(page, "Answer", "#answered")) == {"approve", "reject"}
    assert all("m" in took for took in column(page, "Took", "#answered"))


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
    for path in *PAGES, "/stats?by=tool", "/stats?by=agent", f"/sessions/{HOSTILE[:30]}":
        page.goto(awkward.url + path + ("?search=hacked" if path in ("/calls", "/events") else ""))
        assert HOSTILE[:20] in page.locator("#page").text_content()
        assert_inert()


def test_no_page_is_wider_than_a_phone(visit, awkward):
    page = visit(awkward, "/sessions", width=390)
    for path in *PAGES, "/sessions/swarm", "/stats?by=agent":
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


def test_filters_and_groups_take_names_as_they_are_meant(visit, fresh, home):
    fields = {"kind": "refund", "tenant_id": "acme"} | {f"z{number:02}": number for number in range(25)}
    mine = {"agent": "Research, then write", **fields}
    spool(
        home,
        turn(NOW - 9, NOW - 1, **mine)
        + tool(NOW - 8, NOW - 7, **mine)
        + turn(0, 1, agent="Research", session="x"),
    )
    page = visit(fresh, "/sessions")
    expect(page.locator("[data-row]")).to_have_count(2)
    page.reload()
    choose(page, "agent", "Research, then write")
    assert column(page, "Session") == ["s"]
    expect(page.locator("#menu-agent a")).to_have_text(["Research", "Research, then write"])
    assert column(visit(fresh, "/sessions?where=tenant_id+%3D+acme"), "Session") == ["s"]
    page = visit(fresh, "/stats")
    expect(page.get_by_role("link", name="z24", exact=True)).to_have_count(1)
    follow(page, "text=field:kind")
    assert column(page, "Field:kind") == ["refund"]
