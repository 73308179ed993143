"""The steps of long conversations, and two ways to record them: as events, and as the plain SDK's spans."""

import json
import tempfile
from pathlib import Path

import agenteye
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.text import read_events
from benchmarks import store_conversations

# Each shape's sessions, and calls in each.
SHAPES = {
    "coding agent": (3, 200),
    "OpenAI's messages": (3, 200),
    "plain events": (3, 200),
    "a sliding window": (2, 300),
    "support chat": (150, 12),
}
_GIVEN_BY_THE_RECORDER = "timestamp", "environment", "duration_ms"


def events_of(shape):
    """In order. As in an agent's memory, a request's earlier messages are the same objects as before."""
    sessions, calls = SHAPES[shape]
    with tempfile.TemporaryDirectory() as folder:
        store_conversations.record(folder, shape, sessions=sessions, calls=calls)
        agenteye.configure(base_dir=None)
        with Store(Path(folder)) as store:
            Indexer(store, lazy_prices=True).refresh()
            ids = [id_ for (id_,) in store.db.execute("SELECT id FROM event_rows ORDER BY at")]
            events = [event for _, _, event in read_events(store, ids)]
    return [
        {name: value for name, value in event.items() if name not in _GIVEN_BY_THE_RECORDER}
        for event in events
    ]


def as_event(event):
    fields = dict(event)
    getattr(agenteye.event, fields.pop("type"))(**fields)


def as_spans(tracer, dumps):
    """What a careful engineer writes by hand: a span for each step, with the same content."""
    open_spans = []

    def record(event):
        common = {"gen_ai.conversation.id": event["session_id"], "gen_ai.agent.name": event["agent_id"]}
        match event["type"]:
            case "agent_start":
                open_spans.append(tracer.start_span(f"invoke_agent {event['agent_id']}", attributes=common))
            case "model_request":
                attributes = common | {"gen_ai.request.model": event["model"]} | _prompt(event, dumps)
                open_spans.append(tracer.start_span(f"chat {event['model']}", attributes=attributes))
            case "tool_use":
                attributes = common | {"gen_ai.tool.call.arguments": dumps(event["input"])}
                open_spans.append(
                    tracer.start_span(f"execute_tool {event['tool_name']}", attributes=attributes)
                )
            case _:
                span = open_spans.pop()
                span.set_attributes(_result(event, dumps))
                span.end()

    return record


def _prompt(request, dumps):
    attributes = {"gen_ai.input.messages": dumps(list(map(_message, request["messages"])))}
    if "system" in request:
        attributes["gen_ai.system_instructions"] = dumps(_parts(request["system"]))
    if "tools" in request:
        attributes["gen_ai.tool.definitions"] = dumps(list(map(_tool, request["tools"])))
    return attributes


def _result(closer, dumps):
    if closer["type"] == "tool_result":
        return {"gen_ai.tool.call.result": closer["output"]}
    if closer["type"] == "model_response":
        return {
            "gen_ai.usage.input_tokens": closer["input_tokens"],
            "gen_ai.usage.output_tokens": closer["output_tokens"],
            "gen_ai.output.messages": dumps([{"role": "assistant", "parts": _parts(closer["content"])}]),
        }
    return {"agenteye.outcome": closer["outcome"]}


def _message(message):
    if "tool_call_id" in message:
        part = {"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}
        return {"role": "tool", "parts": [part]}
    return {"role": message["role"], "parts": _parts(message.get("tool_calls") or message["content"])}


def _parts(content):
    return [{"type": "text", "content": content}] if type(content) is str else list(map(_part, content))


def _part(block):
    match block["type"]:
        case "text":
            return {"type": "text", "content": block["text"]}
        case "tool_use":
            return {
                "type": "tool_call",
                "id": block["id"],
                "name": block["name"],
                "arguments": block["input"],
            }
        case "function":
            return {"type": "tool_call", "id": block["id"], **block["function"]}
    return {"type": "tool_call_response", "id": block["tool_use_id"], "response": block["content"]}


def _tool(tool):
    return {
        "type": "function",
        "name": tool["name"],
        "description": tool["description"],
        "parameters": tool["input_schema"],
    }


def with_json(value):
    return json.dumps(value, separators=(",", ":"))
