"""Traceloop's OpenLLMetry: its workflows, tasks and decorated functions."""

from collections.abc import Collection
from typing import Any

from agenteye._spans.conversation import tool_result_in
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.foreign import as_dict, parsed
from agenteye._spans.tree import Node

_LANGCHAIN = "opentelemetry.instrumentation.langchain"
_NAME = "traceloop.entity.name"


class Traceloop(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == _LANGCHAIN or "traceloop.span.kind" in keys

    def kind(self, node: Node) -> str | None:
        span = node.span
        if node.facts.get("label") == "workflow":
            # A LangGraph run has a second span, directly inside its agent's.
            return "workflow" if node.is_outermost() else NO_STEP
        if span.library == _LANGCHAIN and span.name.startswith("invoke_agent ") and not node.is_outermost():
            return NO_STEP  # An inner graph's calls hang under a task beside this span.
        return super().kind(node)

    def inform_ancestors(self, node: Node) -> None:
        if node.kind is None:
            return
        name = f"execute_task {node.span.text('traceloop.association.properties.langgraph_node')}"
        graph = next((above.parent for above in node.ancestors() if above.span.name == name), None)
        if graph is not None and graph.span.name.startswith("execute_task "):
            graph.revealed_kind = "workflow"

    def agent_name(self, node: Node) -> str | None:
        return node.span.text(_NAME) or super().agent_name(node)

    def tool_name(self, node: Node) -> str:
        return node.facts.get("tool_name") or node.span.text(_NAME) or super().tool_name(node)

    def tool_input(self, node: Node) -> Any:
        given = node.content("input")
        # LangChain's arguments come wrapped in the callback's own.
        if "input_str" in as_dict(given):
            return given.get("inputs", given["input_str"])
        return super().tool_input(node)

    def tool_output(self, node: Node) -> Any:
        match returned := super().tool_output(node):
            case {"output": {"lc": _} as output} | {"output": output, "kwargs": _}:
                return parsed(tool_result_in(output))
        return returned
