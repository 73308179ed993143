"""Arize's OpenInference, on which several dialects build. A span may tell its kind only as it ends."""

from collections.abc import Collection

from agenteye._model.vocabulary import Event
from agenteye._spans.bodies import add_from_body
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.reading import Reading


class OpenInference(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return "openinference.span.kind" in keys or library.startswith("openinference.")

    def kind(self, reading: Reading) -> str | None:
        kind, span = super().kind(reading), reading.span
        is_private = "._" in span.name and not span.name.endswith("__")
        if kind in ("model", "tool") and is_private and not reading.layout.has_usage and not span.failed:
            return NO_STEP  # A private method, such as LlamaIndex's `OpenAI._prepare_chat_with_tools`.
        if kind == "agent" and "tool_name" in reading.facts:
            return "tool"
        if kind == "agent" and span.library.endswith(".openai_agents") and reading.is_outermost:
            return "workflow"
        if kind is None and "label" not in reading.facts and span.text("agent.name", "graph.node.id"):
            return "agent"
        if kind is None and "label" not in reading.facts and "llm.input_messages" in reading.layout.flattened:
            return "model"  # Its messages have pushed the earlier attributes out.
        is_chain = reading.facts.get("label", "CHAIN").upper() == "CHAIN"
        return "workflow" if kind in (None, NO_STEP) and is_chain and reading.is_outermost else kind

    def may_become_model(self, reading: Reading) -> bool:
        return "label" not in reading.facts

    def agent_name(self, reading: Reading) -> str | None:
        return reading.span.text("agent.name") or reading.span.name.removesuffix(".run")

    def response(self, reading: Reading) -> Event:
        """A long conversation pushes attributes past the limit, but the provider's reply is still there."""
        fields = super().response(reading)
        add_from_body(fields, reading.content("output"))
        return fields
