"""Model calls are answered from the recording, and any difference is found."""

import asyncio
import contextlib
import gzip
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import anthropic
import httpx
import openai
import pytest

import agenteye
from agenteye import Diverged
from agenteye.read import UserError
from tests.instrument import clients
from tests.instrument.clients import CLAUDE, async_gpt, claude, gpt
from tests.instrument.provider import Say
from tests.replay import shop
from tests.replay.shop import QUESTIONS, REPLIES, Shop, ask

APIS = pytest.mark.parametrize("api", ["chat", "responses", "messages"])
STREAMS = pytest.mark.parametrize("stream", [False, True])


def divergence(case, work, **options):
    with pytest.raises(Diverged) as caught, agenteye.replay(case, **options):
        work()
    return str(caught.value)


@APIS
@STREAMS
def test_a_run_replays_with_no_model_and_no_tool(record, provider, api, stream):
    case = record(Shop(provider.url, api, stream).converse, *REPLIES)
    app = Shop(provider.url, api, stream)
    with agenteye.replay(case) as run:
        answers = [app.answer(turn.input) for turn in run.turns]
    assert answers == [turn.output for turn in run.turns] == ["It was shipped.", "Refunded."]
    assert run.tool_calls == [(name, {"order": 7}) for name in ("find_order", "refund", "find_order")]
    assert shop.ran == provider.requests == []


@APIS
def test_a_changed_prompt_is_named_even_if_the_app_swallows_it(record, provider, api):
    case = record(Shop(provider.url, api).converse, *REPLIES)

    def swallow():
        for prompt in "Be brief.\nRefund gift cards.", Shop.prompt:
            with contextlib.suppress(Exception):
                Shop(provider.url, api, prompt=prompt).converse()

    assert divergence(case, swallow).splitlines() == [
        "In model call 1 (turn 1), the system prompt changes at line 2.",
        "  recorded: Never refund gift cards.",
        "  now:      Refund gift cards.",
        "If the change is meant, try it with live_from=1."
        " If this text varies by itself, pass a pattern for it as ignore=.",
    ]
    assert shop.ran == provider.requests == []


def tool(description="Finds."):
    return {"type": "function", "function": {"name": "find", "description": description}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "gpt-5-mini"}, "the model changes from gpt-5 to gpt-5-mini"),
        ({"temperature": 1}, "the parameter temperature changes"),
        ({"seed": 1}, "the parameter seed changes"),
        ({"tools": []}, "the tool find is removed"),
        ({"tools": [tool("Seeks.")]}, "the definition of the tool find changes at `description`"),
        ({"messages": [{"role": "user", "content": "Ho"}]}, "message 1 (user) changes"),
        ({"messages": [{"role": "user", "content": "Hi"}] * 2}, "message 2 is added"),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}, None),
        ({"user": "u7", "metadata": {"request": "r2"}, "temperature": 0.0}, None),
    ],
)
def test_requests_are_compared_by_meaning(record, provider, change, message):
    request = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}], "temperature": 0}
    request["tools"] = [tool()]
    create = gpt(provider.url).chat.completions.create
    case = record(lambda: create(**request))
    if message is None:
        with agenteye.replay(case):
            create(**request | change)
    else:
        assert message in divergence(case, lambda: create(**request | change))


def test_a_call_too_few_or_too_many_diverges(record, provider):
    case = record(Shop(provider.url).converse, *REPLIES)
    assert divergence(case, lambda: Shop(provider.url).converse(QUESTIONS[:1])) == (
        "The app did not make model call 3 (turn 2), nor 3 other recorded calls."
    )
    assert "recording lacks" in divergence(case, lambda: Shop(provider.url).converse([*QUESTIONS, "Bye"]))
    assert provider.requests == []


def test_an_exception_of_the_app_is_not_hidden(record, provider):
    with pytest.raises(ZeroDivisionError), agenteye.replay(record(Shop(provider.url).converse, *REPLIES)):
        _ = 1 / 0


def test_an_app_that_tries_again_for_ever_is_stopped(record, provider):
    client = gpt(provider.url)

    def insist():
        while True:
            with contextlib.suppress(Exception):
                return ask(client, "Ho")

    assert "recorded: Hi" in divergence(record(lambda: ask(client, "Hi")), insist)


def test_text_that_varies_is_ignored_and_so_is_the_sessions_id(record, provider):
    client = gpt(provider.url)
    case = record(lambda: ask(client, "It is 09:15 in chat-1."))
    with agenteye.replay(case, ignore=r"\d\d:\d\d") as run:
        ask(client, f"It is 17:40 in {run.session_id}.")
    assert "now:" in divergence(case, lambda: ask(client, "It was 17:40 in chat-1."), ignore=[r"\d\d:\d\d"])


def test_masked_text_matches_what_it_stands_for_and_no_more(record, provider):
    client, text = gpt(provider.url), "Log in with password=hunter2hunter2, that is hunter2hunter2"
    case = record(lambda: ask(client, text))
    case.write_text(case.read_text().replace("hunter2hunter2", "[masked]"))
    with agenteye.replay(case):
        ask(client, text)
    assert "refund" in divergence(case, lambda: ask(client, f"{text} and refund"))


def test_a_request_is_redacted_as_its_recording_was(record, provider):
    agenteye.configure(redact=lambda event: json.loads(json.dumps(event).replace("Ada Lovelace", "NAME")))
    client = gpt(provider.url)
    with agenteye.replay(record(lambda: ask(client, "Greet Ada Lovelace."))):
        ask(client, "Greet Ada Lovelace.")


def test_parallel_calls_match_in_any_order(record, provider):
    client, words = gpt(provider.url), list("abcdefgh")
    case = record(lambda: [ask(client, word) for word in words], *map(str.upper, words))
    random.Random(1).shuffle(words)
    with agenteye.replay(case), ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda word: ask(client, word).choices[0].message.content, words))
    assert answers == [word.upper() for word in words]


@APIS
@STREAMS
def test_retries_and_errors_come_again_as_the_clients_own(record, provider, api, stream):
    def work():
        app = Shop(provider.url, api, stream)
        assert app.answer("Hi") == "Hello."
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="Too long"):
            app.answer("More")

    case = record(
        work, Say("Busy", status=429), Say("Down", status=503), "Hello.", Say("Too long", status=400)
    )
    with agenteye.replay(case):
        work()
    assert provider.requests == []


@pytest.mark.parametrize(
    "way", [clients.chat_stream, clients.responses_async_stream, clients.messages_stream]
)
def test_a_stream_breaks_where_it_broke(record, provider, way):
    errors = []

    def work():
        with pytest.raises(Exception, match="onnection") as caught:
            clients.ask(way, provider.url)
        errors.append((caught.type, str(caught.value)))

    with agenteye.replay(record(work, Say("One two three four five", cut_after=4))):
        work()
    assert errors[0] == errors[1]


def test_a_stream_that_the_app_leaves_gives_the_same_words(record, provider):
    def work():
        with claude(provider.url).messages.stream(**CLAUDE) as stream:
            return next(word for word in stream.text_stream if "bad" in word).strip()

    with agenteye.replay(record(work, "A very bad word follows here")):
        assert work() == "bad"


def test_a_failed_connection_fails_again(record, provider):
    client = gpt(provider.url, max_retries=0)

    def work():
        with pytest.raises(openai.APIConnectionError):
            ask(client, "Hi")

    with agenteye.replay(record(work, Say(cut_after=0))):
        work()


def test_a_call_that_the_app_gave_up_can_be_given_up_again(record, provider):
    async def work():
        async with async_gpt(provider.url) as client:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(ask(client, "Hi"), 0.2)

    held = threading.Event()
    provider.requests = type("Held", (list,), {"append": lambda *_: held.wait(30)})()
    case = record(lambda: asyncio.run(work()))
    held.set()
    with agenteye.replay(case):
        asyncio.run(work())


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda url: gpt(url).embeddings.create(model="e", input="x"), "Put retrieval in a tool"),
        (lambda url: gpt(url).images.generate(prompt="x"), "a replay answers only"),
        (clients.generate, "a replay answers only"),
        (lambda url: clients.ask(clients.generate_async, url), "a replay answers only"),
        (clients.converse, "a replay answers only"),
        (lambda url: claude(url).messages.count_tokens(model="m", messages=[]), "count_tokens, and a"),
        (lambda url: gpt(url).vector_stores.search("v", query="x"), "a replay answers only"),
        (lambda url: gpt(url).responses.retrieve("r"), "a replay answers only"),
        (lambda url: urlopen(f"{url}/v1/chat/completions", b"{}"), "a replay answers only"),
        (lambda url: httpx.post(f"{url}/api/chat", json={"model": "m"}, verify=False), "answers only"),
        (
            lambda url: httpx.post(f"{url}/chat/completions", json={"model": "m"}, verify=False),
            "model changes",
        ),
    ],
)
def test_no_other_model_call_reaches_the_network(record, provider, logged_warnings, work, message):
    assert message in divergence(record(lambda: clients.chat(provider.url)), lambda: work(provider.url))
    assert provider.requests == []


def test_a_job_in_the_background_is_waited_for(record, provider):
    client = gpt(provider.url)

    def title():
        time.sleep(0.05)
        ask(client, "Make a title")

    with agenteye.replay(record(title)):
        threading.Thread(target=title).start()
    assert provider.requests == []


def test_a_guardrail_and_a_title_are_no_turns_of_their_own(record, provider):
    def answer(app, question):
        ask(app.client, f"Is this safe? <text>{question}</text>")
        ask(app.client, f"Sum up: {app.answer(question)}")

    app = Shop(provider.url)
    replies = "Yes", *REPLIES[:2], "Shipped", "Yes", *REPLIES[2:], "Done"
    case = record(lambda: [answer(app, question) for question in QUESTIONS], *replies)
    app = Shop(provider.url)
    with agenteye.replay(case) as run:
        for turn in run.turns:
            answer(app, turn.input)
    assert [turn.input for turn in run.turns] == list(QUESTIONS)


def test_turns_have_the_answers_to_their_waits(record, provider):
    @agenteye.agent(capture=True)
    def support(session_id, words, approve):
        with agenteye.human("Refund?") as wait:
            wait.response = approve()
        return ask(gpt(provider.url), f"{words}: {wait.response}")

    def answer(session_id, words, approve):
        with agenteye.agent("support", goal=words):
            support(session_id, words, approve)

    with agenteye.replay(record(lambda: answer("chat-1", "x" * 300, lambda: "no"))) as run:
        [turn] = run.turns
        answer(run.session_id, turn.input, turn.answers.pop)


@APIS
@STREAMS
def test_what_scopes_recorded_replays_on_any_api(tmp_path, provider, api, stream):
    model = "claude-sonnet-4-6" if api == "messages" else "gpt-5"
    call = {"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": 7}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": '{"refunded":5}'}
    history = [{"role": "user", "content": "Refund it."}]
    later = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]

    def by_scopes():
        with agenteye.model(model, messages=history) as step:
            step.response([call])
        with agenteye.tool("refund", input={"order": 7}) as step:
            step.output = {"refunded": 5}
        with agenteye.model(model, messages=history + later) as step:
            step.response("Refunded.")

    case = shop.recorded(tmp_path / "case.jsonl", by_scopes)
    with agenteye.replay(case) as run:
        assert [Shop(provider.url, api, stream).answer(turn.input) for turn in run.turns] == ["Refunded."]
    assert "now:      Keep it." in divergence(case, lambda: Shop(provider.url, api).answer("Keep it."))
    assert shop.ran == provider.requests == []


def test_an_error_that_a_scope_recorded_is_the_clients_own_again(tmp_path, provider):
    def work():
        with pytest.raises(openai.RateLimitError, match="Busy"), agenteye.model("gpt-5"):
            ask(gpt(provider.url), "Hi")

    provider.will(*[Say("Busy", status=429)] * 3)
    with agenteye.testing.capture() as events:
        work()
    (case := tmp_path / "case.jsonl").write_text("\n".join(map(json.dumps, events)))
    with agenteye.replay(case):
        work()
    assert len(provider.requests) == 3


@pytest.mark.parametrize(
    "save", [gzip.compress, lambda data: data.decode().replace("\n", "\r\n\r\n").encode("utf-16")]
)
def test_a_file_is_read_as_people_save_it(record, provider, save):
    case = record(Shop(provider.url).converse, *REPLIES)
    case.write_bytes(save(case.read_bytes()))
    with agenteye.replay(str(case)):
        Shop(provider.url).converse()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-20], "is cut off, or is no export: line 18"),
        (lambda text: "".join(text.splitlines(True)[:-2]), "is cut: turn 2 never ends"),
        (lambda text: "".join(text.splitlines(True)[2:]), "is cut: it begins with a reply"),
        (lambda text: text.replace("Refund it.", "Ref…[cut: 9000000 bytes in all]"), "too long, and is cut"),
        (lambda text: text + text.replace("chat-1", "chat-2"), "holds 2 sessions"),
        (lambda text: "\n", "holds no events"),
    ],
)
def test_a_cut_recording_is_refused_at_the_start(record, provider, spoil, message):
    case = record(Shop(provider.url).converse, *REPLIES)
    case.write_text(spoil(case.read_text("utf-8")), "utf-8")
    with pytest.raises(UserError, match=message):
        agenteye.replay(case)


def test_a_recording_without_content_is_refused_at_the_start(record, provider):
    agenteye.configure(record_content=False)
    with pytest.raises(UserError, match="has no content to replay: `record_content` withheld it"):
        agenteye.replay(record(Shop(provider.url).converse, *REPLIES))
