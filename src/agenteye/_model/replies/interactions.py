"""The replies of Gemini's Interactions API, which are lists of steps."""

from agenteye._model.messages import blocks
from agenteye._model.replies import gemini
from agenteye._model.replies.billing import add_count, add_label
from agenteye._model.replies.citations import cited_blocks
from agenteye._model.replies.stream import Data, Stream
from agenteye._model.vocabulary import Event

# What Gemini's other API calls each count, and the list that divides it by modality.
_COUNTS = {
    "prompt": "total_input_tokens",
    "cached_content": "total_cached_tokens",
    "candidates": "total_output_tokens",
    "thoughts": "total_thought_tokens",
    "tool_use_prompt": "total_tool_use_tokens",
    "total": "total_tokens",
}
_MODALITIES = {"prompt": "input", "cache": "cached", "candidates": "output", "tool_use_prompt": "tool_use"}
_ECHOED_ROLES = {"user_input": "user", "system_input": "system"}


def is_reply(data: Data) -> bool:
    return data.get("object") == "interaction" or ("steps" in data and "status" in data and "usage" in data)


def read_reply(reply: Data) -> Event:
    model, status, steps = reply.get("model"), reply.get("status"), reply.get("steps") or ()
    fields = _read_usage(reply.get("usage") or {}, model)
    add_label(fields, "service_tier", reply.get("service_tier"))
    echoed = [
        blocks.message(_ECHOED_ROLES[step["type"]], blocks.blocks(step.get("content")))
        for step in steps
        if step["type"] in _ECHOED_ROLES
    ]
    return fields | {
        "model": model,
        "response_id": reply.get("id") or None,
        "stop_reason": None if status == "in_progress" else status,
        "content": [block for step in steps if step["type"] not in _ECHOED_ROLES for block in _blocks(step)],
        "echoed_messages": echoed or None,
        "role": "assistant",
        "error": next((error.get("message") for error in reply.get("errors") or ()), None),
    }


def _blocks(step: Data) -> list[Data]:
    if step["type"] == "model_output":
        return cited_blocks(step | {"role": "assistant"})
    return blocks.blocks(step | {"type": "thinking"} if step["type"] == "thought" else step)


def _read_usage(usage: Data, model: object) -> Event:
    metadata = {f"{name}_token_count": usage.get(key) for name, key in _COUNTS.items()}
    for name, key in _MODALITIES.items():
        metadata[f"{name}_tokens_details"] = [
            {"modality": str(part.get("modality")).upper(), "token_count": part.get("tokens")}
            for part in usage.get(f"{key}_tokens_by_modality") or ()
        ]
    fields = gemini.read_usage_metadata(metadata)
    for tool in usage.get("grounding_tool_count") or ():
        if tool.get("type") == "google_search":
            add_count(fields, "web_searches", gemini.billed_searches(tool.get("count") or 0, model))
        else:
            add_count(fields, "other_tool_calls", tool.get("count"))
    add_count(fields, "audio_seconds", usage.get("total_audio_seconds"))
    add_count(fields, "audio_seconds", usage.get("total_audio_video_seconds"))
    return fields


class InteractionStream(Stream):
    """Its blocks are the steps."""

    def add(self, chunk: Data) -> None:
        match chunk:
            case {"index": index, "delta": {"type": "text", "text": text}}:
                self._append(index, "content", text)
            case {"index": index, "delta": {"type": "thought_summary", "content": {"text": text}}}:
                self._append(index, "summary", text)
            case {"index": index, "delta": {"type": "arguments_delta", "arguments": text}}:
                self._append(index, "arguments", text)
            case {"index": index, "delta": {"annotations": list(annotations)}}:
                self._extend(index, "annotations", annotations)
            case {"index": index, "step": dict(step)}:
                self._blocks[index] = step
            case {"interaction": dict(interaction)}:
                self._reply |= interaction
            case {"error": dict(error)}:
                self._reply["errors"] = [error]

    def reply(self) -> Data:
        steps = [{"type": "model_output"} | step for step in self._joined_blocks().values()]
        return self._reply | {"steps": self._reply.get("steps") or steps}

    def fields(self) -> Event:
        return read_reply(self.reply())
