"""A model event's messages, made ready for its span. A message that is sent again is converted only once."""

from itertools import repeat
from typing import Any

from orjson import JSONEncodeError, dumps

from agenteye._base.encoding import OPTIONS, to_json
from agenteye._model.client_objects import MESSAGE_FIELDS, plain_as_sent
from agenteye._model.messages.parts import input_message
from agenteye._model.vocabulary import Event
from agenteye._spans import names, outbound

SHORTEST = 8  # Messages. A shorter history is converted faster than it is looked up.
LONGEST_KEPT = 8192  # Bytes. So is a longer message, which is mostly one text or image.
MOST_BYTES = 8_000_000
_ENTRY_BYTES = 150  # What Python takes to keep one.


def as_sent(event: Event) -> Event:
    """A model event, with a client's message objects as they would be sent, not as their `repr`."""
    try:
        dumps(event, None, OPTIONS)  # By far the quickest way to learn that all of it is plain.
    except JSONEncodeError:
        return event | {name: plain_as_sent(event[name]) for name in MESSAGE_FIELDS if name in event}
    return event


class Prompts:
    """Threads and signal handlers share it with no lock: at worst a message is converted twice."""

    def __init__(self) -> None:
        self._converted: dict[bytes, str] = {}  # By a message's JSON, so a changed one is another.
        self._size = 0

    def open_span(self, request: Event) -> outbound.SpanDraft:
        """As `outbound.open_span` does, with content."""
        messages = request.get("messages")
        if type(messages) is not list or len(messages) < SHORTEST:
            return outbound.open_span(as_sent(request), True)
        draft = outbound.open_span(as_sent(request | {"messages": ()}), True)
        assert draft.content is not None
        draft.content[names.INPUT_MESSAGES] = self._history(messages.copy())
        return draft

    def _history(self, messages: list[Any]) -> str:
        try:
            keys = _each_as_json(messages)
        except JSONEncodeError:
            keys = _each_as_json(messages := plain_as_sent(messages))
        known = self._converted.get
        texts = [
            (len(key) <= LONGEST_KEPT and known(key)) or self._convert(key, message)
            for key, message in zip(keys, messages, strict=True)
        ]
        return f"[{','.join(texts)}]"

    def _convert(self, key: bytes, message: object) -> str:
        text = to_json(input_message(message)).decode()
        if len(key) <= LONGEST_KEPT:
            if self._size > MOST_BYTES:
                self._converted, self._size = {}, 0
            self._converted[bytes(memoryview(key))] = text  # orjson's own result has kilobytes to spare.
            self._size += len(key) + len(text) + _ENTRY_BYTES
        return text


def _each_as_json(messages: list[Any]) -> list[bytes]:
    return list(map(dumps, messages, repeat(None), repeat(OPTIONS)))
