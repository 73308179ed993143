"""Replies of Bedrock's Converse API. They do not name their model."""

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import add_label, read_usage
from agenteye._model.replies.stream import Data, Stream
from agenteye._model.vocabulary import Event

EVENT_KEYS = frozenset(
    {"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop"}
)


def read_reply(reply: Data) -> Event:
    fields = read_usage(reply.get("usage"))
    add_label(fields, "service_tier", reply.get("serviceTier", {}).get("type"))
    add_label(fields, "speed", reply.get("performanceConfig", {}).get("latency"))
    fields["response_id"] = reply.get("ResponseMetadata", {}).get("RequestId")  # It has no other id.
    fields["stop_reason"] = reply.get("stopReason")
    fields["content"] = blocks.blocks(reply.get("output", {}).get("message", {}).get("content"))
    fields["role"] = "assistant"
    return fields


class ConverseStream(Stream):
    def add(self, chunk: Data) -> None:
        match chunk:
            case {"contentBlockDelta": {"contentBlockIndex": index, "delta": dict(delta)}}:
                self._append(index, "text", delta.get("text"))
                self._append(index, "input", delta.get("toolUse", {}).get("input"))
                self._append(index, "thinking", delta.get("reasoningContent", {}).get("text"))
            case {"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": dict(call)}}}:
                self._blocks[index] = call | {"type": "tool_use"}
            case {"messageStop": dict(ending)} | {"metadata": dict(ending)}:
                self._reply |= ending

    def fields(self) -> Event:
        content = [
            block | {"type": "thinking"} if "thinking" in block else block
            for block in self._joined_blocks().values()
        ]
        return read_reply(self._reply | {"output": {"message": {"content": content}}})
