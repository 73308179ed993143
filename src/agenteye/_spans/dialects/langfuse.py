"""Langfuse's SDKs, which hold a call's usage and cost as JSON objects."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.usage import amount_of, count_of
from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import Dialect
from agenteye._spans.foreign import as_dict, parsed, unquoted
from agenteye._spans.reading import Reading

_USAGE = {
    "input_tokens": ("input", "input_tokens", "prompt_tokens"),
    "output_tokens": ("output", "output_tokens", "completion_tokens"),
    "cache_read_input_tokens": ("cache_read_input_tokens", "input_cached_tokens", "input_cache_read"),
    "cache_creation_input_tokens": ("cache_creation_input_tokens", "input_cache_creation"),
}
_LANGCHAIN_TAG = re.compile(r"(seq|graph):step:|map:key:|branch:|langsmith:")


class Langfuse(Dialect):
    outermost_is_run = True

    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "langfuse-sdk" or "langfuse.observation.type" in keys

    def facts(self, reading: Reading) -> dict[str, str]:
        return unquoted(super().facts(reading))

    def metadata(self, reading: Reading) -> Event:
        fields = {name: _decoded(value) for name, value in super().metadata(reading).items()}
        if type(tags := fields.get("tags")) is list:
            fields["tags"] = [tag for tag in tags if not _LANGCHAIN_TAG.match(str(tag))] or None
        return fields

    def may_become_model(self, reading: Reading) -> bool:
        return "label" not in reading.facts

    def response(self, reading: Reading) -> Event:
        fields, usage = super().response(reading), _usage(reading)
        for name, keys in _USAGE.items():
            for key in keys:
                count = count_of(usage.get(key))
                if count is not None:
                    fields[name] = count
                    break
        if cached := count_of(as_dict(usage.get("prompt_tokens_details")).get("cached_tokens")):
            fields["cache_read_input_tokens"] = cached
        costs = as_dict(reading.span.json("langfuse.observation.cost_details"))
        if cost := amount_of(costs.get("total")) or sum(amount_of(part) or 0 for part in costs.values()):
            fields["cost_usd"] = cost
        return fields

    def input_includes_cache(self, reading: Reading) -> bool:
        return "prompt_tokens" in _usage(reading)  # As OpenAI counts. Its own keys never overlap.

    def input_messages(self, reading: Reading) -> list[Any]:
        given = reading.content("input")
        if type(given) is list:
            return blocks.messages([message for message in given if not _defines_a_tool(message)])
        return super().input_messages(reading)

    def tools(self, reading: Reading, body: Mapping[str, Any]) -> list[Any]:
        given = reading.content("input")
        if type(given) is list:
            return blocks.tools([message["content"] for message in given if _defines_a_tool(message)])
        return super().tools(reading, body)


def _defines_a_tool(message: object) -> bool:
    """Its LangChain handler adds each tool's definition to the messages."""
    match message:
        case {"role": "tool", "content": dict(), **rest}:
            return not rest
    return False


def _decoded(value: object) -> object:
    """Newer SDKs encode all metadata as JSON. Older ones leave text alone, such as a release "1.10"."""
    decoded = parsed(value)
    return value if type(decoded) is float and repr(decoded) != value else decoded


def _usage(reading: Reading) -> Mapping[str, Any]:
    return as_dict(reading.span.json("langfuse.observation.usage_details"))
