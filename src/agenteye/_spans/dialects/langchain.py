"""LangChain and LangGraph, as OpenInference traces them: a span has nothing but its name until it ends."""

import re
from collections.abc import Collection

from agenteye._spans.conversation import tool_message
from agenteye._spans.dialects.dialect import NO_STEP
from agenteye._spans.dialects.openinference import OpenInference
from agenteye._spans.foreign import as_dict
from agenteye._spans.tree import Node

_MODEL_CLASS = re.compile(r"(Azure)?Chat(\w*AI|Anthropic\w*|Bedrock\w*|Cohere|DeepSeek|Groq|LiteLLM|Ollama)")


class LangChain(OpenInference):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "openinference.instrumentation.langchain"

    def kind(self, node: Node) -> str | None:
        kind = super().kind(node)
        if kind == "agent":  # Anything with "agent" in its name gets this label, even a graph's node.
            return "workflow" if node.is_outermost() else NO_STEP
        return kind

    def kind_by_name(self, node: Node) -> str | None:
        name, container = node.span.name, node.container()
        if container and any(call.get("name") == name for call in container.asked_tools or ()):
            return "tool"
        return "model" if _MODEL_CLASS.fullmatch(name) else None

    def inform_ancestors(self, node: Node) -> None:
        """A call in LangGraph names its node, whose parent is the graph, which a tool may have started."""
        if node.kind is None:
            return
        name = as_dict(node.span.json("metadata")).get("langgraph_node")
        graph_node = next((above for above in node.ancestors() if above.span.name == name), None)
        if graph_node is None or graph_node.is_outermost() or graph_node.parent is None:
            return
        graph = graph_node.parent
        graph.revealed_kind = "workflow"
        caller = graph.parent
        if caller and caller.parent and caller.parent.span.name == "tools":
            caller.revealed_kind = "tool"

    def tool_call_id(self, node: Node) -> str | None:
        found = super().tool_call_id(node) or tool_message(node.content("output")).get("tool_call_id")
        return found if isinstance(found, str) else None
