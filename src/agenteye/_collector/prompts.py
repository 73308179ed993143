"""Write the prompts of stored requests as span attributes, converting each message only once."""

from collections.abc import Callable
from typing import Any

from agenteye._base.encoding import to_json
from agenteye._model.genai.outbound import CONTENTS
from agenteye._model.messages.parts import input_message
from agenteye._model.vocabulary import Event

FIELDS = ("messages", "system", "tools")
CACHE_BYTES = 16 * 2**20  # Of JSON. The values that it was made from take about twice as much again.


class PromptEncoder:
    """The store gives the same object for a message that it has given before, and never changes one."""

    def __init__(self) -> None:
        self._forget()

    def attributes(self, request: Event) -> dict[str, bytes]:
        """As `to_span` would give them, but in UTF-8."""
        if self._size > CACHE_BYTES:
            self._forget()
        attributes = {}
        for name in FIELDS:
            value = request.get(name)
            key, convert = CONTENTS["model_request"][name]
            assert convert is not None
            if name == "messages" and type(value) is list:
                attributes[key] = b"[%b]" % b",".join(self._messages(value))
            elif value is not None:
                attributes[key] = self._json.get((name, id(value))) or self._convert(name, value, convert)
        return attributes

    def _messages(self, messages: list[Any]) -> list[bytes]:
        known = self._json.get
        return [
            known(("message", id(each))) or self._convert("message", each, input_message) for each in messages
        ]

    def _convert(self, kind: str, value: object, convert: Callable[[Any], object]) -> bytes:
        encoded = self._json[kind, id(value)] = to_json(convert(value))
        self._values.append(value)
        self._size += len(encoded) + 300
        return encoded

    def _forget(self) -> None:
        self._json: dict[tuple[str, int], bytes] = {}
        self._values: list[object] = []  # While they live, no other object can have their ids.
        self._size = 0
