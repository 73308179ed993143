"""Traceloop's OpenLLMetry. Its current model spans follow the conventions; older ones flatten messages."""

from typing import Any

from agenteye._model.genai import names
from agenteye._model.genai.dialects.conventions import Conventions
from agenteye._model.genai.foreign import ForeignSpan, as_dict, indexed, parsed
from agenteye._model.messages import blocks

LANGCHAIN = "opentelemetry.instrumentation.langchain"
_INPUT, _OUTPUT = "traceloop.entity.input", "traceloop.entity.output"


class Traceloop(Conventions):
    content_attributes = (*Conventions.content_attributes, _INPUT, "gen_ai.prompt.0.content")

    def kind(self, span: ForeignSpan) -> str | None:
        own_kind = span.text("traceloop.span.kind")
        if own_kind == "workflow":
            # A LangGraph run has a second span, directly inside its agent's.
            return "workflow" if span.is_outermost() else None
        if span.library == LANGCHAIN and span.name.startswith("invoke_agent ") and not span.is_outermost():
            return None  # An inner graph's calls hang under a task beside this span.
        if span.text("llm.request.type") in ("chat", "completion", "embedding"):
            return "model"
        return super().kind(span) or (own_kind if own_kind in ("agent", "tool") else None)

    def reveal_ancestors(self, span: ForeignSpan) -> None:
        name = f"execute_task {span.text('traceloop.association.properties.langgraph_node')}"
        graph = next((above.parent for above in span.ancestors() if above.name == name), None)
        if graph is not None and graph.name.startswith("execute_task "):
            graph.revealed_kind = "workflow"

    def agent_name(self, span: ForeignSpan) -> str | None:
        return span.text("traceloop.entity.name") or super().agent_name(span)

    def input_messages(self, span: ForeignSpan) -> list[Any]:
        return super().input_messages(span) or _flattened(span, "gen_ai.prompt")

    def output_messages(self, span: ForeignSpan) -> list[Any]:
        return super().output_messages(span) or _flattened(span, "gen_ai.completion")

    def tool_name(self, span: ForeignSpan) -> str:
        return span.text(names.TOOL_NAME, "traceloop.entity.name") or super().tool_name(span)

    def tool_input(self, span: ForeignSpan) -> Any:
        given = span.json(names.TOOL_ARGUMENTS, _INPUT)
        # LangChain's arguments come wrapped in the callback's own.
        return given.get("inputs", given["input_str"]) if "input_str" in as_dict(given) else given

    def tool_output(self, span: ForeignSpan) -> Any:
        match returned := span.json(names.TOOL_RESULT, _OUTPUT):
            case {"output": {"lc": _, "kwargs": {"content": content}}} | {"output": content, "kwargs": _}:
                return parsed(content)
        return returned


def _flattened(span: ForeignSpan, prefix: str) -> list[Any]:
    found = []
    for item in indexed(span.attributes, prefix):
        if "tool_call_id" in item:
            content = [blocks.tool_result(item["tool_call_id"], item.get("content"))]
        else:
            content = [blocks.text(item["content"])] if item.get("content") else []
        for call in indexed(item, "tool_calls"):
            content.append(blocks.tool_use(call.get("id"), call.get("name"), call.get("arguments")))
        found.append(blocks.message(item.get("role"), content))
    return found
