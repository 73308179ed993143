"""Replies of Bedrock's Converse API. They do not name their model."""

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import add_label, read_usage
from agenteye._model.replies.citations import cite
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
    parts = reply.get("output", {}).get("message", {}).get("content") or ()
    fields["content"] = [block for part in parts for block in _blocks(part)]
    fields["role"] = "assistant"
    if reply.get("trace", {}).get("guardrail"):  # It is billed by the length of the text that it read.
        fields["other_tool_calls"] = 1
    return fields


def _blocks(part: Data) -> list[Data]:
    cited = part.get("citationsContent")
    content = blocks.blocks(cited.get("content") if cited else part)
    cite(content, (cited or part).get("citations"))
    return content


class ConverseStream(Stream):
    def add(self, chunk: Data) -> None:
        match chunk:
            case {"contentBlockDelta": {"contentBlockIndex": index, "delta": dict(delta)}}:
                self._append(index, "text", delta.get("text"))
                self._append(index, "input", delta.get("toolUse", {}).get("input"))
                self._append(index, "thinking", delta.get("reasoningContent", {}).get("text"))
                self._append(index, "signature", delta.get("reasoningContent", {}).get("signature"))
                if "citation" in delta:
                    self._extend(index, "citations", [delta["citation"]])
            case {"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": dict(call)}}}:
                self._blocks[index] = call.copy()
            case {"messageStop": dict(ending)} | {"metadata": dict(ending)}:
                self._reply |= ending

    def reply(self) -> Data:
        content = list(map(_as_part, self._joined_blocks().values()))
        return self._reply | {"output": {"message": {"role": "assistant", "content": content}}}

    def fields(self) -> Event:
        return read_reply(self.reply())


def _as_part(block: Data) -> Data:
    if "toolUseId" in block:
        return {"toolUse": block | {"input": blocks.tool_input(block.get("input", ""))}}
    if "thinking" in block or "signature" in block:
        return {"reasoningContent": {"reasoningText": {"text": block.pop("thinking", ""), **block}}}
    return block
