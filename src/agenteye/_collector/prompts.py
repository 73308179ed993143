"""Write the prompts of long requests as span attributes, converting each message only once.

An attribute comes as pieces of its JSON, so that a history is not copied for each call that repeats it.
"""

from collections.abc import Callable

import orjson

from agenteye._collector.compression import Repeated
from agenteye._spans import names
from agenteye._spans.histories import WrittenMessages
from agenteye._spans.outbound import CONTENTS, text
from agenteye._store.text.prompts import FIRST_MESSAGE, WHOLE_FIELDS, CutLine

RUN_BYTES = 16 * 1024  # A shorter prompt compresses much better together with its neighbours in a request.
CACHE_BYTES = 32 * 2**20  # Of single messages, and as much again of runs and fields.
_ENTRY_BYTES = 200  # What Python takes to keep one.


class PromptEncoder:
    def __init__(self) -> None:
        self._forget()

    def attributes(self, request: CutLine) -> dict[str, list[bytes]]:
        """As `to_span` would give them, but in UTF-8."""
        if self._size > CACHE_BYTES:
            self._forget()
        attributes = {}
        for name, part in zip(WHOLE_FIELDS, request.parts, strict=False):
            if part and part != b"null":
                key, convert = CONTENTS["model_request"][name]
                assert convert
                attributes[key] = [self._fields.get((name, part)) or self._add_field(name, part, convert)]
        if messages := request.parts[FIRST_MESSAGE:]:
            last = self._messages[messages.pop()]
            attributes[names.INPUT_MESSAGES] = [b"[", *self._in_runs(messages), last, b"]"]
        return attributes

    def _in_runs(self, messages: list[bytes]) -> list[bytes]:
        """A run is known by its first message, and so is found again after a window has slid."""
        pieces: list[bytes] = []
        loose: list[bytes] = []  # The messages since the last run.
        place = loose_size = 0
        while place < len(messages):
            known, run = self._runs.get(messages[place], ((), b""))
            if known and messages[place : place + len(known)] == known:
                pieces += *loose, run
                loose, loose_size = [], 0
                place += len(known)
                continue
            loose.append(self._messages[messages[place]] + b",")
            loose_size += len(loose[-1])
            place += 1
            # Shorter runs leave less at the two ends of a history, which are compressed every time.
            if loose_size >= (RUN_BYTES // 2 if pieces else RUN_BYTES):
                pieces.append(self._add_run(messages[place - len(loose) : place], loose))
                loose, loose_size = [], 0
        return pieces + loose

    def _add_run(self, messages: list[bytes], converted: list[bytes]) -> bytes:
        run = Repeated(b"".join(converted))
        self._runs[messages[0]] = messages, run
        self._size += 2 * len(run)  # It gains its compressed form.
        return run

    def _add_field(self, name: str, part: bytes, convert: Callable[[object], object]) -> bytes:
        converted = text(convert(orjson.loads(part))).encode()
        piece = self._fields[name, part] = Repeated(converted) if len(converted) >= RUN_BYTES else converted
        self._size += len(part) + 2 * len(piece) + _ENTRY_BYTES
        return piece

    def _forget(self) -> None:
        self._fields: dict[tuple[str, bytes], bytes] = {}
        self._messages = WrittenMessages(CACHE_BYTES)
        self._runs: dict[bytes, tuple[list[bytes], bytes]] = {}  # Its messages, and the same converted.
        self._size = 0
