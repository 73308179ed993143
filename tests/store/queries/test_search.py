"""Search finds text as it is shown, and puts it down to the steps that brought it in."""

import json
import random
import unicodedata

import pytest

import agenteye
from agenteye._model.search import Search
from tests.kit import event, model, spool, tool, turn
from tests.searches import FOUND, NOT_FOUND


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("layers", [0, 1, 2])
def test_every_list_finds_text_however_it_is_spelled_and_wrapped(home, escaped, layers):
    lines = []
    for number, (_, output) in enumerate(FOUND + NOT_FOUND):
        for _ in range(layers):
            output = json.dumps({"text": output}, ensure_ascii=escaped)
        session = {"session": f"s{number}"}
        events = turn(0, 3, **session) + tool(1, 2, result={"output": output}, **session)
        lines += [json.dumps(each, ensure_ascii=escaped) for each in events]
    spool(home, "\n".join(lines).encode())
    with agenteye.open(home) as store:
        for number, case in enumerate(FOUND + NOT_FOUND):
            lists = store.sessions, store.turns, store.spans, store.events
            counts = {len(rows(search=case[0], session=f"s{number}")) for rows in lists}
            assert counts == {case in FOUND}, case


@pytest.mark.parametrize(
    "text", ["call_77", "tenant_id", "4711", '"city": "Bern"', '{"city":"Bern","zip":4711}', r"a\nb"]
)
def test_ids_names_numbers_and_pasted_json_are_found(home, text):
    output = {"place": {"city": "Bern", "zip": 4711}, "note": "a\nb"}
    opener, closer = tool(1, 2, call="call_77", result={"output": output}, tenant_id="acme")
    spool(home, [*turn(0, 3), opener, closer])
    with agenteye.open(home) as store:
        assert [span.kind for span in store.spans(search=text)] == ["tool"]


@pytest.mark.parametrize("count", [0, 3, 250])
def test_a_rare_text_and_a_common_one_are_both_found_in_every_session(home, count):
    events = []
    for number in range(260):
        session = {"session": f"s,{number}" if number else "s"}
        result = {"output": "Walrus" if 0 < number <= count else "otter"}
        events += turn(0, 3, **session) + tool(1, 2, result=result, **session)
    spool(home, events)
    with agenteye.open(home) as store:
        for rows in store.sessions, store.turns, store.spans, store.events:
            assert len(rows(search="walrus")) == count
        assert sum(row.calls for row in store.stats(search="walrus")) == count


def test_any_piece_of_any_text_is_found_in_another_case_and_form():
    dice = random.Random(1)
    for _ in range(500):
        letters = dice.choices('anu0 \n\t"\\/,:{}éßİσς한が😀’\x1b', k=20)
        start = dice.randrange(15)
        typed = "".join(letters[start : start + 5]).upper()
        value = unicodedata.normalize(dice.choice(["NFC", "NFD"]), "".join(letters))
        for _ in range(dice.randint(1, 3)):
            value = json.dumps([value], ensure_ascii=dice.random() < 0.5)
        assert Search(typed).is_in(value.encode()), (typed, value)


def conversation(calls, *, padding, system=lambda _: "Be brief.", window=None, said=None, side_calls=False):
    """A turn for each model call, which is followed by a tool call. The last message has a cache marker."""
    events, history = [], []
    for number in range(calls):
        at, output = 10 * number, (said or {}).get(number, f"result {number}") + " ." * padding
        marked = [
            {"role": "user", "content": [{"type": "text", "text": last["content"], "cache_control": {}}]}
            for last in history[-1:]
        ]
        request, response = model(at + 1, at + 2)
        request |= {"system": system(number), "messages": (history[:-1] + marked)[-(window or calls * 2) :]}
        events += [*turn(at, at + 9), request, response, *tool(at + 3, at + 4, result={"output": output})]
        if side_calls:
            request, response = model(at + 5, at + 6, "gpt-4o-mini")
            events += [request | {"messages": [{"role": "user", "content": "Give it a title."}]}, response]
        history += [{"role": "assistant", "content": f"step {number}"}, {"role": "user", "content": output}]
    return events


def matching_steps(home, text):
    with agenteye.open(home) as store:
        first = store.spans(limit=1)[0].start
        return [(span.kind, (span.start - first) // 10**7) for span in store.spans(search=text)]


@pytest.mark.parametrize("padding", [0, 1000])
@pytest.mark.parametrize("shape", [{}, {"window": 12}, {"side_calls": True}])
def test_a_word_matches_the_steps_that_brought_it_in_each_time(home, padding, shape):
    spool(home, conversation(60, padding=padding, said={5: "a walrus", 11: "a walrus"}, **shape))
    assert matching_steps(home, "walrus") == [("tool", 5), ("model", 6), ("tool", 11), ("model", 12)]
    with agenteye.open(home) as store:
        assert len(store.turns(search="walrus")) == 4
        assert len(store.events(search="walrus")) == 2 + (12 if "window" in shape else 54)


@pytest.mark.parametrize("padding", [0, 1000])
def test_a_system_prompt_matches_where_its_text_is_new(home, padding):
    def system(number):
        return f"Now: 12:{number:02}\nYou are a walrus.\n" + ("Mind the otter." if number >= 7 else "")

    spool(home, conversation(20, padding=padding, system=system))
    assert matching_steps(home, "walrus") == [("model", 0)]
    assert matching_steps(home, "otter") == [("model", 7)]
    assert matching_steps(home, "Now: 12:09") == [("model", 9)]


def test_a_history_matches_again_when_it_is_handed_to_another_agent(home):
    messages = [{"role": "user", "content": "walrus"}, {"role": "user", "content": "Go on."}]
    requests = [event(at, "model_request", agent=agent, messages=messages) for at, agent in enumerate("aabb")]
    spool(home, requests)
    with agenteye.open(home) as store:
        assert [span.agent_id for span in store.spans(search="walrus")] == ["a", "b"]


def test_any_quotation_marks_are_found_and_base64_is_not(home):
    image = "data:image/png;base64," + "iVBORw0KGgoGoldAA" * 40
    for name, output in {"angle": "«Gold»", "corner": "「Gold」", "image": image}.items():
        spool(home, tool(1, 2, result={"output": output}, session=name))
    with agenteye.open(home) as store:
        for text in "gold", '"Gold"':
            assert {row.session_id for row in store.sessions(search=text)} == {"angle", "corner"}
