"""Traceloop's OpenLLMetry: its workflows, tasks and decorated functions."""

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

from agenteye._spans.conversation import tool_result_in
from agenteye._spans.dialects.dialect import NO_STEP, Dialect, Revealed
from agenteye._spans.foreign import as_dict, parsed
from agenteye._spans.reading import Reading

_LANGCHAIN = "opentelemetry.instrumentation.langchain"
_NAME = "traceloop.entity.name"


class Traceloop(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == _LANGCHAIN or "traceloop.span.kind" in keys

    def kind(self, reading: Reading) -> str | None:
        span = reading.span
        if reading.facts.get("label") == "workflow":
            # A LangGraph run has a second span, directly inside its agent's.
            return "workflow" if reading.is_outermost else NO_STEP
        if span.library == _LANGCHAIN and span.name.startswith("invoke_agent ") and not reading.is_outermost:
            return NO_STEP  # An inner graph's calls hang under a task beside this span.
        return super().kind(reading)

    def reveals(self, reading: Reading, ancestors: Iterator[Reading]) -> dict[Reading, Revealed]:
        if reading.kind in (None, NO_STEP):
            return {}
        name = f"execute_task {reading.span.text('traceloop.association.properties.langgraph_node')}"
        graph = next((parent for above, parent in pairwise(ancestors) if above.span.name == name), None)
        return {graph: Revealed("workflow")} if graph and graph.span.name.startswith("execute_task ") else {}

    def agent_name(self, reading: Reading) -> str | None:
        return reading.span.text(_NAME) or super().agent_name(reading)

    def tool_name(self, reading: Reading) -> str:
        return reading.facts.get("tool_name") or reading.span.text(_NAME) or super().tool_name(reading)

    def tool_input(self, reading: Reading) -> Any:
        given = reading.content("input")
        # LangChain's arguments come wrapped in the callback's own.
        if "input_str" in as_dict(given):
            return given.get("inputs", given["input_str"])
        return super().tool_input(reading)

    def tool_output(self, reading: Reading) -> Any:
        match returned := super().tool_output(reading):
            case {"output": {"lc": _} as output} | {"output": output, "kwargs": _}:
                return parsed(tool_result_in(output))
        return returned
