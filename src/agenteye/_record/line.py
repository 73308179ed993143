"""Encode an event as its line in the spool."""

import orjson
from orjson import JSONEncodeError, dumps

from agenteye._base.coercion import coerce
from agenteye._base.encoding import OPTIONS, dumps_odd
from agenteye._model.vocabulary import MAX_LINE_BYTES, Event
from agenteye._record.stats import counts
from agenteye._record.truncation import fit_line

_LINE_OPTIONS = OPTIONS | orjson.OPT_APPEND_NEWLINE
_NEWLINE = ord("\n")


def encode_line(event: Event) -> bytes:
    """Encode an event as exactly one line, of bounded size."""
    try:
        line = dumps(event, None, _LINE_OPTIONS)
    except JSONEncodeError:
        line = dumps_odd(event, _LINE_OPTIONS)
    # An orjson.Fragment is copied as it is, line breaks included.
    if line.find(_NEWLINE) == len(line) - 1 < MAX_LINE_BYTES:
        return line
    event = coerce(event, set())
    line = dumps(event, None, _LINE_OPTIONS)
    if len(line) <= MAX_LINE_BYTES:
        return line
    counts.truncated += 1
    return dumps(fit_line(event), None, _LINE_OPTIONS)
