"""Read chat messages in Anthropic's or OpenAI's shape, and tell which of them are new."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from agenteye._base.encoding import text_of
from agenteye._model.vocabulary import Event


class Block(NamedTuple):
    """One piece of a message."""

    role: str
    type: str  # text, thinking, tool_use, tool_result, image, or whatever else was recorded.
    value: Any  # The text, a tool's input or result, or else the whole block.
    name: str = ""  # Of the tool.
    call_id: str = ""

    def brief(self) -> str:
        if self.type == "tool_use":
            return f"{self.name}({text_of(self.value)})"
        return text_of(self.value) if self.type in ("text", "thinking", "tool_result") else f"[{self.type}]"


def blocks_of(content: object, role: str = "user") -> Iterator[Block]:
    """Flatten a string, block or message, or a list of those."""
    for item in content if isinstance(content, list) else [content]:
        if not isinstance(item, dict):
            if item not in (None, ""):
                yield Block(role, "text", text_of(item))
        elif "role" in item and ("content" in item or "tool_calls" in item):
            yield from _message_blocks(item)
        else:
            yield _block(item, role)


def _message_blocks(message: dict[str, Any]) -> Iterator[Block]:
    role, content = text_of(message["role"]), message.get("content")
    if role == "tool" and "tool_call_id" in message:
        yield Block(role, "tool_result", content, call_id=text_of(message["tool_call_id"]))
    elif isinstance(content, list):
        yield from (
            _block(item, role) if isinstance(item, dict) else Block(role, "text", text_of(item))
            for item in content
        )
    elif content not in (None, ""):
        yield Block(role, "text", text_of(content))
    if isinstance(calls := message.get("tool_calls"), list):
        yield from (_block(call, role) for call in calls if isinstance(call, dict))


def _block(block: dict[str, Any], role: str) -> Block:
    type_ = text_of(block.get("type", "text" if "text" in block else "data"))
    call_id = text_of(block.get("call_id") or block.get("tool_use_id") or block.get("id") or "")
    if type_ in ("text", "input_text", "output_text"):
        return Block(role, "text", text_of(block.get("text", "")))
    if type_ == "thinking":
        return Block(role, type_, text_of(block.get("thinking", "")))
    if type_ in ("tool_use", "function", "function_call"):
        call = block["function"] if isinstance(block.get("function"), dict) else block
        arguments = call.get("input", call.get("arguments"))
        if isinstance(arguments, str):
            with suppress(orjson.JSONDecodeError):
                arguments = orjson.loads(arguments)
        return Block("assistant", "tool_use", arguments, text_of(call.get("name", "")), call_id)
    if type_ in ("tool_result", "function_call_output"):
        return Block("tool", "tool_result", block.get("content", block.get("output")), call_id=call_id)
    if type_ == "data":
        return Block(role, "text", text_of(block))
    return Block(role, "image" if type_ in ("image_url", "input_image") else type_, block)


def blocks_in(event: Event) -> list[Block]:
    """What a model request sent, or a model response returned."""
    if event["type"] == "model_request":
        return [*blocks_of(event.get("system"), "system"), *blocks_of(event.get("messages"))]
    return list(blocks_of(event.get("content"), text_of(event.get("role") or "assistant")))


class Conversation:
    """Give it one agent's model events in order. A request repeats the history, and this finds the rest."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._history: list[int] = []  # Of the latest request, and what has been said since.

    def add(self, event: Event) -> list[tuple[Block, bool]]:
        """Each block of a model request or response, and whether it is new."""
        blocks = blocks_in(event)
        keys = [hash((block.role, block.type, block.call_id, text_of(block.value))) for block in blocks]
        if event["type"] != "model_request":
            self._history += keys
            self._seen.update(keys)
            return [(block, True) for block in blocks]
        # What follows the old history is new even if it was said before, like a second "yes".
        length = len(self._history)
        appended = length if length and keys[:length] == self._history else len(keys)
        fresh = [place >= appended or key not in self._seen for place, key in enumerate(keys)]
        self._history = keys
        self._seen.update(keys)
        return list(zip(blocks, fresh, strict=True))
