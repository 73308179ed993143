"""A span's messages, read and written. Of a history that is sent again, only what is new is converted.

One that comes in is a single text, and is known by its start. One that goes out is known message by message.
"""

from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

from orjson import loads

from agenteye._base.encoding import to_json
from agenteye._model.messages import blocks
from agenteye._model.messages.parts import input_message
from agenteye._spans.foreign import parsed

SHORTEST = 4096  # Characters. A shorter history is read faster than it is looked up.
MOST_HISTORIES, MOST_CHARACTERS = 32, 4_000_000
_ENTRY_BYTES = 200  # What Python takes to keep one message.
_PLAIN_ROLES = ("user", "assistant", "tool", "system")


class WrittenMessages(dict[bytes, bytes]):
    """By a message's JSON, the JSON of its shape on a span. Threads may share it with no lock."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._size = most_bytes, 0

    def __missing__(self, key: bytes) -> bytes:
        return self.add(key, loads(key))

    def add(self, key: bytes, message: object) -> bytes:
        if self._size > self._most_bytes:
            self.clear()
            self._size = 0
        # orjson's own results have kilobytes to spare, so copies are kept.
        written = self[bytes(memoryview(key))] = bytes(memoryview(to_json(input_message(message))))
        self._size += len(key) + len(written) + _ENTRY_BYTES
        return written


class _History(NamedTuple):
    text: str  # Without its closing bracket.
    # Kept only once it has been seen to go on, as objects that live long slow the garbage collector.
    messages: list[Any] | None


_text_of = attrgetter("text")
_recent: tuple[_History, ...] = ()  # Newest first. Threads share it, so it is replaced and never changed.


def read_history(value: object) -> list[Any]:
    """The messages as events hold them. They may be shared with other results, and must not be changed."""
    if type(value) is not str:
        return blocks.messages(value)
    if len(value) < SHORTEST or not value.endswith("}]"):
        return _reshaped(parsed(value))
    recent = _recent
    earlier = next(compress(recent, map(value.startswith, map(_text_of, recent))), None)
    if earlier and earlier.messages:
        known, added = earlier.messages, parsed("[" + value[len(earlier.text) :].removeprefix(","))
    else:
        known, added = [], parsed(value)
    if type(added) is not list:  # It is not JSON after all.
        return blocks.messages(value)
    messages = known + _reshaped(added)
    _remember(_History(value[:-1], messages.copy() if earlier else None), earlier)
    return messages


def read_reply(value: object) -> list[Any]:
    """The blocks of a span's output messages."""
    said = parsed(value)
    if type(value) is str and type(said) is list and len(said) == 1 and type(said[0]) is dict:
        parts = said[0].get("parts")
        if type(parts) is list:
            return _as_blocks(parts)
    return blocks.blocks(said)


def _reshaped(messages: object) -> list[Any]:
    """As `blocks.messages`. The conventions' usual shapes are changed in place, many times quicker."""
    if type(messages) is not list:
        return blocks.messages(messages)
    for place, message in enumerate(messages):
        is_usual = type(message) is dict and len(message) == 2 and message.get("role") in _PLAIN_ROLES
        if is_usual and type(message.get("parts")) is list:
            content = _as_blocks(message.pop("parts"))
            is_text = len(content) == 1 and content[0].get("type") == "text"
            message["content"] = content[0].get("text", content) if is_text else content
        else:
            [messages[place]] = blocks.messages([message])
    return messages


def _as_blocks(parts: list[Any]) -> list[Any]:
    for part in parts:
        type_ = part.get("type") if type(part) is dict else None
        if type_ == "text" and type(part.get("content")) is str:
            part["text"] = part.pop("content")
        elif type_ == "tool_call" and len(part) == 4 and type(part.get("arguments")) is dict:
            part["type"], part["input"] = "tool_use", part.pop("arguments")
        elif type_ == "tool_call_response" and len(part) == 3 and "response" in part:
            part["type"], part["tool_use_id"] = "tool_result", part.pop("id", None)
            part["content"] = part.pop("response")
        else:
            return blocks.blocks(parts)  # It reads those that were changed just as well.
    return parts


def _remember(history: _History, replaced: _History | None) -> None:
    global _recent
    kept = [each for each in _recent if each is not replaced] if replaced else list(_recent)
    if len(history.text) <= MOST_CHARACTERS:
        kept = [history, *kept[: MOST_HISTORIES - 1]]
    while sum(map(len, map(_text_of, kept))) > MOST_CHARACTERS:
        kept.pop()
    _recent = tuple(kept)
