"""Anthropic's messages, whose content is already in our form."""

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import add_count, read_usage, tokens_in
from agenteye._model.replies.stream import Data, Stream, without_early_output_count
from agenteye._model.vocabulary import TOKEN_COUNTS, Event

EVENT_TYPES = ("message_start", "message_delta", "content_block_start", "content_block_delta")

# A refusal before any output is not billed if it is in one of these categories.
_FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")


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
    if iterations := (message.get("usage") or {}).get("iterations"):
        add_count(fields, "other_model_tokens", _billed_before_fallback(iterations, message["content"]))
    if message.get("container"):  # It is billed by the hour, which no reply tells.
        fields.setdefault("code_executions", 1)
    if fields["stop_reason"] == "refusal" and not message["content"]:
        _waive_if_free(fields, message.get("stop_details") or {})
    return fields


def _is_free(attempt: Data, refusal: Data) -> bool:
    return not attempt.get("output_tokens") and refusal.get("category") in _FREE_REFUSALS


def _waive_if_free(fields: Event, refusal: Data) -> None:
    if not _is_free(fields, refusal):
        return
    if "other_model_tokens" in fields:  # Only an earlier attempt is billed.
        fields.update(dict.fromkeys(TOKEN_COUNTS, 0))
    else:
        fields["cost_usd"] = 0.0


def _billed_before_fallback(iterations: list[Data], content: list[Data]) -> int:
    """The tokens of the models that declined. A reply's own counts are only those of the last model."""
    attempts = [each for each in iterations if each.get("type") in ("message", "fallback_message")]
    last_model = attempts[-1].get("model") if attempts else None
    declined = [each for each in attempts if each.get("model") not in (None, last_model)]
    refusals = [block.get("trigger") or {} for block in content if block.get("type") == "fallback"]
    if len(refusals) != len(declined):  # Then we cannot tell which was free.
        return sum(tokens_in(read_usage(each)) for each in declined)
    pairs = zip(declined, refusals, strict=True)
    return sum(tokens_in(read_usage(each)) for each, refusal in pairs if not _is_free(each, refusal))


class MessageStream(Stream):
    def add(self, chunk: Data) -> None:
        match chunk:
            case {"type": "content_block_delta", "index": index, "delta": dict(delta)}:
                for key, piece in delta.items():
                    if key == "citation":
                        self._extend(index, "citations", [piece])
                    elif key != "type":
                        self._append(index, key, piece)
            case {"type": "content_block_start", "index": index, "content_block": dict(block)}:
                self._blocks[index] = block
                if block.get("type") == "fallback":
                    self._reply["model"] = block["to"]["model"]
            case {"type": "message_start", "message": dict(message)}:
                self._reply, self._blocks, self._pieces = message, {}, {}
            case {"type": "message_delta"}:
                counts = {
                    name: count for name, count in (chunk.get("usage") or {}).items() if count is not None
                }
                self._reply["usage"] = (self._reply.get("usage") or {}) | counts
                self._reply |= chunk.get("delta") or {}
            case {"type": "error", "error": {"message": error}}:
                self._reply["error"] = error

    def reply(self) -> Data:
        content = list(self._joined_blocks().values())
        for block in content:
            if "partial_json" in block:
                block["input"] = blocks.tool_input(block.pop("partial_json"))
        return self._reply | {"content": content}

    def fields(self) -> Event:
        return without_early_output_count(read_message(self.reply())) | {"error": self._reply.get("error")}
