"""Strands, which by default keeps a tool's arguments and result in span events."""

from collections.abc import Collection
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.foreign import parsed
from agenteye._spans.tree import Node


class Strands(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library.startswith("strands") or "gen_ai.event.start_time" in keys

    def kind(self, node: Node) -> str | None:
        return NO_STEP if node.span.name == "execute_event_loop_cycle" else super().kind(node)

    def tool_input(self, node: Node) -> Any:
        return super().tool_input(node) or _from_event(node, "gen_ai.tool.message", "content")

    def tool_output(self, node: Node) -> Any:
        found = blocks.blocks(super().tool_output(node) or _from_event(node, "gen_ai.choice", "message"))
        match found:
            case [{"text": only}]:
                return parsed(only)
        return found or None

    def ending(self, node: Node) -> Event:
        # A tool may report its failure without raising.
        reported = {"error": "failed"} if node.span.text("gen_ai.tool.status") == "error" else {}
        return super().ending(node) or reported


def _from_event(node: Node, name: str, key: str) -> Any:
    return next((parsed(event.attributes.get(key)) for event in node.span.events if event.name == name), None)
