"""What is never recorded, and what never reaches the app."""

import json

import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agenteye
from agenteye._instrument import response
from tests.instrument import provider as speak
from tests.instrument.clients import CLAUDE, MESSAGES, NO_CERTIFICATES, QUESTION, chat, claude, gpt
from tests.instrument.provider import Say

SECRET = "hunter2hunter2"


def mocked(body, content_type="application/json"):
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers={"content-type": content_type}, content=body)
    )
    return openai.OpenAI(
        base_url="http://127.0.0.1/v1", api_key="test", http_client=httpx2.Client(transport=transport)
    )


def test_credentials_are_masked_and_still_sent(provider, events):
    login = provider.url.replace("//", f"//me:{SECRET}@")
    mcp = {"type": "mcp", "server_label": "crm", "server_url": f"https://crm.example/mcp?s={SECRET}"}
    mcp |= {"authorization": SECRET, "headers": {"X-Tenant-Pass": SECRET}}
    gpt(login, default_query={"code": SECRET}, default_headers={"X-Own": SECRET}).responses.create(
        model="gpt-5", input=QUESTION, tools=[mcp], extra_body={"api_key": SECRET}
    )
    server = {
        "type": "url",
        "name": "crm",
        "url": f"https://me:{SECRET}@crm.example",
        "authorization_token": SECRET,
    }
    claude(provider.url).beta.messages.create(**CLAUDE, mcp_servers=[server])

    assert json.dumps(provider.requests).count(SECRET) == 6
    assert SECRET not in json.dumps(events)
    assert json.dumps(events).count("crm.example") == 2


@pytest.mark.parametrize(
    "access",
    [
        {"authentication": {"type": "api_key", "key": SECRET}},
        {"authConfig": {"apiKeyConfig": {"apiKeyString": SECRET}}},
        {"headers": [{"name": "X-Tenant", "value": SECRET}]},
        {"env": [{"name": "DB_PASSWORD", "value": SECRET}]},
        {"properties": {"password": {"type": "string", "default": SECRET}}},
    ],
)
def test_credentials_in_other_places(access, provider, events):
    gpt(provider.url).responses.create(model="gpt-5", input=QUESTION, extra_body={"source": access})
    assert "[masked]" in json.dumps(events[1]["parameters"])
    assert SECRET not in json.dumps(events)


@pytest.mark.parametrize("key", ["ZjQ5YTk3LWI0NmItNDk4OC04==", "0b5d6c1e-77aa-4c1f-9e0d-3f2a1b4c5d6e"])
def test_a_key_in_a_urls_path(key, provider, events):
    server = {"type": "mcp", "server_label": "crm", "server_url": f"https://mcp.example.com/s/{key}/mcp"}
    client = gpt(f"{provider.url}/{key}/gemini-2.5-flash-preview-05-20")
    client.responses.create(model="gpt-5", input=QUESTION, tools=[server])
    assert events[1]["tools"][0]["server_url"] == "https://mcp.example.com/s/[masked]/mcp"
    assert events[1]["url"] == f"{provider.url}/[masked]/gemini-2.5-flash-preview-05-20/v1/responses"


def test_an_error_that_is_redacted_leaves_no_copy(provider, events):
    agenteye.configure(redact=lambda event: event | ({"error": "hidden"} if "error" in event else {}))
    provider.will(Say("Ann's parcel is unknown", status=400))
    with pytest.raises(Exception, match="Ann"):
        chat(provider.url)
    assert events[2]["error"] == "hidden"
    assert "Ann" not in json.dumps(events)


def test_a_schema_is_no_secret(provider, events):
    optional = {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None}
    schema = {"type": "object", "properties": dict.fromkeys(("password", "headers", "api_key"), optional)}
    tools = [{"name": "sign_in", "input_schema": schema}]
    claude(provider.url).messages.create(**CLAUDE, tools=tools)
    assert events[1]["tools"] == tools


@pytest.mark.parametrize(
    "setting",
    [
        {"record_content": False},
        {"redact": lambda event: json.loads(json.dumps(event).replace("Oslo", "X").replace("P-7", "X"))},
        {"redact": lambda event: {name: event[name] for name in event.keys() - {"messages", "content"}}},
    ],
)
def test_the_settings_for_content_hold(setting, provider, events):
    agenteye.configure(**setting)
    long = [*MESSAGES, {"role": "user", "content": "." * 5000}]
    gpt(provider.url).chat.completions.create(model="gpt-5", messages=long)
    assert not any(word in json.dumps(events) for word in ("Oslo", "P-7"))
    assert events[2]["output_tokens"] == 7


def test_nothing_is_written_when_sampled_out_or_switched_off(provider, home):
    with agenteye.instrument():
        for setting in {"sample_rate": 0}, {"sample_rate": 1, "enabled": False}:
            agenteye.configure(**setting)
            assert chat(provider.url)
    agenteye.flush()
    assert not list(home.glob("**/*.jsonl"))


def test_other_traffic_is_left_alone(provider, events, logged_warnings):
    with httpx2.Client(base_url=provider.url, verify=NO_CERTIFICATES) as http:
        for path in "/crm/messages", "/survey/responses", "/v1/chat/completions":
            http.post(path, json=CLAUDE)
    claude(provider.url).messages.count_tokens(model="claude-sonnet-4-5", messages=MESSAGES)
    assert (len(provider.requests), events) == (4, [])
    assert logged_warnings == [
        f"agenteye: instrument() does not record calls to {provider.url}/v1/chat/completions"
    ]


@pytest.fixture
def _as_if_nothing_was_replayed(monkeypatch):
    monkeypatch.setattr("agenteye._instrument.switch._are_kept", False)
    agenteye.instrument().undo()


@pytest.mark.usefixtures("_as_if_nothing_was_replayed")
def test_it_can_be_undone(provider):
    original = httpx2.Client._send_single_request
    with agenteye.testing.capture() as events:
        first, second = agenteye.instrument(), agenteye.instrument()
        for undone in first, first, second:
            chat(provider.url)
            undone.undo()
        chat(provider.url)
    assert [event["type"] for event in events].count("model_response") == 3
    assert httpx2.Client._send_single_request is original


@pytest.mark.usefixtures("_as_if_nothing_was_replayed")
def test_a_missing_hook_gets_a_warning(monkeypatch, logged_warnings):
    monkeypatch.setattr(httpx2.Client, "_send_single_request", lambda self, request, deadline: None)
    with agenteye.instrument():
        (warning,) = logged_warnings
    assert "cannot hook this version of httpx2" in warning


def test_a_fault_of_ours_stays_out_of_the_app(provider, events, monkeypatch, logged_warnings):
    monkeypatch.setattr(response, "read_reply", lambda _: 1 / 0)
    assert chat(provider.url) == Say().text
    assert [event["type"] for event in events] == [
        "agent_start",
        "model_request",
        "model_response",
        "agent_end",
    ]
    assert "ZeroDivisionError" in logged_warnings[0]


def test_a_reply_that_is_no_json(events):
    mocked(b"<h1>Sign in</h1>", "text/html").chat.completions.create(model="gpt-5", messages=MESSAGES)
    assert events[2]["error"] == "the reply is not JSON: <h1>Sign in</h1>"


def test_an_error_inside_a_stream_that_comes_byte_by_byte(events):
    chunks = [*speak.chat(Say(), "gpt-5", 1)[1][:3], {"error": {"message": "Overloaded"}}]
    body = b"".join(map(speak._server_sent, chunks)).replace(b"\n", b"\r\n")
    client = mocked((bytes([byte]) for byte in body), "text/event-stream")
    with pytest.raises(openai.APIError):
        list(client.chat.completions.create(model="gpt-5", messages=MESSAGES, stream=True))
    reply = events[2]
    assert (reply["content"][0]["text"], reply["error"], reply["error_reply"]) == (
        "It is ",
        "Overloaded",
        chunks[-1],
    )
    assert "time_to_first_chunk_ms" in reply


AWKWARD = st.lists(
    st.sampled_from(['"', "\\", '],"', ',{"', '"messages":[', "}", "]", " ", "é", "\n\n", "data: "])
)
TEXTS = AWKWARD.map("".join)
BLOCKS = st.lists(st.fixed_dictionaries({"type": st.just("text"), "text": TEXTS}), max_size=3)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(TEXTS | BLOCKS, max_size=12), TEXTS, st.booleans(), st.booleans())
def test_awkward_texts_are_recorded_as_they_were_sent(contents, answer, has_tools, has_namesake):
    messages = [{"content": content, "name": "x", "role": "user"} for content in ["." * 5000, *contents]]
    options = {"tools": [{"type": "function", "function": {"name": "f"}}]} if has_tools else {}
    options |= {"metadata": {"messages": ["a"], "role": "admin"}} if has_namesake else {}
    chunks = speak.chat(Say(f"Well: {answer} so."), "gpt-5", 1)[1]
    client = mocked(b"".join(map(speak._server_sent, chunks)), "text/event-stream")
    with agenteye.testing.capture() as events, agenteye.instrument():
        list(client.chat.completions.create(model="gpt-5", messages=messages, stream=True, **options))

    _, request, reply, _ = events
    assert (request["messages"], request.get("tools")) == (messages, options.get("tools"))
    assert request["parameters"].get("metadata") == options.get("metadata")
    assert reply["content"][0]["text"] == f"Well: {answer} so."
