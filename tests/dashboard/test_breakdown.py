"""The breakdown, its charts, and the calls that they lead to."""

import html
import re
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect

from agenteye._base.wording import cost_text, duration_text
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages import breakdown
from agenteye._dashboard.pages import page as pages
from agenteye._dashboard.pages.page import RECENT_ERRORS
from agenteye._explorer import Explorer
from agenteye._model.rows import as_dict
from agenteye.read import Reader
from tests.dashboard.awkward import Script
from tests.dashboard.browsing import choose, column, follow
from tests.dashboard.running import dashboard


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """Seven tools, the sixth busiest of which fails. Some calls last through several of a chart's buckets."""
    folder = tmp_path_factory.mktemp("tools")
    fields = {"kind": "chat", "day": "Monday", **{f"field_{number:02}": "set" for number in range(25)}}
    for rank in range(7):
        script = Script(f"s{rank}", 3000).add("agent_start", **fields)
        for _ in range(16 - 2 * rank):
            failure = {"error": "OSError: down"} if rank == 5 else {}
            script.tool(f"tool{rank}", seconds=400 if rank >= 5 else 150, **failure)
        script.add("agent_end").publish(folder)
    with dashboard("ui", "--home", folder) as running:
        running.wait_until_indexed()
        yield running


def cost(row):
    return cost_text(row) if row["model_calls"] else "\N{EN DASH}"


def chart(page, title):
    return page.locator(".chart", has=page.get_by_role("heading", name=title, exact=True))


@pytest.mark.parametrize("by", ["model", "agent", "tenant"])
def test_the_breakdown_shows_what_the_store_counts(visit, demo, by):
    with Reader(demo.base_dir) as reader:
        rows = list(map(as_dict, reader.stats(by)))
    page = visit(demo, f"/stats?by={by}")
    names = by.capitalize(), "Calls", "p95", "Cost"
    assert set(zip(*(column(page, name) for name in names), strict=True)) == {
        (row[by] or "(not set)", f"{row['calls']:,}", duration_text(row["p95_ms"]), cost(row)) for row in rows
    }
    expect(page.locator("tfoot td").nth(2)).to_have_text(f"{sum(row['calls'] for row in rows):,}")
    titles = ["Calls", "Failure rate", "p95 latency", "Tokens", "Cost"]
    expect(page.locator(".chart h2")).to_contain_text(titles)


@pytest.mark.parametrize("query", ["", "sort=p95_ms", "sort=name&order=asc&page=2", "across=tool"])
def test_a_page_of_very_many_groups_keeps_those_that_it_shows(demo, monkeypatch, query):
    def shown():
        address = Address("/stats", parse_qsl(f"by=session&since=all&{query}"))
        with Explorer(demo.base_dir, live=False) as reader:
            context = breakdown.breakdown(reader, address).context
        return [context.get(name) for name in ("groups", "most_calls", "total", "table", "charts", "colours")]

    monkeypatch.setattr(pages, "PAGE_SIZE", 3)
    of_all = shown()
    monkeypatch.setattr(breakdown, "_GROUPS_AT_ONCE", 4)
    assert shown() == of_all


def test_failures_lead_to_their_calls_and_on_to_a_step(visit, tools):
    page = visit(tools, "/stats?by=tool")
    follow(page, "tbody a.alarm")
    assert column(page, "Status") == ["failed"] * 6
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("#panel")).to_contain_text("OSError: down")


def test_each_chart_draws_its_own_worst_and_a_point_leads_to_that_tool_alone(visit, tools):
    page = visit(tools, "/stats?by=tool")
    expect(chart(page, "Calls").locator(".legend")).not_to_contain_text("tool5")
    expect(chart(page, "p95 latency").locator(".legend")).to_contain_text("tool5")
    expect(chart(page, "Failure rate").locator(".legend li")).to_have_text(["tool5"])
    with page.expect_navigation():
        chart(page, "p95 latency").locator(".mark", has_text="tool0").first.click()
    assert {call.split()[0] for call in column(page, "Call")} == {"tool0"}


@pytest.mark.parametrize(
    "query", ["by=tool", "by=tool&since=2222s&until=777s", "by=agent&type=agent_start", "by=tool&failed=1"]
)
def test_every_bar_leads_to_exactly_the_calls_that_it_counts(tools, query):
    calls_chart = tools.get(f"/stats?{query}").text.split("</figure>")[0]
    bars = re.findall(r'<a class="(?:column|mark)" href="(.*?)".*?<title>(.*?)</title>', calls_chart, re.S)
    assert bars
    for link, title in bars[:16] + bars[16:][-4:]:
        counted = sum(int(line.rpartition(": ")[2]) for line in title.splitlines()[1:])
        calls = tools.get(html.unescape(link)).text
        assert calls.count("data-row") == counted, link
        assert ('aria-label="agent"' in calls) == ("agent_start" in query)


def test_the_table_sorts(visit, tools):
    page = visit(tools, "/stats?by=tool")
    follow(page, "th >> text=Rate")
    assert column(page, "Tool")[0] == "tool5"
    follow(page, "th a >> text=Calls")
    follow(page, "th a >> text=Calls")
    assert column(page, "Calls") == ["4", "6", "8", "10", "12", "14", "16"]


@pytest.mark.parametrize(
    ("option", "group"), [("kind (field)", "chat"), ("day (field)", "Monday"), ("field_24", "set")]
)
def test_every_field_can_be_grouped_by(visit, tools, option, group):
    page = visit(tools, "/stats")
    choose(page, "by", option)
    expect(page.locator(".cover")).to_have_text([group])
    follow(page, ".cover")
    expect(page.locator("[data-row]")).to_have_count(70)


def test_a_two_way_table_adds_up_and_leads_to_a_cells_calls(visit, releases):
    page = visit(releases, "/stats?by=tool")
    choose(page, "across", "release")
    assert [column(page, name) for name in ("v1", "v2", "Total")] == [["30", "–"], ["33", "15"], ["63", "15"]]
    expect(page.locator("tfoot td")).to_have_text(["Total", "48", "30", "78"])
    choose(page, "show", "Failure rate")
    assert column(page, "v2") == ["0%", "100%"]
    follow(page, "tbody td.number a")
    assert [name[:2] for name in column(page, "Session")] == ["v2"] * 33


def test_scores_have_a_column_and_a_chart(visit, releases):
    with Reader(releases.base_dir) as reader:
        means = [f"{row.scores['helpful']:.2g}" for row in reader.stats("release")]
    page = visit(releases, "/stats?by=release")
    assert column(page, "helpful") == means
    expect(chart(page, "Score: helpful").locator(".legend li")).to_have_text(["v2", "v1"])


def test_a_large_store_counts_the_newest_and_offers_the_rest(visit, fresh):
    script = Script("s", 10**5)
    for _ in range(RECENT_ERRORS + 500):
        script.add("error", after=30, error_type="Oops", message="")
    script.publish(fresh.base_dir)
    page = visit(fresh, "/errors")
    expect(page.locator("td.lead")).to_contain_text("1,00")
    follow(page, "text=Count all")
    assert column(page, "Count") == ["1,500"]


@pytest.mark.parametrize(
    "page",
    [
        "stats?by=tool",
        "stats?by=tool&across=release",
        "calls?by=tool&across=release",
        "turns?where=release=v1",
        "compare?field=release",
        "compare?at=3h",
        "rejected?",
    ],
)
def test_no_choice_breaks_a_page(releases, page):
    names = "by across show sort score not across_value error field a at pair_by turn line tz until"
    for name in names.split():
        for value in "7", "%00", "day", "score:tone", "9999-12-31":
            assert releases.get(f"/{page}&{name}={value}").status < 500, (name, value)
