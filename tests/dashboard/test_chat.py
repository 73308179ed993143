"""The conversation view, and how recorded text is rendered."""

import random
from html.parser import HTMLParser

import pytest
from playwright.sync_api import expect

from agenteye._dashboard.markup import coloured, markdown
from tests.analysis.conversations import say
from tests.dashboard.awkward import HOSTILE, Script, png

CHAT = "?view=conversation"


def test_every_turn_reads_as_a_chat_with_tools_waits_and_scores_in_place(visit, demo):
    page = visit(demo, "/sessions/flaky-test", width=1280)
    expect(page.locator("h1")).to_contain_text("fails about one run in six")  # It has no goal.
    page.get_by_role("link", name="Conversation").click()
    expect(page.locator(".turn .said")).to_contain_text(["fails about", "Please fix it", "anywhere else"])
    expect(page.locator(".turn .said")).to_have_count(3)
    first, second = page.locator(".turn").nth(0), page.locator(".turn").nth(1)
    expect(second.locator(".wait")).to_contain_text(["Allow the edit"])
    expect(second.locator(".wait")).to_contain_text(["allow · developer"])
    expect(second.locator(".scores")).to_contain_text("It checked the fix")
    expect(second.locator("td.align-right")).to_have_text(["200", "31", "200", "0"])
    expect(first.locator("pre .k")).to_contain_text(["def", "return"])

    expect(first.locator(".ansi-red").first).to_be_hidden()
    first.locator("summary", has_text="pytest").click()
    expect(first.locator(".ansi-red:visible")).to_have_text(["FAILED", "1 failed"])
    expect(first.get_by_text("The last digit differs")).to_be_hidden()
    first.get_by_text("Thinking").click()
    expect(first.locator(".thinking .markdown")).to_have_css("font-style", "italic")
    assert "\x1b" not in page.locator("main").text_content()


def test_keys_walk_a_conversation_and_the_other_view_keeps_the_step(visit, demo):
    page = visit(demo, f"/sessions/flaky-test{CHAT}")
    expect(page.locator("#liveness")).to_have_text("Live")
    for key in "jjj":
        page.keyboard.press(key)
    expect(page.locator("#panel h2")).to_have_text("run")
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".step[aria-current]")).to_contain_text("pytest --count 20")


def test_each_message_is_told_once_across_pages(visit, awkward):
    page = visit(awkward, f"/sessions/chat{CHAT}")
    expect(page.locator("#pages-above")).to_contain_text("Page 1 of 2")
    told = page.locator(".speech").all_inner_texts()
    page.locator("#pages-below [rel=next]").click()
    expect(page.locator("#pages-above")).to_contain_text("Page 2 of 2")
    told += page.locator(".speech").all_inner_texts()
    assert [text for text in told if text != "A long conversation"] == [
        f"{word} {turn}" for turn in range(300) for word in ("Question", "Answer")
    ]


def test_hostile_markdown_runs_and_loads_nothing(visit, fresh):
    text = f"{HOSTILE}\n\n![a](/remote.png) [b](javascript:alert(1)) [c](/rate) [d](https://eye.test/d)"
    Script("s").model([say("user", text)], text).publish(fresh.base_dir)
    page = visit(fresh, f"/sessions/s{CHAT}")
    expect(page.locator(".speech")).to_contain_text(["<script>", "<script>"])
    expect(page.locator(".speech a")).to_have_text(["d"])
    expect(page.locator(".speech :is(img, script)")).to_have_count(0)
    assert page.evaluate("window.hacked") is None


def test_rows_show_no_base64_thinking_or_escape_codes(visit, fresh):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png()}}
    script = Script("s").tool("screenshot", output=[{"type": "text", "text": "Clicked"}, image])
    script.model([], [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "Done"}])
    script.tool("shell", output="\x1b[32mok\x1b[0m").publish(fresh.base_dir)
    page = visit(fresh, "/sessions/s")
    expect(page.locator(".step .gist")).to_have_text(["Clicked, [image]", "Done", "ok"])


def test_results_past_a_pages_limit_are_left_to_their_steps(visit, fresh):
    script = Script("s")
    for letter in "abc":
        script.tool("read", input=letter, output=letter * 1_200_000)
    script.publish(fresh.base_dir)
    page = visit(fresh, f"/sessions/s{CHAT}")
    expect(page.locator(".exchange")).to_contain_text(["aaa", "bbb", "This page is full"])
    page.locator(".to-step").last.click()
    expect(page.locator("#panel")).to_contain_text("ccc")


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


PIECES = [
    *("<img src=x onerror=1>", "<script>", "javascript:1", "JaVa&#115;cript:1", "data:image/png;base64,A"),
    *("![", "[", "]", "](", ")", "[a]: ", "https://eye.test/", "<", ">", '"', "\n", "\n\n", "\r"),
    *("```", "html\n", '"onclick="1\n', "|a|\n|:-:|\n", "# "),
    *("\x1b[31m", "\x1b]8;;javascript:1\x1b\\", "\x1b[38;5;999m", "\x1b["),
]
TAGS = "p br a pre code span h5 h6 table thead tbody tr th td blockquote ul ol li em strong hr s"


@pytest.mark.parametrize("render", [markdown, coloured])
def test_any_text_gives_only_harmless_tags(render):
    dice = random.Random(1)
    for _ in range(1500):
        for tag, attributes in Tags(render("".join(dice.choices(PIECES, k=8)))).found:
            assert tag in TAGS.split()
            assert attributes.keys() <= {"class", "href", "target", "rel", "title"}
            assert attributes.get("href", "https://").startswith("https://")


def test_colours_keep_lines_that_end_as_on_windows():
    assert coloured("a<\r\n\x1b[1;31mb\x1b[0m\r\nc") == 'a&lt;\n<span class="ansi-bold ansi-red">b</span>\nc'
