"""Arize's OpenInference, on which several dialects build. A span may tell its kind only as it ends."""

from collections.abc import Collection
from contextlib import suppress

from agenteye._model.genai.dialects.dialect import NO_STEP, Dialect
from agenteye._model.genai.foreign import as_dict
from agenteye._model.genai.tree import Node
from agenteye._model.replies import read_reply
from agenteye._model.vocabulary import BILLING_DETAILS, TOKEN_COUNTS, Event


class OpenInference(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return "openinference.span.kind" in keys or library.startswith("openinference.")

    def kind(self, node: Node) -> str | None:
        kind, span = super().kind(node), node.span
        if kind in ("model", "tool") and "._" in span.name and not node.layout.has_usage and not span.failed:
            return NO_STEP  # A private method, such as LlamaIndex's `OpenAI._prepare_chat_with_tools`.
        if kind == "agent" and "tool_name" in node.facts:
            return "tool"
        if kind == "agent" and span.library.endswith(".openai_agents") and node.is_outermost():
            return "workflow"
        if kind is None and "label" not in node.facts and span.text("agent.name", "graph.node.id"):
            return "agent"
        is_chain = node.facts.get("label", "CHAIN").upper() == "CHAIN"
        return "workflow" if kind in (None, NO_STEP) and is_chain and node.is_outermost() else kind

    def may_become_model(self, node: Node) -> bool:
        return "label" not in node.facts

    def agent_name(self, node: Node) -> str | None:
        return node.span.text("agent.name") or node.span.name.removesuffix(".run")

    def response(self, node: Node) -> Event:
        fields = super().response(node)
        returned = as_dict(node.content("output"))
        response_id = returned.get("id") or as_dict(returned.get("llm_output")).get("id")
        if isinstance(response_id, str):
            fields.setdefault("response_id", response_id)
        if "usage" in returned:
            with suppress(LookupError, TypeError, AttributeError, ValueError):  # It is no provider's reply.
                _add_from_reply(fields, read_reply(dict(returned)))
        return fields


def _add_from_reply(fields: Event, reply: Event) -> None:
    """A long conversation pushes attributes past the limit, but the provider's own reply is still there."""
    if any(name in reply and name not in fields for name in TOKEN_COUNTS):
        fields |= {name: reply[name] for name in TOKEN_COUNTS if name in reply}
        fields["input_tokens"] = sum(reply.get(name, 0) for name in TOKEN_COUNTS if name != "output_tokens")
    for name in ("stop_reason", *BILLING_DETAILS):
        if name in reply:
            fields.setdefault(name, reply[name])
