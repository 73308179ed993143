"""Conditions on the text of the events `event_rows e`. Each is SQL, followed by its parameters."""

import re
from collections.abc import Sequence
from typing import Any

import orjson

from agenteye._base.encoding import text_of, to_json
from agenteye._store.database import Store

_MAX_PATTERN = 5_000  # SQLite refuses long LIKE patterns.


def mentions(store: Store, text: str) -> tuple[Any, ...]:
    """The line holds this text, in any letter case."""
    store.define(line_mentions)
    written = to_json(text).decode()[1:-1]
    like, pattern = r"e.line LIKE ? ESCAPE '\'", "%" + re.sub(r"[%_\\]", r"\\\g<0>", written) + "%"
    if len(text) > _MAX_PATTERN or any(not c.isascii() and c.lower() != c.upper() for c in text):
        return "line_mentions(e.line, ?)", written.casefold()
    if text.isascii() and written == text:
        return like, pattern
    return rf"iif(e.line GLOB '*\u*', line_mentions(e.line, ?), {like})", written.casefold(), pattern


def has_field(store: Store, name: str, values: Sequence[str]) -> tuple[Any, ...]:
    """The event has a field of this name with one of these values."""
    store.define(line_field)
    condition = f"line_field(e.line, ?) IN ({', '.join('?' * len(values))})"
    if len(values) == 1 and values[0].isidentifier() and values[0].isascii():
        return f"instr(e.line, ?) AND {condition}", values[0], name, *values
    return condition, name, *values


def line_field(line: str, name: str) -> str | None:
    value = orjson.loads(line).get(name)
    return None if value is None else text_of(value)


def line_mentions(line: str, written: str) -> bool:
    """Whether a line holds a text, which is given in lower case and as JSON writes it."""
    if "\\u" in line:
        line = text_of(orjson.loads(line))
    return written in line.casefold()
