"""Conditions on the text of the events `event_rows e`. Each is SQL, followed by its parameters."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import orjson

from agenteye._base.encoding import text_of, to_json
from agenteye._store.text.prompts import is_cut_out
from agenteye._store.text.reading import whole

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from agenteye._store.database import Store
    from agenteye._store.text.prompts import Line

_REMEMBERED_BYTES = 16 * 2**20


class _Verdicts(dict[bytes, bool]):
    """Tests each part once, however many lines repeat it."""

    def __init__(self, test: Callable[[bytes], bool]) -> None:
        self._test = test
        self._size = 0

    def __missing__(self, part: bytes) -> bool:
        if self._size > _REMEMBERED_BYTES:
            self.clear()
            self._size = 0
        self._size += len(part) + 100
        verdict = self[part] = bool(part) and self._test(part)
        return verdict


_verdicts = lru_cache(maxsize=2)(_Verdicts)


def matches(store: Store, test: Callable[[bytes], bool]) -> tuple[Any, ...]:
    """Some piece of the line passes a test. Each piece is JSON, and no string lies across two of them."""

    def passes(line: Line) -> bool:
        if isinstance(line, bytes):
            return test(line)
        return test(line.without_parts()) or any(map(_verdicts(test).__getitem__, line.parts))

    return _condition(store, passes)


def mentions(store: Store, text: str) -> tuple[Any, ...]:
    """The line holds this text, in any letter case."""
    written = to_json(text).decode()[1:-1].casefold()
    encoded = written.encode()

    def holds_text(piece: bytes) -> bool:
        if b"\\u" in piece:
            return written in to_json(orjson.loads(piece)).decode().casefold()
        return encoded in piece.lower() if piece.isascii() else written in piece.decode().casefold()

    return matches(store, holds_text)


def has_field(store: Store, name: str, values: Sequence[str]) -> tuple[Any, ...]:
    """The event has a field of this name with one of these values."""
    is_one_word = len(values) == 1 and values[0].isidentifier() and values[0].isascii()
    word = values[0].encode() if is_one_word else b""  # Spares most lines the parsing.

    def passes(line: Line) -> bool:
        data = whole(line) if isinstance(line, bytes) or is_cut_out(name) else line.without_parts()
        value = orjson.loads(data).get(name) if word in data else None
        return value is not None and text_of(value) in values

    return _condition(store, passes)


def _condition(store: Store, passes: Callable[[Line], bool]) -> tuple[Any, ...]:
    return "agenteye_line_passes(?, e.session, e.id)", store.lines.reader.add_test(passes)
