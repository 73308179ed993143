"""Vercel's AI SDK. The span of a function such as `generateText` holds its model and tool calls."""

from collections.abc import Collection
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.foreign import as_dict
from agenteye._spans.tree import Node

_RUNS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


class Vercel(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "ai" or "ai.operationId" in keys

    def kind(self, node: Node) -> str | None:
        operation = _operation(node)
        if operation in _RUNS:
            return "agent"
        if operation in ("ai.embed", "ai.embedMany"):
            return NO_STEP
        return "model" if operation.endswith((".doGenerate", ".doStream", ".doEmbed")) else super().kind(node)

    def agent_name(self, node: Node) -> str | None:
        if _operation(node) not in _RUNS:
            return super().agent_name(node)
        return node.span.text("ai.telemetry.functionId")

    def input_messages(self, node: Node) -> list[Any]:
        return [
            blocks.message(
                message.get("role"), [_unwrapped(block) for block in blocks.blocks(message["content"])]
            )
            for message in super().input_messages(node)
            if "content" in message
        ]

    def request(self, node: Node) -> Event:
        fields = super().request(node)
        return fields | {"operation": "embeddings"} if _operation(node).endswith(".doEmbed") else fields

    def response(self, node: Node) -> Event:
        fields = super().response(node)
        # Version 5 leaves cache writes to each provider's metadata.
        for told in as_dict(node.span.json("ai.response.providerMetadata")).values():
            usage = as_dict(as_dict(told).get("usage"))
            counts = {
                "cache_read_input_tokens": usage.get("cache_read_input_tokens"),
                "cache_creation_input_tokens": as_dict(told).get("cacheCreationInputTokens")
                or usage.get("cacheWriteInputTokens"),
            }
            fields = {name: count_of(value) for name, value in counts.items() if count_of(value)} | fields
        return fields

    def input_includes_cache(self, node: Node) -> bool:
        """Version 6, which also tells uncached tokens, does. Version 5 counts as the provider does."""
        provider = node.facts.get("provider", "")
        counts_apart = "anthropic" in provider or "bedrock" in provider
        return "ai.usage.inputTokenDetails.noCacheTokens" in node.span.attributes or not counts_apart


def _operation(node: Node) -> str:
    return node.span.text("ai.operationId") or node.span.name


def _unwrapped(block: dict[str, Any]) -> dict[str, Any]:
    match block:
        case {"type": "tool_result", "content": {"type": str(type_), "value": value}}:
            return block | {"content": value} | ({"is_error": True} if type_.startswith("error") else {})
    return block
