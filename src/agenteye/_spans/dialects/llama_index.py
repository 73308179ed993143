"""LlamaIndex, as OpenInference traces it: a span for every method, named after its class."""

import re
from collections.abc import Collection
from typing import Any

from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.openinference import OpenInference
from agenteye._spans.foreign import as_dict
from agenteye._spans.tree import Node

_MODEL_METHOD = re.compile(r"(?!\w*(Engine|Agent|Runner)\.)\w+\.a?(stream_)?(chat|complete)")
_TOOL_METHOD = re.compile(r"\w*Tool\.(a?call|__call__)")
_AGENT_NAME = re.compile(r"current_agent_name='([^']+)'")


class LlamaIndex(OpenInference):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "openinference.instrumentation.llama_index"

    def kind_by_name(self, node: Node) -> str | None:
        if _MODEL_METHOD.fullmatch(node.span.name):
            return "model"
        return "tool" if _TOOL_METHOD.fullmatch(node.span.name) and _only_asked_tool(node) else None

    def inform_ancestors(self, node: Node) -> None:
        """Only the steps of an agent's run tell its name, after the messages in their input."""
        if node.span.name.endswith(".setup_agent") and node.parent is not None:
            for name in _AGENT_NAME.findall(node.span.text("input.value") or "")[-1:]:
                node.parent.name = node.parent.name or name

    def agent_name(self, node: Node) -> str | None:
        return node.name or node.span.name.partition(".")[0]

    def tool_name(self, node: Node) -> str:
        return node.facts.get("tool_name") or _only_asked_tool(node) or node.span.name

    def tool_output(self, node: Node) -> Any:
        returned = super().tool_output(node)
        return as_dict(returned).get("raw_output", returned)

    def ending(self, node: Node) -> Event:
        reported = node.kind == "tool" and as_dict(node.content("output")).get("is_error") is True
        return super().ending(node) or ({"error": "failed"} if reported else {})


def _only_asked_tool(node: Node) -> str | None:
    container = node.container()
    match container and container.asked_tools:
        case [{"name": str(name)}]:
            return name
    return None
