"""Keep a trace's spans on disk, and read them back in bounded memory."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import orjson
import zstandard

from agenteye._base.encoding import to_json
from agenteye._spans.foreign import ForeignSpan, SpanEvent
from agenteye._spans.own_spans import is_own
from agenteye._store.database import Store

BLOCK_BYTES = 4 * 2**20  # Spans are compressed together, since each call repeats the one before.
LOADED_BYTES = 16 * 2**20  # Of a larger trace, the attributes of large spans are read when they are needed.
LARGE_SPAN_BYTES = 2048
_CACHED_BLOCKS = 3
_CACHED_SPANS = 6
_NEAR_BYTES = 128 * 1024  # The quickest compression finds no repeats that are much further apart.

_ERASED = "\0erased"  # In place of a span's library.

# This is part of the store's format. Add new fields at the end, where older rows lack them.
_FIELDS = (
    *("name", "library", "trace_id", "span_id", "parent_span_id", "start_ns", "end_ns"),
    *("attributes", "failed", "status_message", "server", "environment", "process", "remote_parent"),
)
_values_of = attrgetter(*_FIELDS)


class HeldSpans:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._for_short = zstandard.ZstdCompressor(level=1, write_checksum=True)
        far_back = zstandard.ZstdCompressionParameters.from_level(
            1, window_log=23, enable_ldm=1, write_checksum=1
        )
        self._for_long = zstandard.ZstdCompressor(compression_params=far_back)

    def add(self, trace: int, spans: list[ForeignSpan]) -> int:
        """Return their size in bytes, before compression."""
        total = 0
        for block in _blocks(spans):
            total += len(block)
            insert = "INSERT INTO held_spans (trace, spans) VALUES (?, ?)"
            compressor = self._for_long if len(block) > _NEAR_BYTES else self._for_short
            self._store.db.execute(insert, (trace, compressor.compress(block)))
        return total

    def of(self, trace: int, size: int) -> Iterator[ForeignSpan]:
        """In the order in which they came. `size` is the sum of what `add` has returned."""
        read_block = lru_cache(_CACHED_BLOCKS)(self._read_block)
        read_span = lru_cache(_CACHED_SPANS)(lambda block, place: _span(read_block(block)[place]))
        for block in self._blocks_of(trace):
            for place, line in enumerate(read_block(block)):
                span = _span(line)
                if size > LOADED_BYTES and len(line) > LARGE_SPAN_BYTES:
                    _leave_on_disk(span, partial(read_span, block, place))
                yield span

    def blank(self, trace: int, span_ids: set[str]) -> int:
        """Keep nothing of some spans but their place in the trace. Return the new size of all."""
        return sum(
            self.add(trace, [_blanked(span) if span.span_id in span_ids else span for span in spans])
            for spans in self._take_blocks(trace)
        )

    def take_out(self, host: int, trace_id: str) -> tuple[list[ForeignSpan], int]:
        """Remove a guest's spans. Return them, and the new size of the rest."""
        taken, size = [], 0
        for spans in self._take_blocks(host):
            taken += [span for span in spans if span.trace_id == trace_id]
            size += self.add(host, [span for span in spans if span.trace_id != trace_id])
        return taken, size

    def _take_blocks(self, trace: int) -> Iterator[list[ForeignSpan]]:
        for block in self._blocks_of(trace):
            yield [_span(line) for line in self._read_block(block)]
            self._store.db.execute("DELETE FROM held_spans WHERE id = ?", [block])

    def _blocks_of(self, trace: int) -> list[int]:
        query = "SELECT id FROM held_spans WHERE trace = ? ORDER BY id"
        return [block for (block,) in self._store.db.execute(query, [trace])]

    def _read_block(self, block: int) -> list[bytes]:
        packed = self._store.value("SELECT spans FROM held_spans WHERE id = ?", block)
        try:
            return zstandard.decompress(packed).split(b"\n")
        except zstandard.ZstdError as error:
            raise sqlite3.DatabaseError(f"some held spans cannot be read: {error}") from error


def _blanked(span: ForeignSpan) -> ForeignSpan:
    return replace(span, name="", library=_ERASED, attributes={}, events=(), status_message="")


def without_erased(spans: list[ForeignSpan]) -> list[ForeignSpan]:
    """Leave out the blanked spans and what is inside them, apart from our own, which name their session."""
    erased = [span for span in spans if span.library == _ERASED]
    if not erased:
        return spans
    children = defaultdict(list)
    for span in spans:
        children[span.parent_span_id].append(span)
    for span in erased:  # It grows meanwhile.
        erased += [child for child in children.pop(span.span_id, ()) if not is_own(child)]
    left_out = set(erased)
    return [span for span in spans if span not in left_out]


class _AttributesOnDisk(Mapping[str, Any]):
    def __init__(self, read: Callable[[], ForeignSpan], event: int | None = None) -> None:
        self._read = read
        self._event = event

    def __getitem__(self, key: str) -> Any:
        return self._attributes()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes())

    def __len__(self) -> int:
        return len(self._attributes())

    def _attributes(self) -> Mapping[str, Any]:
        span = self._read()
        return span.attributes if self._event is None else span.events[self._event].attributes


def _leave_on_disk(span: ForeignSpan, read: Callable[[], ForeignSpan]) -> None:
    span.attributes = _AttributesOnDisk(read)
    span.events = [
        event._replace(attributes=_AttributesOnDisk(read, place)) for place, event in enumerate(span.events)
    ]


def _blocks(spans: list[ForeignSpan]) -> Iterator[bytes]:
    """Each span is a line of JSON."""
    lines, size = [], 0
    for span in spans:
        lines.append(to_json([_values_of(span), list(map(list, span.events))]))
        size += len(lines[-1])
        if size >= BLOCK_BYTES:
            yield b"\n".join(lines)
            lines, size = [], 0
    if lines:
        yield b"\n".join(lines)


def _span(line: bytes) -> ForeignSpan:
    values, events = orjson.loads(line)
    return ForeignSpan(
        **dict(zip(_FIELDS, values, strict=False)), events=[SpanEvent(*each) for each in events]
    )
