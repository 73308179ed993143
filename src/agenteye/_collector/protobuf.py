"""Write OTLP's `ExportTraceServiceRequest`.

Most attributes are the same from span to span, so each is encoded once and its bytes are reused. The
generated classes cannot do that, and cost several times as much. The tests read our output with them.
"""

from collections.abc import Mapping
from functools import lru_cache
from struct import Struct

from agenteye._base.version import __version__
from agenteye._model.genai.outbound import Span, Value, text

_MAX_REMEMBERED = 4096

# A tag is a field's number times 8, plus 0 for a varint, 1 for 8 bytes, 2 for a length, 5 for 4 bytes.
_FIELD = [bytes([number << 3 | 2]) for number in range(16)]
_BYTE = [bytes([number]) for number in range(256)]
_double_value = Struct("<Bd").pack
# Fields 1, 2, 6, 7 and 8 of a span: trace id, span id, kind, start and end.
_span_head = Struct("<2s16s2s8s2sBQBQ").pack
_INTERNAL, _CLIENT = b"\x30\x01", b"\x30\x03"
_ERROR = b"\x18\x02"


class Request:
    def __init__(self, resource: Mapping[str, str]) -> None:
        pairs = (_field(1, _key_value(text(key), text(value))) for key, value in resource.items())
        self._resource = _field(1, b"".join(pairs))
        self._scope = _field(1, _field(1, b"agenteye") + _field(2, __version__.encode()))

    def holding(self, spans: list[bytes]) -> bytes:
        size = len(self._scope) + sum(map(len, spans))
        head = self._resource + _FIELD[2] + _varint(size)
        return b"".join([_FIELD[1], _varint(len(head) + size), head, self._scope, *spans])


class _Attributes(dict[tuple[str, Value], bytes]):
    """Encoded attributes, by key and value."""

    def __missing__(self, item: tuple[str, Value]) -> bytes:
        encoded = _field(9, _key_value(*item))
        # 1, 1.0 and True are one key to a dict.
        if type(item[1]) in (str, tuple):
            if len(self) > _MAX_REMEMBERED:
                self.clear()
            self[item] = encoded
        return encoded


def encode_span(span: Span, trace_id: bytes, span_id: bytes, parent_id: bytes, start: int, end: int) -> bytes:
    """One entry of `ScopeSpans.spans`. Times are nanoseconds."""
    kind = _CLIENT if span.client else _INTERNAL
    parts = [
        _span_head(b"\x0a\x10", trace_id, b"\x12\x08", span_id, kind, 0x39, start, 0x41, end),
        parent_id and b"\x22\x08" + parent_id,
        _field(5, span.name.encode()),
        *map(_attribute, span.attributes.items()),
        *map(_attribute, span.fields.items()),
    ]
    if span.content:
        for key, value in span.content.items():
            data = value.encode()
            parts += _before_text(key, len(data)), data
    if span.failed:
        parts.append(_field(15, _field(2, span.status_message.encode()) + _ERROR))
    return _field(2, b"".join(parts))


_attribute = _Attributes().__getitem__


@lru_cache(_MAX_REMEMBERED)
def _before_text(key: str, size: int) -> bytes:
    """An attribute without its text, which may be long and so is not copied into each enclosing field."""
    head = _FIELD[1] + _varint(size)
    head = _field(1, key.encode()) + _FIELD[2] + _varint(len(head) + size) + head
    return _FIELD[9] + _varint(len(head) + size) + head


def _key_value(key: str, value: Value) -> bytes:
    return _field(1, key.encode()) + _field(2, _any_value(value))


def _any_value(value: Value) -> bytes:
    if isinstance(value, str):
        return _field(1, value.encode())
    if isinstance(value, bool):
        return b"\x10" + _BYTE[value]
    if isinstance(value, int):
        return b"\x18" + _varint(value % 2**64)
    if isinstance(value, float):
        return _double_value(0x21, value)
    return _field(5, b"".join(_field(1, _any_value(item)) for item in value))


def _field(number: int, data: bytes) -> bytes:
    size = len(data)
    return _FIELD[number] + (_BYTE[size] if size < 0x80 else _varint(size)) + data


def _varint(number: int) -> bytes:
    if number < 0x80:
        return _BYTE[number]
    return _BYTE[number & 0x7F | 0x80] + _varint(number >> 7)
