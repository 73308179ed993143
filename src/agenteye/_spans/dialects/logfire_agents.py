"""OpenAI's Agents SDK as Logfire traces it: a span's name tells its kind, and attributes have plain names."""

from collections.abc import Collection, Mapping
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.secrets import mask_evident_secrets
from agenteye._model.vocabulary import Event
from agenteye._spans import conversation
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.foreign import as_dict
from agenteye._spans.tree import Node

_KINDS = {
    "OpenAI Agents trace:": "workflow",
    "Agent run:": "agent",
    "Function:": "tool",
    "Responses API": "model",
    "Chat completion": "model",
}


class LogfireAgents(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "logfire.openai_agents"

    def facts(self, node: Node) -> dict[str, str]:
        facts, group_id = super().facts(node), node.span.text("group_id")
        return facts if group_id in (None, "null") else {"session": str(group_id)} | facts

    def kind(self, node: Node) -> str | None:
        named = (kind for start, kind in _KINDS.items() if node.span.name.startswith(start))
        return next(named, None) or super().kind(node) or NO_STEP

    def may_become_model(self, node: Node) -> bool:
        return False

    def agent_name(self, node: Node) -> str | None:
        return node.span.text("name")

    def input_messages(self, node: Node) -> list[Any]:
        return blocks.messages(node.span.json("raw_input") or node.span.json("input"))

    def system(self, node: Node, body: Mapping[str, Any]) -> Any:
        return as_dict(node.span.json("response")).get("instructions")

    def reply(self, node: Node) -> list[Any]:
        returned = node.span.json("response") or node.span.json("output")
        return blocks.blocks(conversation.answer_in(returned, otherwise=None))

    def tool_name(self, node: Node) -> str:
        return node.span.text("name") or super().tool_name(node)

    def tool_input(self, node: Node) -> Any:
        return node.span.json("input")

    def tool_output(self, node: Node) -> Any:
        return node.span.json("output")

    def ending(self, node: Node) -> Event:
        """The SDK's own error tells what went wrong. Logfire sets the status only as it exports a span."""
        fields = super().ending(node)
        error = as_dict(node.span.json("error"))
        cause = as_dict(error.get("data")).get("error") or error.get("message")
        if "error_type" not in fields and "outcome" not in fields and isinstance(cause, str):
            fields["error"] = mask_evident_secrets(cause)
        return fields
