"""LangChain's messages, which keep the provider's own metadata beside LangChain's counts."""

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import read_usage
from agenteye._model.replies.stream import Data, Stream
from agenteye._model.vocabulary import Event

CHUNK_TYPE = "AIMessageChunk"


def read_message(message: Data) -> Event:
    metadata = message.get("response_metadata") or {}
    model = metadata.get("model_name") or metadata.get("model")
    usage = metadata.get("token_usage") or metadata.get("usage") or message.get("usage_metadata")
    return read_usage(usage, model) | {
        "model": model,
        "response_id": metadata.get("id") or metadata.get("response_id"),
        "stop_reason": metadata.get("finish_reason") or metadata.get("stop_reason"),
        "content": blocks.blocks(message),
        "role": "assistant",
    }


class MessageStream(Stream):
    """Its blocks are the thinking, the text, and each tool call. The chunks' counts add up."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: Event = {}

    def add(self, chunk: Data) -> None:
        self._reply.update(chunk.get("response_metadata") or {})
        content = chunk.get("content") or []
        for part in [content] if isinstance(content, str) else content:
            if isinstance(part, str):
                self._append("text", "text", part)
            else:
                self._append("text", "text", part.get("text"))
                self._append("thinking", "thinking", part.get("thinking") or part.get("reasoning"))
        for call in chunk.get("tool_call_chunks") or ():
            index = "call", call.get("id") if call.get("index") is None else call["index"]
            block = self._blocks.setdefault(index, {})
            block.update((key, call[key]) for key in ("id", "name") if call.get(key))
            self._append(index, "args", call.get("args"))
        for name, count in read_usage(chunk.get("usage_metadata")).items():
            self._counts[name] = self._counts.get(name, 0) + count

    def fields(self) -> Event:
        content = [
            {"type": index, **block}
            if index in ("text", "thinking")
            else blocks.tool_use(block.get("id"), block.get("name"), block.get("args"))
            for index, block in self._joined_blocks().items()
        ]
        return self._counts | read_message({"response_metadata": self._reply}) | {"content": content}
