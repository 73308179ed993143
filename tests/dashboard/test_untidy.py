"""Pages on untidy data: each says what happened, and each link leads to what it names."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.backends import wait_for
from tests.commands import command
from tests.dashboard.awkward import Script
from tests.dashboard.browsing import choose, column, enter, follow
from tests.dashboard.running import dashboard
from tests.dashboard.untidy import TRACEBACK, TYPED, publish_untidy
from tests.server.rig import server

CHAT = "?view=conversation"
RELEASES = "/compare?environment=releases&field=release"


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untidy")
    publish_untidy(folder)
    with dashboard("ui", "--home", folder) as running:
        running.wait_until_indexed()
        yield running


@pytest.fixture(scope="module")
def shared_page(browser, untidy):
    with browser.new_context(timezone_id="Asia/Kolkata") as context:
        page = context.new_page()
        page.goto(untidy.link)
        expect(page.locator("#page")).to_have_attribute("data-zone", re.compile("Asia/"))
        yield page


@pytest.fixture
def go(shared_page, untidy):
    """Open an address in the one tab that these tests share, which is in Kolkata."""

    def open_page(path, width=1440):
        shared_page.set_viewport_size({"width": width, "height": 800})
        shared_page.goto(untidy.url + path)
        return shared_page

    yield open_page
    assert not shared_page.page_errors()


def query_of(page):
    return {name: values[-1] for name, values in parse_qs(urlsplit(page.url).query).items()}


def saved(page, menu, link, path):
    page.click(f"#{menu} summary")
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    download.value.save_as(path)
    return download.value.suggested_filename


def test_what_a_person_typed_is_shown_as_typed(go):
    page = go(f"/sessions/typed{CHAT}")
    assert page.locator(".said").inner_text() == TYPED
    expect(page.locator(".speech strong")).to_have_text("Yes")
    page.locator(".to-step").last.click()
    assert page.locator("#panel .said").inner_text() == TYPED
    assert "view=conversation" in page.locator("#panel a[data-copy]").get_attribute("href")
    page.locator(".to-step").first.click()
    assert page.locator("#panel .payload .text").inner_text() == TYPED
    go("/turns?session=typed").click(".cover")
    assert page.locator("#panel .payload .text").inner_text() == TYPED


def test_pages_and_the_shared_file_tell_each_thing_once_with_its_result(go, untidy):
    said, calls = [], []
    for number in 1, 2:
        page = go(f"/sessions/busy-turn{CHAT}&page={number}")
        said += page.locator(".speech").all_text_contents()
        calls += page.locator(".exchange .gist").all_text_contents()
    assert [text.strip() for text in said] == [
        f"{w} {n}" for n in range(1, 11) for w in ("Question", "Answer")
    ]
    assert [text.partition(" → ")[2] for text in calls] == [f"c{number}" for number in range(550)]
    file = untidy.get("/export?id=busy-turn").text.partition('<div id="timeline">')[0]
    assert (file.count(">Question 3<"), file.count("<h4>Result</h4>"), file.count("No result")) == (1, 550, 0)


def test_parallel_runs_are_apart_and_every_tool_says_how_it_went(go, tmp_path):
    page = go(f"/sessions/workers{CHAT}")
    expect(page.locator(".delegate .role")).to_have_text(["worker"] * 3)
    expect(page.locator(".delegate .name")).to_have_text(["a1", "a2", "b1", "b2", "c1", "c2"])
    expect(page.locator(".exchange", has_text="slow").locator(".status")).to_have_text("running")
    told = page.locator(".exchange", has_text="build").locator("section .text").all_text_contents()
    assert told[-3:] == ["Failed:\n  a.c\n  b.c", TRACEBACK, "3 of 4 built"]

    saved(page, "share", "As recorded", tmp_path / "shared.html")
    page.goto((tmp_path / "shared.html").as_uri())
    assert page.locator(".traceback").text_content().strip() == TRACEBACK
    expect(page.locator("#chat")).to_contain_text("This file leaves out 10,000 more characters")


def test_a_conversation_without_content_says_so(go):
    expect(go(f"/sessions/silent{CHAT}").locator(".turn .cut")).to_contain_text("No content was recorded")


def test_failed_attempts_are_folded_into_the_call_that_they_led_to(go):
    page = go("/sessions/retried")
    call = page.locator("a.step", has_text="claude-haiku")
    expect(call).to_contain_text(["2× retried"])
    call.click()
    expect(page.locator("#panel .attempts a")).to_have_text(["Overloaded: 529", "RateLimit: 429"])
    follow(page, "#panel .attempts a")
    expect(page.locator("#panel")).to_contain_text("It was sent again")
    expect(call).to_have_attribute("aria-current", "true")
    expect(go(f"/sessions/retried{CHAT}").locator(".retries summary")).to_have_text(
        ["Sent again after 2 failed attempts"]
    )


def test_a_test_case_is_the_masked_export_that_its_lines_name(go, untidy, tmp_path):
    page = go("/sessions/retried")
    name = saved(page, "case", "Save as a test case", tmp_path / "case")
    case = (tmp_path / "case").read_text()
    command("export", "retried", "--to", tmp_path / "cases", "--home", untidy.base_dir)
    assert case == (tmp_path / "cases" / name).read_text()
    assert "Zq7x" not in case
    assert all(f"tests/cases/{name}" in text for text in page.locator("#case pre").all_text_contents())


def test_waiting_shows_all_of_oversight_and_downloads_it(go, untidy):
    page = go("/waiting?environment=oversight")
    assert column(page, "Decision", "#decided") == ["stopped", "paused", "denied", "yes"]
    assert column(page, "By", "#decided") == ["cy", "bo", "hook guard", "ana"]
    assert column(page, "About", "#decided")[0] == "wrong customer refund"
    with page.expect_download() as download:
        page.click("text=Download CSV")
    printed = command("oversight", "--csv", "--environment", "oversight", "--home", untidy.base_dir)
    assert download.value.path().read_text("utf-8") == printed
    assert "'=1+1" in printed


def test_compare_puts_the_older_first_and_judges_only_what_it_knows(go, untidy):
    page = go(RELEASES)
    expect(page.locator("#menu-a summary b, #menu-b summary b")).to_have_text(["2.9.0", "2.10.0"])
    expect(page.locator("#metric-hallucinated .verdict")).to_have_text("rose")
    expect(page.locator("#metric-cost_usd .verdict")).to_have_text("no verdict")
    expect(page.locator(":is(#metric-hallucinated, #metric-cost_usd) :is(.better, .worse)")).to_have_count(0)
    expect(page.locator("#left-out")).to_contain_text("18 of 36 in B")
    expect(page.locator("#changes del")).to_contain_text(["Never refund gift cards."])
    expect(page.locator("#changes ins")).to_contain_text(["Be warm."])
    assert "Be warm." not in untidy.get(RELEASES).text  # The table does not wait for that.
    assert "Be warm." in untidy.get(f"{RELEASES}&changes=1").text  # The link for a browser without scripts.
    follow(page, "#swap")
    expect(page.locator("#changes del")).to_contain_text(["Be warm."])
    assert "no turn of <bdi>3.0</bdi> was compared" in untidy.get(f"{RELEASES}&a=2.9.0&b=3.0").text
    expect(page.locator("#metric-hallucinated .verdict")).to_have_text("fell")


def test_any_of_many_values_can_be_compared(go, untidy):
    script = Script("many-values")
    for number in range(130):
        script.add("note", build=f"b{number}")
    script.publish(untidy.base_dir)
    page = go("/compare?field=build")
    expect(page.locator("#values option")).to_have_count(130)
    enter(page, "a", "a", "b0")
    expect(page.locator("#menu-a summary b")).to_have_text("b0")


def test_a_case_leads_to_its_turn(go):
    page = go(f"{RELEASES}&pair_by=task")
    case = page.locator("#cases .cover", has_text=re.compile("-2$")).first
    task = case.text_content()
    case.click()
    expect(page.locator("#panel .fields")).to_contain_text(task)
    expect(page.locator("#panel .fields")).to_contain_text("2.10.0")


def test_typed_times_hold_together_and_mean_the_same_in_another_zone(go, visit, untidy):
    page = go("/events?environment=spring")
    page.click("#menu-time summary")
    page.get_by_label("From").fill("2026-03-07 01:00")
    page.get_by_label("To", exact=True).fill("2026-03-08 01:00")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_label("From")).to_have_value("2026-03-07 01:00")
    rows = "rows => rows.map(row => row.id)"
    here = page.locator("[data-row]").evaluate_all(rows)
    abroad = visit(untidy, page.url.removeprefix(untidy.url), timezone_id="America/Los_Angeles")
    expect(abroad.locator("#page")).to_have_attribute("data-zone", "America/Los_Angeles")
    assert len(here) == 4
    assert abroad.locator("[data-row]").evaluate_all(rows) == here

    for typed, kept in ("14:30", r".*T14:30:00\+05:30"), ("15 min", "15 min"):
        enter(go("/sessions"), "time", "since", typed)
        assert re.fullmatch(kept, query_of(page)["since"])
        expect(page.locator("#sessions")).to_be_visible()


def test_cells_and_points_lead_to_their_calls_and_a_new_period_replaces_theirs(go):
    page = go("/stats?environment=flaky_tool&by=tool&across=region&show=failures")
    follow(page, "tbody td.number a")
    expect(page.locator("#count")).to_have_text("13 calls")
    assert column(page, "Status") == ["failed"] * 13

    def follow_point(text):
        chart = go("/stats?environment=flaky_tool&by=tool&since=3h").locator(
            ".chart", has_text="Failure rate"
        )
        go(chart.locator("a.mark", has_text=text).first.get_attribute("href"))
        return set(column(page, "Status"))

    assert follow_point(": 0%") == {"success"}
    assert follow_point(": 100%") == {"failed"}
    choose(page, "time", "Last 7 days")
    assert "where" not in query_of(page)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "America/Los_Angeles"])
@pytest.mark.parametrize("path", ["/stats?by=tool", "/events?type=tool_use"])
def test_buckets_are_the_viewers_hours_and_days(go, path, zone):
    page = go(f"{path}&environment=spring&since=2026-03-01&until=2026-04-20&tz={zone}")
    columns = page.locator(".plot").first.locator("a.column")
    links = columns.evaluate_all("all => all.map(each => each.getAttribute('href'))")
    for link in links:
        assert all(re.search(r"T(00|06|12|18):00:00", parse_qs(link)[end][0]) for end in ("since", "until"))
    title = columns.nth(1).locator("title").text_content().splitlines()[0]
    assert re.fullmatch(r"(2026-03-0\d|Mar \d)( \d\d:00:00 – \d\d:00:00)?", title)
    assert (" – " in title) == ("events" in path)


def test_an_event_from_the_future_does_not_squeeze_the_charts(go):
    for since in "", "&since=1h":
        page = go(f"/events?session=skewed{since}")
        expect(page.locator("figcaption")).to_contain_text("1 dated in the future")
        assert page.locator(".histogram a.column").count() >= 2
    assert go("/stats?by=tool&since=3h").locator(".plot").first.locator("a.column").count() >= 3


def test_failed_has_one_meaning(go):
    page = go("/events?session=skewed&failed=false")
    expect(page.locator("[data-row]")).to_have_count(7)
    marked = page.locator("[data-row]:has(.status.failed)").evaluate_all("rows => rows.map(row => row.id)")
    follow(page, "#toggle-failed")
    assert page.locator("[data-row]").evaluate_all("rows => rows.map(row => row.id)") == marked
    assert len(marked) == 2


def test_lists_are_sorted_as_they_are_shown(go):
    page = go("/sessions?environment=titles&sort=goal&order=asc")
    expect(page.locator(".cover bdi")).to_have_text(["apple", "Apricot", "banana", "Cherry"])
    solved = list(map(float, column(go("/turns?environment=releases&sort=solved"), "solved")))
    assert len(solved) == 72
    assert solved == sorted(solved, reverse=True)


def test_errors_findings_and_filters_say_what_they_know(go):
    expect(go("/errors?session=skewed").locator("[data-row]")).to_contain_text(["2 different messages"])
    for text in "LOOP", "pending":  # A finding's own word, and one of its session's.
        page = go(f"/findings?environment=polling&search={text}")
        expect(page.locator(".found")).to_have_text(["loop"])
    expect(go("/findings?search=absent").locator(".nothing")).to_contain_text("No findings match")
    follow(go("/sessions?where=tenant=acme"), ".tip a >> text=tenant_id")
    expect(page.locator("[data-row]")).to_have_count(24)


@pytest.mark.parametrize("path", ["/sessions", "/turns", "/stats"])
def test_a_phone_shows_costs_sorts_and_can_sign_out(go, path):
    page = go(f"{path}?environment=releases", width=375)
    choose(page, "sort", "Costliest")
    expect(page.locator("th[aria-sort]")).to_have_text("Cost")
    expect(page.locator("th[aria-sort]")).to_be_visible()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_an_erased_row_goes_though_it_is_selected_and_older_events_go_on_without_it(go, untidy):
    for session_id, seconds_ago, count in ("kept", 900, 5), ("erased", 800, 100):
        script = Script(session_id, seconds_ago)
        for _ in range(count):
            script.add("note", text=f"Words of the {session_id}", environment="erasing")
        script.publish(untidy.base_dir)
        command("status", "--home", untidy.base_dir)  # A link with no time goes by the order of storing.
    wait_for(lambda: "105 events" in untidy.get("/events?environment=erasing").text, "the events")
    page = go("/events?environment=erasing")
    older = page.get_by_role("link", name="Older").get_attribute("href")
    page.keyboard.press("j")
    expect(page.locator("#panel")).to_contain_text("Words of the erased")
    command("erase", "--session", "erased", "--yes", "--home", untidy.base_dir)
    expect(page.locator("#page")).not_to_contain_text("Words of the erased")
    for link in older, older.partition("&before_time")[0]:
        expect(go(link).locator("[data-row]")).to_have_count(5)


def test_the_histogram_can_count_all(visit, fresh):
    script = Script("s", 70_000)
    for number in range(50_600):
        script.add("note", after=0.001 if number < 500 else 1)
    script.publish(fresh.base_dir)
    wait_for(lambda: "The newest 50,000" in fresh.get("/events").text, "the events")
    page = visit(fresh, "/events")
    follow(page, "text=Count all")
    expect(page.locator("figcaption h1")).to_have_text("50,600 events")
    assert int(page.locator("a.column title").first.text_content().split()[-1].replace(",", "")) >= 500


def test_a_new_server_says_how_to_send_from_another_host(browser):
    with server() as running, browser.new_context() as context:
        page = context.new_page()
        page.goto(running.link)
        expect(page.locator("#forward")).to_contain_text(f"agenteye collect --forward {running.url}/events")
        expect(page.locator("main")).not_to_contain_text("base_dir")
