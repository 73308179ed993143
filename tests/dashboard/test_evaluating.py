"""Scores in the lists, the list of turns, and the comparison."""

import pytest
from playwright.sync_api import expect

from agenteye._analysis.comparison_text import interval_text
from agenteye.read import Reader
from tests.dashboard.awkward import Script
from tests.dashboard.browsing import choose, column, enter, follow


def test_scores_sort_and_filter_the_sessions(visit, releases):
    page = visit(releases, "/sessions", width=1280)
    follow(page, "th >> text=helpful")
    scores = list(map(float, column(page, "helpful")))
    assert scores == sorted(scores)
    enter(page, "more", "where", "helpful < 0.5")
    assert list(map(float, column(page, "helpful"))) == [score for score in scores if score < 0.5]


@pytest.mark.parametrize("path", ["/sessions", "/turns"])
def test_a_category_is_shown_and_filters_the_list(visit, releases, path):
    page = visit(releases, path, width=1280)
    tones = column(page, "tone")
    assert set(tones) == {"warm", "curt"}
    follow(page, "td .tag >> text=curt")
    assert column(page, "tone") == ["curt"] * tones.count("curt")


def test_turns_are_read_one_after_another_by_key(visit, releases):
    page = visit(releases, "/sessions?where=release=v1")
    follow(page, "#filters >> text=Turns")
    expect(page.locator("[data-row]")).to_have_count(30)
    for order in 29, 28:
        page.keyboard.press("j")
        expect(page.locator("#panel")).to_contain_text(f"Order {order} is on its way.")
    expect(page.locator("#panel")).to_contain_text("judge")


def test_unrated_turns_are_worked_through_by_key(visit, fresh):
    for name in "third", "second", "first":
        Script(name).add("agent_start", goal=name).add("agent_end").publish(fresh.base_dir)
    page = visit(fresh, "/turns")
    follow(page, "text=Unrated")
    page.mouse.move(0, 0)
    expect(page.locator("[data-row]")).to_have_count(3)
    for key, following in ("j", "first"), ("g", "second"), ("b", "third"):
        page.keyboard.press(key)
        expect(page.locator("#panel .facts .id")).to_have_text(following)
    page.keyboard.press("Escape")
    expect(page.locator(".cover")).to_have_text(["third"])
    page.goto(f"{fresh.url}/turns")
    assert column(page, "rating") == ["1", "0", "\N{EN DASH}"]


def test_two_values_are_compared_and_lead_to_their_sessions(visit, releases):
    with Reader(releases.base_dir) as reader:
        rows = reader.compare("release", "v1", "v2", pair_by="task")
    page = visit(releases, "/stats")
    follow(page, "#filters >> text=Compare")
    follow(page, "main .button:visible >> text=release")
    choose(page, "pair", "task")
    assert column(page, "Its ends", "main > table") == list(map(interval_text, rows))

    helpful = page.locator("#metric-helpful")
    expect(helpful.locator(".verdict.worse")).to_have_text("lower")
    interval, zero = (helpful.locator(part).bounding_box() for part in (".span", ".zero"))
    assert interval["x"] + interval["width"] < zero["x"]
    expect(page.locator("#causes")).to_contain_text("took too long")
    follow(page, "#cases .cover")
    expect(page.locator("#panel .fields")).to_contain_text(rows[0].worse_cases[0]["case"])
    page.go_back()
    follow(page, "#metric-helpful .number a")
    assert column(page, "release") == ["v1"] * 30


def test_a_comparison_at_a_time_and_one_that_cannot_be_made(visit, releases):
    page = visit(releases, "/compare")
    enter(page, "at", "at", "teatime")
    expect(page.locator("main")).to_contain_text("is not a time")
    enter(page, "at", "at", "150m")
    expect(page.locator("#metric-cost_usd .verdict")).to_have_text("higher")
    follow(page, "th >> text=After")
    assert [name[:2] for name in column(page, "Session")] == ["v2"] * 30
