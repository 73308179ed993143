"""Write the prompts of stored requests as span attributes, converting each message only once."""

from collections.abc import Callable
from typing import Any

from agenteye._base.encoding import to_json
from agenteye._model.genai.outbound import CONTENTS
from agenteye._model.messages.parts import input_message
from agenteye._model.vocabulary import Event

FIELDS = ("messages", "system", "tools")
CACHE_BYTES = 12 * 2**20  # Of JSON, for each field. Its values take about twice as much again.


class PromptEncoder:
    def __init__(self) -> None:
        self._message = _Encoded(input_message)
        self._fields = {name: _Encoded(CONTENTS["model_request"][name][1]) for name in FIELDS}

    def attributes(self, request: Event) -> dict[str, bytes]:
        """As `to_span` would give them, but in UTF-8."""
        attributes = {}
        for name in FIELDS:
            value, (key, _) = request.get(name), CONTENTS["model_request"][name]
            if name == "messages" and type(value) is list:
                attributes[key] = b"[%b]" % b",".join(self._message.of(value))
            elif value is not None:
                (attributes[key],) = self._fields[name].of([value])
        return attributes


class _Encoded:
    """Remembers by identity: the store gives the same object for the same text, and never changes it."""

    def __init__(self, convert: Callable[[Any], object] | None) -> None:
        self._convert = convert or (lambda value: value)
        self._forget()

    def of(self, values: list[Any]) -> list[bytes]:
        if self._size > CACHE_BYTES:
            self._forget()
        known = self._json.get
        return [known(id(value)) or self._add(value) for value in values]

    def _add(self, value: object) -> bytes:
        # A copy, since orjson's result holds on to a buffer many times its length.
        encoded = self._json[id(value)] = bytes(memoryview(to_json(self._convert(value))))
        self._values.append(value)
        self._size += len(encoded) + 300
        return encoded

    def _forget(self) -> None:
        self._json: dict[int, bytes] = {}
        self._values: list[object] = []  # While they live, no other object can have their ids.
        self._size = 0
