"""Sessions, turns and tool calls of a program that has no scopes."""

import asyncio
import json
from contextlib import suppress
from itertools import count

import openai
import pytest

import agenteye
from tests.commands import command
from tests.instrument.clients import async_gpt, bedrock, claude, gemini, gpt
from tests.instrument.provider import Say

TRACK = Say("", tools={"track": {"parcel": "P-7"}})
_numbers = count()


@pytest.fixture
def hello():
    """A first message that no other test has sent, since conversations are remembered by the process."""
    return f"Hello {next(_numbers)}"


def track(parcel: str) -> str:
    return "Oslo"


class Chat:
    """The loop that OpenAI's guide shows."""

    def __init__(self, url, tool=track, **parameters):
        self.client, self.tool, self.parameters = gpt(url, max_retries=1), tool, parameters
        self.messages = []

    def say(self, text):
        self.messages.append({"role": "user", "content": text})
        while True:
            reply = self.client.chat.completions.create(
                model="gpt-5", messages=self.messages, **self.parameters
            )
            self.messages.append(message := reply.choices[0].message)
            if not message.tool_calls:
                return
            for call in message.tool_calls:
                result = self.tool(**json.loads(call.function.arguments))
                self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def chat(url, questions):
    conversation = Chat(url)
    for question in questions:
        conversation.say(question)


def chained_responses(url, questions):
    create, chain = gpt(url).responses.create, {}
    for given in questions:
        while given:
            response = create(model="gpt-5", input=given, **chain)
            chain = {"previous_response_id": response.id}
            calls = [item for item in response.output if item.type == "function_call"]
            given = [
                {"type": "function_call_output", "call_id": it.call_id, "output": "Oslo"} for it in calls
            ]


def messages_with_a_cache_marker(url, questions):
    client, history = claude(url), []
    for question in questions:
        blocks = [{"type": "text", "text": question}]
        while blocks:
            marked = {"role": "user", "content": [blocks[0] | {"cache_control": {"type": "ephemeral"}}]}
            system = f"It is {next(_numbers)} o'clock."
            with client.messages.stream(
                model="claude", max_tokens=9, system=system, messages=[*history, marked]
            ) as stream:
                reply = stream.get_final_message().content
            history += [{"role": "user", "content": blocks}, {"role": "assistant", "content": reply}]
            calls = [block for block in reply if block.type == "tool_use"]
            blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": "Oslo"} for call in calls]


def gemini_chat(url, questions):
    with gemini(url) as client:
        conversation = client.chats.create(model="gemini-2.5-flash", config={"tools": [track]})
        for question in questions:
            list(conversation.send_message_stream(question))


def converse(url, questions):
    client, history = bedrock(url), []
    for question in questions:
        blocks = [{"text": question}]
        while blocks:
            history.append({"role": "user", "content": blocks})
            history.append(
                client.converse(modelId="amazon.nova-pro-v1:0", messages=history)["output"]["message"]
            )
            calls = [block["toolUse"] for block in history[-1]["content"] if "toolUse" in block]
            blocks = [
                {"toolResult": {"toolUseId": it["toolUseId"], "content": [{"text": "Oslo"}]}} for it in calls
            ]


def told(reader):
    """The inputs of each session's turns."""
    sessions = {}
    for turn in sorted(reader.turns(), key=lambda turn: turn.started_at):
        sessions.setdefault(turn.session_id, []).append(turn.input)
    return list(sessions.values())


@pytest.mark.parametrize("padding", ["", "." * 5000])
@pytest.mark.parametrize(
    "loop", [chat, chained_responses, messages_with_a_cache_marker, gemini_chat, converse]
)
def test_a_conversation_is_a_session_with_turns_and_tool_calls(loop, padding, hello, provider, read):
    provider.will(f"Good day.{padding}", TRACK, Say("Busy.", status=429), "It is in Oslo.", "Bye now.")
    loop(provider.url, [hello, "Where is P-7?", "Thanks"])

    reader = read()
    (session,) = reader.sessions()
    turns = sorted(reader.turns(), key=lambda turn: turn.started_at)
    assert [(turn.input, turn.output[:9], turn.status) for turn in turns] == [
        (hello, "Good day.", "success"),
        ("Where is P-7?", "It is in ", "success"),
        ("Thanks", "Bye now.", "success"),
    ]
    assert (session.model_calls, session.tool_calls, session.errors, turns[1].tool_calls) == (5, 1, 0, 1)
    use, result = (event.fields for event in reader.events(type="tool_use,tool_result"))
    assert (use["tool_name"], use["input"]) == ("track", {"parcel": "P-7"})
    assert "Oslo" in json.dumps(result["output"])


def test_two_users_who_begin_alike_are_told_apart_only_by_evidence(hello, provider, read):
    unnamed, named = [Chat(provider.url) for _ in "ab"], [Chat(provider.url, user=user) for user in "ab"]
    for number, pair in enumerate([unnamed, named]):
        for conversation in pair:
            conversation.say(f"{hello}.{number}")
        pair[1].say("And then?")
    first, second = f"{hello}.0", f"{hello}.1"
    assert told(read()) == [[first], [first], ["And then?"], [second], [second, "And then?"]]


def test_a_conversation_that_has_gone_on_is_no_rival(hello, provider, read):
    for question in "One", "Two":
        chat(provider.url, [hello, question])
    assert told(read()) == [[hello, "One"], [hello, "Two"]]


def test_a_history_may_be_trimmed_but_not_differ(hello, provider, read):
    conversation = Chat(provider.url)
    conversation.say(hello)
    conversation.say("Second")
    del conversation.messages[:2]
    conversation.say("Three")
    conversation.messages[0] = {"role": "user", "content": "Something else"}
    conversation.say("Four")
    assert told(read()) == [[hello, "Second", "Three"], ["Four"]]


def test_results_that_each_follow_their_call(hello, provider, read):
    provider.will(Say("", tools={"track": {}, "weigh": {}}))
    create, history = gpt(provider.url).responses.create, [{"role": "user", "content": hello}]
    for call in create(model="gpt-5", input=history).output:
        history += [call, {"type": "function_call_output", "call_id": call.call_id, "output": "Done"}]
    create(model="gpt-5", input=history)
    assert [(it.turns, it.model_calls, it.tool_calls) for it in read().sessions()] == [(1, 2, 2)]


def test_a_history_that_is_compacted_during_a_tool_call(hello, provider, read):
    def track(parcel):
        conversation.messages[0] = {"role": "user", "content": "A summary."}
        return "Oslo"

    provider.will(TRACK)
    (conversation := Chat(provider.url, track)).say(hello)
    assert [(it.turns, it.model_calls, it.tool_calls, it.fields) for it in read().sessions()] == [
        (1, 2, 1, {})
    ]


@pytest.mark.parametrize("tool", [track, agenteye.tool(track)], ids=["plain", "decorated"])
def test_a_framework_that_runs_its_tools_in_other_threads(tool, hello, provider, read):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def main():
        async with async_gpt(provider.url) as client:
            agent = Agent(
                OpenAIResponsesModel("local", provider=OpenAIProvider(openai_client=client)), tools=[tool]
            )
            history = (await agent.run(hello)).all_messages()
            await agent.run("Thanks", message_history=history)

    provider.will(TRACK)
    asyncio.run(main())
    assert [(it.turns, it.model_calls, it.tool_calls) for it in read().sessions()] == [(2, 3, 1)]


def test_many_users_with_one_question_at_once(hello, provider, read):
    async def user(client):
        messages = [{"role": "user", "content": hello}]
        message = (await client.chat.completions.create(model="gpt-5", messages=messages)).choices[0].message
        await everyone_has_asked.wait()
        messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Oslo"}]
        await client.chat.completions.create(model="gpt-5", messages=messages)

    async def main():
        async with async_gpt(provider.url) as client:
            await asyncio.gather(*(user(client) for _ in range(4)))

    everyone_has_asked = asyncio.Barrier(4)
    provider.will(Say(status=503), Say(status=503), *[TRACK] * 4)
    asyncio.run(main())
    assert [(it.turns, it.tool_calls, it.status) for it in read().sessions()] == [(1, 1, "success")] * 4


def test_a_call_that_fails_for_good_fails_its_turn(hello, provider, read):
    conversation = Chat(provider.url)
    provider.will("Good day.", Say(status=500), Say(status=500))
    conversation.say(hello)
    with suppress(openai.InternalServerError):
        conversation.say("Two")
    conversation.say("Three")
    turns = sorted(read().turns(), key=lambda turn: turn.started_at)
    assert [(turn.input, turn.status) for turn in turns] == [
        (hello, "success"),
        ("Two", "failed"),
        ("Three", "success"),
    ]


def test_a_tool_that_only_shapes_the_answer_is_no_call(hello, provider, read):
    provider.will(TRACK)
    gpt(provider.url).responses.create(model="gpt-5", input=hello)
    (turn,) = read().turns()
    assert (turn.status, turn.tool_calls) == ("success", 0)


@pytest.mark.parametrize("tool", [track, agenteye.tool(track)], ids=["plain", "decorated"])
@pytest.mark.parametrize("scope", [suppress, agenteye.session, lambda: agenteye.agent("support")])
def test_a_tool_call_counts_once_in_any_scope(scope, tool, hello, provider, read):
    provider.will(TRACK, TRACK)
    with scope():
        Chat(provider.url, tool).say(hello)
    (session,) = (reader := read()).sessions()
    (turn,) = reader.turns()
    assert (session.tool_calls, turn.tool_calls, turn.model_calls, turn.input) == (2, 2, 3, hello)


def test_a_decorated_tool_that_runs_before_the_stream_has_ended(hello, provider, read):
    provider.will(TRACK)
    with gemini(provider.url) as client:
        conversation = client.chats.create(model="gemini-2.5-flash", config={"tools": [agenteye.tool(track)]})
        list(conversation.send_message_stream(hello))
    assert [(it.turns, it.model_calls, it.tool_calls) for it in read().sessions()] == [(1, 2, 1)]


def test_a_tool_result_returns_to_its_turn_after_another_in_the_session(hello, provider, read):
    def track(parcel):
        Chat(provider.url).say("Is this parcel's number valid?")
        return "Oslo"

    provider.will(TRACK)
    with agenteye.session():
        Chat(provider.url, track).say(hello)
    assert sorted((turn.model_calls, turn.tool_calls) for turn in read().turns()) == [(1, 0), (2, 1)]


def ask(url, instructions, text):
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    gpt(url).chat.completions.create(model="gpt-5", messages=messages)


def test_guardrails_belong_to_the_turn_that_they_check(hello, provider, read):
    def track(parcel):
        ask(provider.url, "Is this number valid?", parcel)
        return "Oslo"

    provider.will("SAFE", TRACK, "VALID", "In Oslo.", "POLITE", "SAFE", "Tomorrow.", "POLITE")
    conversation = Chat(provider.url, track)
    with agenteye.session():
        for question in hello, "When will it come?":
            ask(provider.url, "Is this safe?", f"<text>{question}</text>")
            conversation.say(question)
            ask(provider.url, "Is this polite?", conversation.messages[-1].content)
    turns = [(it.input, it.output, it.model_calls, it.tool_calls) for it in read().turns()]
    assert turns == [("When will it come?", "Tomorrow.", 3, 0), (hello, "In Oslo.", 5, 1)]


def test_the_same_words_again_are_a_new_turn(provider, read):
    conversation = Chat(provider.url)
    with agenteye.session():
        for _ in range(2):
            ask(provider.url, "Translate.", "Yes")
    with agenteye.session():
        for _ in range(3):
            conversation.say("Yes")
    assert [it.turns for it in read().sessions()] == [3, 2]


def test_embeddings_alone_need_no_agent(provider, read):
    gpt(provider.url).embeddings.create(model="text-embedding-3-small", input="a parcel")
    assert [it.turns for it in read().sessions()] == [0]
    assert "0 faults" in command("check")


def test_a_session_scope_decides_the_session(hello, provider, read):
    conversation = Chat(provider.url)
    for session_id, question in ("a", hello), ("a", "Two"), ("b", "Three"):
        with agenteye.session(session_id, tenant_id="acme"):
            conversation.say(question)
    assert told(read()) == [[hello, "Two"], ["Three"]]
    assert {it.session_id for it in read().sessions(where="tenant_id=acme")} == {"a", "b"}
