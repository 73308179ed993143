"""LangChain and LangGraph, as OpenInference traces them: a span has nothing but its name until it ends."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import dropwhile, islice

from agenteye._spans.conversation import tool_message
from agenteye._spans.dialects.dialect import NO_STEP, Revealed
from agenteye._spans.dialects.openinference import OpenInference
from agenteye._spans.foreign import as_dict
from agenteye._spans.reading import Reading

_MODEL_CLASS = re.compile(r"(Azure)?Chat(\w*AI|Anthropic\w*|Bedrock\w*|Cohere|DeepSeek|Groq|LiteLLM|Ollama)")


class LangChain(OpenInference):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "openinference.instrumentation.langchain"

    def kind(self, reading: Reading) -> str | None:
        kind = super().kind(reading)
        if kind == "agent":  # Anything with "agent" in its name gets this label, even a graph's reading.
            return "workflow" if reading.is_outermost else NO_STEP
        return kind

    def foresee(self, reading: Reading, asked: list[str]) -> Reading | None:
        if reading.span.name in asked:
            return replace(reading, kind="tool")
        return replace(reading, kind="model") if _MODEL_CLASS.fullmatch(reading.span.name) else None

    def reveals(self, reading: Reading, ancestors: Iterator[Reading]) -> dict[Reading, Revealed]:
        """A call in LangGraph names its node, whose parent is the graph, which a tool may have started."""
        if reading.kind in (None, NO_STEP):
            return {}
        name = as_dict(reading.span.json("metadata")).get("langgraph_node")
        match list(islice(dropwhile(lambda above: above.span.name != name, ancestors), 4)):
            case [node, graph, caller, tools] if not node.is_outermost and tools.span.name == "tools":
                return {graph: Revealed("workflow"), caller: Revealed("tool")}
            case [node, graph, *_] if not node.is_outermost:
                return {graph: Revealed("workflow")}
        return {}

    def tool_call_id(self, reading: Reading) -> str | None:
        found = super().tool_call_id(reading) or tool_message(reading.content("output")).get("tool_call_id")
        return found if isinstance(found, str) else None
