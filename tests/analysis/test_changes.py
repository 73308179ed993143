"""What changed between the sides of a comparison."""

import random
from dataclasses import asdict

import pytest

import agenteye
from tests.commands import rows, run

RULE = "Never refund gift cards."
NAMES = ["Ann", "Bo Li", "Will Smith", "Zoë O'Neil", "Kai", "Mary-Jo", "May"]


def tool(name, description="Does it."):
    return {"name": name, "description": description, "input_schema": {"type": "object"}}


def ask(system, model="gpt-4o", **request):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Hello"}]
    with agenteye.model(model, messages=messages, **request) as call:
        call.response("Hi")


def changes(work, sessions=12):
    """`work(is_new, number)` is a turn of each release."""
    for release in "v1", "v2":
        for number in range(sessions):
            with agenteye.session(release=release), agenteye.agent("desk"):
                work(release == "v2", number)
    return [(row.kind, row.name, row.a, row.b) for row in agenteye.open().changes("release", "v1", "v2")]


def test_lines_tools_models_and_parameters(home):
    def work(is_new, number):
        varying = f"Customer: {NAMES[number % 7]}\nIt is Monday, April {1 + is_new}, 2026 at 10:{number:02}."
        if is_new:
            tools = [tool("track"), tool("refund", "Refunds anything."), tool("search")]
            ask(f"You help.\n{varying}\nBe brief.", "gpt-4o-mini", tools=tools, temperature=1, seed=number)
        else:
            tools = [tool("search"), tool("refund"), tool("escalate")]
            ask(f"You help.\n{RULE}\n{varying}", tools=tools, temperature=0.2, seed=100 + number, top_p=1)
        with agenteye.agent("checker"):
            ask("Check it.", max_tokens=50 + 50 * is_new)

    changes(work)
    text = run("compare", "release", "v1", "v2").stdout
    expected = """
What changed in checker:
  ~ parameter max_tokens: 50 → 100

What changed in desk:
  - prompt: Never refund gift cards.
  + prompt: Be brief.
  ~ model: gpt-4o → gpt-4o-mini
  ~ parameter temperature: 0.2 → 1
  - parameter top_p: 1
  - tool escalate
  ~ tool refund: {"description":"Does it.","""
    assert expected in text
    assert "\n  + tool track\n\n" in text
    expected = list(map(asdict, agenteye.open().changes("release", "v1", "v2")))
    assert rows("compare", "release", "v1", "v2", "--changes") == expected


WORDS = [
    "the",
    "a",
    "of",
    "and",
    "to",
    "order",
    "refund",
    "card",
    "ship",
    "late",
    "box",
    "item",
    "pay",
    "cost",
    "day",
    "week",
    "help",
    "store",
]


def documents(seed):
    rng = random.Random(seed)
    return "\n".join(" ".join(rng.choices(WORDS, k=rng.randint(3, 12))) + "." for _ in range(8))


@pytest.mark.parametrize(
    "varying",
    [
        lambda is_new, number: f"Now: 2026-04-0{1 + is_new}T10:{number:02}:00+00:00",
        lambda is_new, number: f"Now: 10:{number if is_new else 59:02}",
        lambda is_new, number: f"You talk to {NAMES[number % 3 + 3 * is_new]}, a customer.",
        lambda is_new, number: f"You talk to {NAMES[number % 3 if is_new else 3]}.",
        lambda is_new, number: "A gold member." if is_new and number % 2 else "",
        lambda is_new, number: documents(f"{is_new}{number}"),
    ],
)
def test_what_varies_within_a_side_is_no_change(home, varying):
    found = changes(
        lambda is_new, number: ask(f"You help.\n{varying(is_new, number)}\n{'' if is_new else RULE}")
    )
    assert found == [("prompt", "", RULE, None)]


def test_a_change_in_a_line_that_also_varies(home):
    found = changes(
        lambda is_new, number: ask(f"You help {NAMES[number % 7]} today. {'' if is_new else RULE}")
    )
    assert found == [
        ("prompt", "", f"You help … today. {RULE}", None),
        ("prompt", "", None, "You help … today."),
    ]


def test_a_paragraph_is_cut_down_to_the_sentences_that_changed(home):
    def work(is_new, number):
        start = f"You help {NAMES[number % 7]} today. " + "Be kind to everyone. " * 20
        ask(f"{start}{'' if is_new else RULE + ' '}Be brief.")

    assert changes(work) == [("prompt", "", RULE, None)]


def test_a_prompt_that_only_some_turns_reach(home):
    def work(is_new, number):
        ask("Say whether this message is safe.", "gpt-4o-mini")
        if number % 2:
            ask(f"You work at the help desk.\n{'' if is_new else RULE}")

    assert changes(work) == [("prompt", "", RULE, None)]


def test_content_that_was_not_recorded_has_not_gone(home):
    def work(is_new, _):
        agenteye.configure(record_content=not is_new)
        ask(RULE, tools=[tool("search")])

    assert changes(work) == []


def test_a_finding_that_is_new(home):
    def work(is_new, number):
        for _ in range(6 if is_new and number < 2 else 1):
            with agenteye.tool("search", input={"q": "x"}) as call:
                call.output = "nothing"

    assert changes(work) == [("finding", "loop", None, "search is called again with the same input")]


def test_two_agents_are_compared_with_each_other(home):
    for agent, system in ("old", RULE), ("new", "Be kind."):
        with agenteye.agent(agent):
            ask(system)
    assert [(row.a, row.b) for row in agenteye.open().changes("agent", "old", "new")] == [
        (RULE, None),
        (None, "Be kind."),
    ]
