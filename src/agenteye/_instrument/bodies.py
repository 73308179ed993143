"""Take the history out of a request's JSON without parsing it. A cut is right if what it leaves is JSON."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import orjson

from agenteye._base.encoding import plain
from agenteye._model.vocabulary import MAX_LINE_BYTES

_LONG = 4096  # Bytes. A shorter body is parsed sooner than it is cut.
_MOST_TRIES = 8
_SURROGATE = re.compile(rb"\\ud")
# Where a list may end, unless the next key is one that messages have.
_LIST_END = re.compile(rb'\],"(?!role"|content"|tool_calls"|refusal")')


def parse(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:  # Python's own encoder writes NaN, and half of a surrogate pair.
        return plain(json.loads(text))


def cut(body: bytes, key: str) -> tuple[dict[str, Any], bytes]:
    """The body with None under the key, and the JSON of the list that was there. Or else all, and nothing."""
    # A line that is too long is shortened by its messages, and half of a surrogate pair has to be mended.
    if _LONG < len(body) < MAX_LINE_BYTES // 2 and not any(_matches(_SURROGATE, b"\\", body, 0)):
        opening = b'"%b":[' % key.encode()
        if (found := body.find(opening)) >= 0:
            start = found + len(opening) - 1
            ends = (match.start() + 1 for match in _matches(_LIST_END, b"]", body, start))
            for end in islice(chain(ends, [len(body) - 1]), _MOST_TRIES):
                rest = _value_of(body[:start] + b"null" + body[end:])
                if rest and rest.get(key, ...) is None and body[end - 1 : end] == b"]":
                    return rest, body[start:end]
    return parse(body), b""


def newest_first(items: bytes) -> Iterator[Any]:
    """The objects in a list's JSON from the last one back, each parsed only when it is asked for."""
    start = end = len(items) - 1
    while (start := items.rfind(b',{"', 0, start)) > 0:
        if (item := _value_of(items[start + 1 : end])) is not None:  # Otherwise it began inside one.
            yield item
            end = start
    yield from reversed(parse(items[:end] + b"]"))


def _matches(
    pattern: re.Pattern[bytes], first_byte: bytes, body: bytes, start: int
) -> Iterator[re.Match[bytes]]:
    """`find` gets to the first candidate fifty times as fast as a pattern does."""
    start = body.find(first_byte, start)
    return pattern.finditer(body, start if start >= 0 else len(body))


def _value_of(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
