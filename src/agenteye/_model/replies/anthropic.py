"""Anthropic's messages, whose content is already in our form."""

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import read_usage
from agenteye._model.replies.stream import Data, Stream, without_early_output_count
from agenteye._model.vocabulary import Event

EVENT_TYPES = ("message_start", "message_delta", "content_block_start", "content_block_delta")


def read_message(message: Data) -> Event:
    fields = read_usage(message.get("usage"))
    fields["model"] = message.get("model")
    fields["response_id"] = message.get("id")
    fields["stop_reason"] = message.get("stop_reason")
    fields["content"] = message["content"]
    fields["role"] = message.get("role")
    host = str(message.get("id"))[:9]
    if host == "msg_bdrk_":
        # Bedrock's price goes by the name that was asked for, which says the region.
        fields["billed_by"], fields["model"] = "aws", None
    elif host == "msg_vrtx_":
        fields["billed_by"] = "google"
    return fields


class MessageStream(Stream):
    def add(self, chunk: Data) -> None:
        match chunk:
            case {"type": "content_block_delta", "index": index, "delta": dict(delta)}:
                for key, piece in delta.items():
                    if key == "citation":
                        block = self._blocks.setdefault(index, {})
                        block["citations"] = [*(block.get("citations") or ()), piece]
                    elif key != "type":
                        self._append(index, key, piece)
            case {"type": "content_block_start", "index": index, "content_block": dict(block)}:
                self._blocks[index] = block
            case {"type": "message_start", "message": dict(message)}:
                self._reply, self._blocks, self._pieces = message, {}, {}
            case {"type": "message_delta"}:
                counts = {
                    name: count for name, count in (chunk.get("usage") or {}).items() if count is not None
                }
                self._reply["usage"] = (self._reply.get("usage") or {}) | counts
                self._reply["stop_reason"] = (chunk.get("delta") or {}).get("stop_reason")
            case {"type": "error", "error": {"message": error}}:
                self._reply["error"] = error

    def fields(self) -> Event:
        content = list(self._joined_blocks().values())
        for block in content:
            if "partial_json" in block:
                block["input"] = blocks.tool_input(block.pop("partial_json"))
        fields = read_message(self._reply | {"content": content})
        return without_early_output_count(fields) | {"error": self._reply.get("error")}
