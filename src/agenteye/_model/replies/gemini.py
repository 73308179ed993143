"""Gemini's replies, with keys in camel case as on the wire or in snake case as the client dumps them."""

import re
from functools import lru_cache
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import add_count, add_label, note_unexplained
from agenteye._model.replies.citations import cite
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
        fields["content"] = _content(candidate)
        fields["role"] = "assistant"
        _add_grounding_fees(fields, _in_snake_case(candidate.get("grounding_metadata")), model)
    if others := list(map(_in_snake_case, reply.get("candidates", ())[1:])):
        fields["other_choices"] = [
            {"stop_reason": each.get("finish_reason"), "content": _content(each)} for each in others
        ]
    return fields


def _content(candidate: Data) -> list[Data]:
    content = blocks.blocks(_parts(candidate))
    if grounding := _in_snake_case(candidate.get("grounding_metadata")):
        # A support ties a passage to the sources before it, by their indexes.
        cite(content, grounding.get("grounding_chunks", []) + grounding.get("grounding_supports", []))
    if recited := _in_snake_case(candidate.get("citation_metadata")):
        cite(content, recited.get("citations") or recited.get("citation_sources"))
    return content


def _add_grounding_fees(fields: Event, grounding: Data, model: object) -> None:
    if not grounding:
        return
    kinds = "web_search_queries", "image_search_queries"
    queries = sum(len(set(filter(None, grounding.get(kind, ())))) for kind in kinds)
    add_count(fields, "web_searches", billed_searches(queries, model))
    # Maps and Vertex AI Search have fees of their own.
    has_places = any(source.get("maps") for source in grounding.get("grounding_chunks", ()))
    if has_places or grounding.get("google_maps_widget_context_token") or grounding.get("retrieval_queries"):
        fields["other_tool_calls"] = 1


def billed_searches(queries: int, model: object) -> int:
    """Before Gemini 3, a prompt is billed once however often it searches."""
    return min(queries, 1) if re.search(r"gemini-[12]\.", str(model)) else queries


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
    note_unexplained(fields, count("total"))
    for key, name in _COUNTS_BY_MODALITY.items():
        for part in map(_in_snake_case, usage.get(key, ())):
            if modality := _MODALITIES.get(part.get("modality", "")):
                add_count(fields, name.format(modality), part.get("token_count"))
    add_label(fields, "service_tier", usage.get("traffic_type", "").removeprefix("ON_DEMAND_"))
    add_label(fields, "service_tier", usage.get("service_tier"))
    return fields


class ContentStream(Stream):
    """Its blocks are the parts, by the index of their candidate and their own."""

    def __init__(self) -> None:
        super().__init__()
        self._candidates: dict[int, Data] = {}
        self._last_parts: dict[int, int] = {}

    def add(self, chunk: Data) -> None:
        chunk = _in_snake_case(chunk)
        self._reply |= chunk
        for candidate in map(_in_snake_case, chunk.get("candidates", ())):
            number = candidate.get("index", 0)
            self._candidates[number] = self._candidates.get(number, {}) | candidate
            for part in _parts(candidate):
                self._add_part(number, part)

    def _add_part(self, number: int, part: Data) -> None:
        text = part.get("text")
        if text == "" and "thoughtSignature" not in part:
            return
        block = part if text is None else {"text": "", "thought": bool(part.get("thought"))}
        if "thoughtSignature" in part:
            block["thoughtSignature"] = part["thoughtSignature"]
        last = self._last_parts.get(number, 0)
        if text is None or self._blocks.get((number, last)) != block:
            last = self._last_parts[number] = last + 1
            self._blocks[number, last] = block
        self._append((number, last), "text", text)

    def reply(self) -> Data:
        joined = self._joined_blocks().items()
        candidates = [
            candidate
            | {"content": {"role": "model", "parts": [part for index, part in joined if index[0] == number]}}
            for number, candidate in sorted(self._candidates.items())
        ]
        return _in_camel_case(self._reply) | {"candidates": list(map(_in_camel_case, candidates))}

    def fields(self) -> Event:
        return without_early_output_count(read_reply(self.reply()))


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


def _in_camel_case(value: Data) -> Data:
    return {re.sub(r"_(.)", lambda found: found[1].upper(), key): item for key, item in value.items()}


@lru_cache(maxsize=256)
def _snake_case(key: str) -> str:
    return re.sub(r"(?=[A-Z])", "_", key).lower()
