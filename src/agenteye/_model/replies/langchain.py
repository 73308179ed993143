"""LangChain's messages, which keep the provider's own metadata beside LangChain's counts."""

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import add_label, read_usage
from agenteye._model.replies.citations import cite, cited_blocks
from agenteye._model.replies.stream import Data, Stream
from agenteye._model.vocabulary import Event

CHUNK_TYPE = "AIMessageChunk"


def read_message(message: Data) -> Event:
    metadata = message.get("response_metadata") or {}
    model = metadata.get("model_name") or metadata.get("model")
    counts = message.get("usage_metadata") or {}
    if counts.get("total_cost") == 0:  # An answer from LangChain's own cache, with the first one's counts.
        fields: Event = {"cost_usd": 0.0}
    else:
        usage = metadata.get("token_usage") or metadata.get("usage")
        fields = read_usage(usage, model) if usage else _read_counts(counts, model)
        add_label(fields, "service_tier", metadata.get("service_tier"))
    return fields | {
        "model": model,
        "response_id": metadata.get("id") or metadata.get("response_id"),
        "stop_reason": metadata.get("finish_reason") or metadata.get("stop_reason"),
        "content": cited_blocks(message),
        "role": "assistant",
    }


def _read_counts(counts: Data, model: object = None) -> Event:
    details = counts.get("input_token_details") or {}
    # Where it has Anthropic's cache writes by their lifetime, it gives their sum as 0.
    if written := sum(details.get(f"ephemeral_{lifetime}_input_tokens") or 0 for lifetime in ("5m", "1h")):
        counts = counts | {"input_token_details": details | {"cache_creation": written}}
    fields = read_usage(counts, model)
    add_label(fields, "service_tier", next((tier for tier in ("flex", "priority") if tier in details), None))
    return fields


class MessageStream(Stream):
    """Its blocks are the thinking, the text, and each tool call. The chunks' counts add up."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: Event = {}
        self._citations: list[Data] = []

    def add(self, chunk: Data) -> None:
        self._reply.update(chunk.get("response_metadata") or {})
        content = chunk.get("content") or []
        for part in [content] if isinstance(content, str) else content:
            if isinstance(part, str):
                self._append("text", "text", part)
            else:
                self._append("text", "text", part.get("text"))
                self._append("thinking", "thinking", part.get("thinking") or part.get("reasoning"))
                self._citations += part.get("annotations") or part.get("citations") or ()
        for call in chunk.get("tool_call_chunks") or ():
            index = "call", call.get("id") if call.get("index") is None else call["index"]
            block = self._blocks.setdefault(index, {})
            block.update((key, call[key]) for key in ("id", "name") if call.get(key))
            self._append(index, "args", call.get("args"))
        for name, count in _read_counts(chunk.get("usage_metadata") or {}).items():
            self._counts[name] = count if type(count) is str else self._counts.get(name, 0) + count

    def fields(self) -> Event:
        content = [
            {"type": index, **block}
            if index in ("text", "thinking")
            else blocks.tool_use(block.get("id"), block.get("name"), block.get("args"))
            for index, block in self._joined_blocks().items()
        ]
        cite(content, self._citations)
        return self._counts | read_message({"response_metadata": self._reply}) | {"content": content}
