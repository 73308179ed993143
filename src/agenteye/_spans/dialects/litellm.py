"""LiteLLM's `otel` callback, which makes a call's span after the call."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.messages.reading import items_of, reply_text
from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import Dialect
from agenteye._spans.foreign import as_dict
from agenteye._spans.reading import Reading

# Only the `repr` of the provider's usage tells these.
_CACHE_COUNTS = {
    "cache_read_input_tokens": re.compile(r"'cached_tokens': (\d{1,12})"),
    "cache_creation_input_tokens": re.compile(r"'cache_creation_input_tokens': (\d{1,12})"),
}


class LiteLLM(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "litellm" or "litellm.call_id" in keys

    def kind(self, reading: Reading) -> str | None:
        kind = super().kind(reading)
        if kind is None and "model" in reading.facts and "operation" in reading.facts:
            return "model"  # Its operations are the names of its functions, such as `aresponses`.
        return kind

    def input_messages(self, reading: Reading) -> list[Any]:
        """It leaves OpenAI's `tool_calls` and `tool_call_id` beside a message's parts."""
        sent = [as_dict(message) for message in items_of(reading.content("messages"))]
        if not any("tool_calls" in message or "tool_call_id" in message for message in sent):
            return super().input_messages(reading)
        return [_with_tools(message) for message in sent]

    def response(self, reading: Reading) -> Event:
        fields = super().response(reading)
        for name, pattern in _CACHE_COUNTS.items():
            if count := pattern.search(reading.span.text("metadata.usage_object") or ""):
                fields.setdefault(name, int(count[1]))
        if reading.span.attributes.get("litellm.cache_hit") is True:
            fields["cost_usd"] = 0.0
        return fields


def _with_tools(message: Mapping[str, Any]) -> dict[str, Any]:
    role, parts = message.get("role"), message.get("parts")
    if "tool_call_id" in message:
        return blocks.message(role, [blocks.tool_result(message["tool_call_id"], reply_text(parts))])
    said = [block for block in blocks.blocks(parts) if block.get("text") != ""]
    return blocks.message(role, said + blocks.blocks(message.get("tool_calls")))
