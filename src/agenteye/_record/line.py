"""Encode an event as its line in the spool."""

from time import monotonic

import orjson
from orjson import JSONEncodeError, dumps

from agenteye._base import memory
from agenteye._base.coercion import coerce
from agenteye._base.encoding import OPTIONS, dumps_odd, encoder
from agenteye._model.client_objects import with_client_objects_encoded
from agenteye._model.content import withhold_content
from agenteye._model.vocabulary import MAX_LINE_BYTES, Event
from agenteye._record.stats import counts
from agenteye._record.truncation import fit_line

_LINE_OPTIONS = OPTIONS | orjson.OPT_APPEND_NEWLINE
_NEWLINE = ord("\n")
_SHORT = 512  # Bytes. For a shorter line, a copy is cheaper than a call of find().


def encode_line(event: Event) -> bytes:
    """Encode an event as exactly one line, of bounded size."""
    try:
        try:
            encode = dumps if monotonic() < memory.unlimited_until else encoder()
            line = encode(event, None, _LINE_OPTIONS)
        except JSONEncodeError:
            return _encode_odd(with_client_objects_encoded(event))
        # An orjson.Fragment is copied as it is, line breaks included.
        if len(line) < _SHORT and _NEWLINE not in line[:-1]:
            return line
        if line.find(_NEWLINE) < len(line) - 1:
            return encode_line(coerce(event, set()))
        if len(line) <= MAX_LINE_BYTES:
            return line
        counts.truncated += 1
        return fit_line(event, line)
    except MemoryError:
        return dumps_odd(withhold_content(event, "low_memory"), _LINE_OPTIONS)


def _encode_odd(event: Event) -> bytes:
    if memory.is_limited():  # Parsing a long line takes many times its size.
        return encode_line(coerce(event, set()))
    line = dumps_odd(event, _LINE_OPTIONS)
    if line.find(_NEWLINE) == len(line) - 1 < MAX_LINE_BYTES:
        return line
    try:
        return encode_line(orjson.loads(line))
    except orjson.JSONDecodeError:  # An orjson.Fragment that held no JSON.
        return encode_line(coerce(event, set()))
