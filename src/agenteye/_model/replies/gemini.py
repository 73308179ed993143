"""Gemini's replies, with keys in camel case as on the wire or in snake case as the client dumps them."""

import re
from functools import lru_cache
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import add_count, add_label
from agenteye._model.replies.stream import Data, Stream, without_early_output_count
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event

REPLY_KEYS = frozenset({"candidates", "usageMetadata", "usage_metadata", "promptFeedback", "prompt_feedback"})

_MODALITIES = {"AUDIO": "audio", "IMAGE": "image", "DOCUMENT": "image", "VIDEO": "video"}
_COUNTS_BY_MODALITY = {
    "prompt_tokens_details": "input_{}_tokens",
    "tool_use_prompt_tokens_details": "input_{}_tokens",
    "cache_tokens_details": "cache_{}_read_tokens",
    "candidates_tokens_details": "output_{}_tokens",
}


def is_whole(reply: Data) -> bool:
    """A stream's chunks look like replies, but only the last says why the model stopped."""
    reply = _in_snake_case(reply)
    return bool(_stop_reason(reply, _first_candidate(reply))) or "embeddings" in reply


def read_reply(reply: Data) -> Event:
    reply = _in_snake_case(reply)
    candidate = _first_candidate(reply)
    model = reply.get("model_version")
    fields = read_usage_metadata(reply.get("usage_metadata"))
    fields["model"] = model
    fields["response_id"] = reply.get("response_id")
    fields["stop_reason"] = _stop_reason(reply, candidate)
    if candidate:
        fields["content"] = blocks.blocks(_parts(candidate))
        fields["role"] = "assistant"
    searches = len(_in_snake_case(candidate.get("grounding_metadata")).get("web_search_queries", ()))
    # Before Gemini 3, a prompt is billed once however often it searches.
    add_count(
        fields, "web_searches", min(searches, 1) if re.search(r"gemini-[12]\.", str(model)) else searches
    )
    return fields


def read_usage_metadata(metadata: object) -> Event:
    """Gemini leaves out a count that is 0, and counts thoughts and tool results apart."""
    usage = _in_snake_case(metadata)
    if "prompt_token_count" not in usage:
        return {}

    def count(name: str) -> int:
        return count_of(usage.get(f"{name}_token_count")) or 0

    fields: Event = {
        "input_tokens": max(count("prompt") + count("tool_use_prompt") - count("cached_content"), 0),
        "output_tokens": count("candidates") + count("thoughts"),
    }
    add_count(fields, "cache_read_input_tokens", count("cached_content"))
    add_count(fields, "output_reasoning_tokens", count("thoughts"))
    for key, name in _COUNTS_BY_MODALITY.items():
        for part in map(_in_snake_case, usage.get(key, ())):
            if modality := _MODALITIES.get(part.get("modality", "")):
                add_count(fields, name.format(modality), part.get("token_count"))
    add_label(fields, "service_tier", usage.get("traffic_type", "").removeprefix("ON_DEMAND_"))
    add_label(fields, "service_tier", usage.get("service_tier"))
    return fields


class ContentStream(Stream):
    def add(self, chunk: Data) -> None:
        chunk = _in_snake_case(chunk)
        candidate = _first_candidate(chunk)
        self._reply |= chunk | {"candidates": [_first_candidate(self._reply) | candidate]}
        for part in _parts(candidate):
            last = len(self._blocks) - 1
            if part.get("text") is None:
                self._blocks[last + 1] = part
            elif part["text"]:
                start = {"text": "", "thought": bool(part.get("thought"))}
                if self._blocks.get(last) != start:
                    last += 1
                    self._blocks[last] = start
                self._append(last, "text", part["text"])

    def fields(self) -> Event:
        candidate = _first_candidate(self._reply) | {"content": {"parts": [*self._joined_blocks().values()]}}
        return without_early_output_count(read_reply(self._reply | {"candidates": [candidate]}))


def _first_candidate(reply: Data) -> Data:
    return _in_snake_case(reply["candidates"][0]) if reply.get("candidates") else {}


def _parts(candidate: Data) -> list[Data]:
    return (candidate.get("content") or {}).get("parts") or []


def _stop_reason(reply: Data, candidate: Data) -> Any:
    return candidate.get("finish_reason") or _in_snake_case(reply.get("prompt_feedback")).get("block_reason")


def _in_snake_case(value: object) -> Data:
    """One level of a reply, without what is unset."""
    if not isinstance(value, dict):
        return {}
    return {_snake_case(key): item for key, item in value.items() if item is not None}


@lru_cache(maxsize=256)
def _snake_case(key: str) -> str:
    return re.sub(r"(?=[A-Z])", "_", key).lower()
