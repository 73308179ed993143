"""Arize's OpenInference. A span names its kind only as it ends, and messages are flattened."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agenteye._model.genai import names
from agenteye._model.genai.dialects.conventions import Conventions, token_counts
from agenteye._model.genai.foreign import ForeignSpan, as_dict, indexed, parsed
from agenteye._model.messages import blocks
from agenteye._model.messages.reading import newest_text
from agenteye._model.replies import read_reply
from agenteye._model.vocabulary import Event

KIND = "openinference.span.kind"
_KINDS = {"LLM": "model", "EMBEDDING": "model", "TOOL": "tool", "AGENT": "agent"}
_INPUT, _OUTPUT = "input.value", "output.value"


class OpenInference(Conventions):
    content_attributes = (_INPUT, _OUTPUT, "llm.input_messages.0.message.role")

    def kind(self, span: ForeignSpan) -> str | None:
        label = span.text(KIND)
        kind = _KINDS.get(label.upper()) if label else None
        if kind != "model" and "tool.name" in span.attributes:
            return "tool"
        if kind in ("model", "tool"):
            return kind
        if span.library.endswith(".langchain"):
            # It labels as an agent whatever has that word in its name, a graph's nodes too.
            return "workflow" if span.is_outermost() and "agent" in span.name.lower() else None
        if span.library.endswith(".openai_agents") and span.is_outermost():
            return "workflow"
        return "agent" if label is None and span.text("agent.name", "graph.node.id") else kind

    def may_become_model(self, span: ForeignSpan) -> bool:
        return KIND not in span.attributes

    def reveal_ancestors(self, span: ForeignSpan) -> None:
        """A call in LangGraph names its node, whose parent is the graph, which a tool may have started."""
        name = as_dict(span.json("metadata")).get("langgraph_node")
        node = next((above for above in span.ancestors() if above.name == name), None)
        if node is None or node.is_outermost() or (graph := node.parent) is None:
            return
        graph.revealed_kind = "workflow"
        if (caller := graph.parent) and caller.parent and caller.parent.name == "tools":
            caller.revealed_kind = "tool"

    def agent_name(self, span: ForeignSpan) -> str | None:
        return span.text("agent.name") or span.name

    def goal(self, span: ForeignSpan) -> str | None:
        given = span.json(_INPUT)
        if isinstance(given, str):
            return given
        return newest_text(as_dict(given).get("messages"), "user")

    def summary(self, span: ForeignSpan) -> str | None:
        match span.json(_OUTPUT):
            case str(words) | {"messages": [*_, {"type": "ai", "data": {"content": str(words)}}]}:
                return words or None
        return None

    def request(self, span: ForeignSpan) -> Event:
        parameters = as_dict(span.json("llm.invocation_parameters"))
        asked_for = span.text("llm.request.model_name") or parameters.get("model")
        return {
            "model": asked_for or span.text("llm.model_name", "embedding.model_name"),
            "provider": span.text("llm.provider", "llm.system"),
            **{name: parameters.get(name) for name in names.REQUEST_PARAMETERS},
        }

    def response(self, span: ForeignSpan) -> Event:
        reply = as_dict(span.json(_OUTPUT))
        fields = {
            "model": span.text("llm.response.model_name", "llm.model_name"),
            "stop_reason": span.text("llm.finish_reason"),
            "response_id": reply.get("id") or as_dict(reply.get("llm_output")).get("id"),
        }
        counts = token_counts(
            span.count("llm.token_count.prompt"),
            span.count("llm.token_count.completion"),
            span.count("llm.token_count.prompt_details.cache_read"),
            span.count("llm.token_count.prompt_details.cache_write"),
        )
        # A long conversation pushes attributes past the limit, but the provider's own reply is still there.
        spare = _read(reply)
        fields["stop_reason"] = fields["stop_reason"] or spare.get("stop_reason")
        if any(count is None and spare.get(name) is not None for name, count in counts.items()):
            counts = {name: spare.get(name) for name in counts}
        return fields | counts

    def input_messages(self, span: ForeignSpan) -> list[Any]:
        flattened = [_message(item) for item in indexed(span.attributes, "llm.input_messages")]
        match span.json(_INPUT):
            case {"messages": [list(), *_]}:
                whole = []  # LangChain's own objects.
            case {"messages": [*sent]} | {"input": [*sent]} | [*sent]:
                whole = blocks.messages(sent)
            case _:
                whole = []
        return whole if len(whole) > len(flattened) else flattened

    def output_messages(self, span: ForeignSpan) -> list[Any]:
        flattened = [_message(item) for item in indexed(span.attributes, "llm.output_messages")]
        return flattened or [_read(span.json(_OUTPUT))]

    def tools(self, span: ForeignSpan) -> list[Any]:
        return blocks.tools([item.get("tool.json_schema") for item in indexed(span.attributes, "llm.tools")])

    def tool_name(self, span: ForeignSpan) -> str:
        return span.text("tool.name") or span.name

    def tool_call_id(self, span: ForeignSpan) -> str | None:
        found = span.text("tool.id", "tool_call.id") or _tool_message(span).get("tool_call_id")
        return found if isinstance(found, str) else None

    def tool_input(self, span: ForeignSpan) -> Any:
        return span.json(_INPUT)

    def tool_output(self, span: ForeignSpan) -> Any:
        return parsed(_tool_message(span).get("content", span.attributes.get(_OUTPUT)))


def _read(reply: object) -> Event:
    with suppress(LookupError, TypeError, AttributeError):  # It is not a provider's reply.
        return read_reply(dict(as_dict(reply)))
    return {}


def _tool_message(span: ForeignSpan) -> Mapping[str, Any]:
    returned = as_dict(span.json(_OUTPUT))
    return as_dict(returned.get("data")) if returned.get("type") == "tool" else {}


def _message(item: dict[str, Any]) -> dict[str, Any]:
    role, words = item.get("message.role"), item.get("message.content")
    if "message.tool_call_id" in item:
        return blocks.message(role, [blocks.tool_result(item["message.tool_call_id"], words)])
    content = [block for part in indexed(item, "message.contents") if (block := _block(part))]
    if words and not any(block["type"] == "text" for block in content):
        content.append(blocks.text(words))
    for call in indexed(item, "message.tool_calls"):
        name, arguments = call.get("tool_call.function.name"), call.get("tool_call.function.arguments")
        content.append(blocks.tool_use(call.get("tool_call.id"), name, arguments))
    return blocks.message(role, content)


def _block(part: dict[str, Any]) -> dict[str, Any] | None:
    match part.get("message_content.type"):
        case "text":
            return blocks.text(part.get("message_content.text"))
        case "reasoning":
            return {"type": "thinking", "thinking": part.get("message_content.text")}
        case "image":
            return {
                "type": "image",
                "source": {"type": "url", "url": part.get("message_content.image.image.url")},
            }
        case "tool_use":
            return None  # It is also among the message's tool calls.
    return {"type": part.get("message_content.type"), **part}
