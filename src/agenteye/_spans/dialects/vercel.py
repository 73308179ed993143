"""Vercel's AI SDK. The span of a function such as `generateText` holds its model and tool calls."""

from collections.abc import Collection
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.foreign import as_dict
from agenteye._spans.reading import Reading

_RUNS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


class Vercel7(Dialect):
    """From this version on, its spans follow the GenAI conventions."""

    sums_up_calls = True

    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "gen_ai"


class Vercel(Dialect):
    sums_up_calls = True

    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "ai" or "ai.operationId" in keys

    def kind(self, reading: Reading) -> str | None:
        operation = _operation(reading)
        if operation in _RUNS:
            return "agent"
        if operation in ("ai.embed", "ai.embedMany"):
            return NO_STEP
        return (
            "model" if operation.endswith((".doGenerate", ".doStream", ".doEmbed")) else super().kind(reading)
        )

    def agent_name(self, reading: Reading) -> str | None:
        if _operation(reading) not in _RUNS:
            return super().agent_name(reading)
        return reading.span.text("ai.telemetry.functionId")

    def input_messages(self, reading: Reading) -> list[Any]:
        return [
            blocks.message(
                message.get("role"), [_unwrapped(block) for block in blocks.blocks(message["content"])]
            )
            for message in super().input_messages(reading)
            if "content" in message
        ]

    def request(self, reading: Reading) -> Event:
        fields = super().request(reading)
        return fields | {"operation": "embeddings"} if _operation(reading).endswith(".doEmbed") else fields

    def response(self, reading: Reading) -> Event:
        fields = super().response(reading)
        # Version 5 leaves cache writes to each provider's metadata.
        for told in as_dict(reading.span.json("ai.response.providerMetadata")).values():
            usage = as_dict(as_dict(told).get("usage"))
            counts = {
                "cache_read_input_tokens": usage.get("cache_read_input_tokens"),
                "cache_creation_input_tokens": as_dict(told).get("cacheCreationInputTokens")
                or usage.get("cacheWriteInputTokens"),
            }
            fields = {name: count_of(value) for name, value in counts.items() if count_of(value)} | fields
        return fields

    def input_includes_cache(self, reading: Reading) -> bool:
        """Version 6, which also tells uncached tokens, does. Version 5 counts as the provider does."""
        provider = reading.facts.get("provider", "")
        counts_apart = "anthropic" in provider or "bedrock" in provider
        return "ai.usage.inputTokenDetails.noCacheTokens" in reading.span.attributes or not counts_apart


def _operation(reading: Reading) -> str:
    return reading.span.text("ai.operationId") or reading.span.name


def _unwrapped(block: dict[str, Any]) -> dict[str, Any]:
    match block:
        case {"type": "tool_result", "content": {"type": str(type_), "value": value}}:
            return block | {"content": value} | ({"is_error": True} if type_.startswith("error") else {})
    return block
