"""Read the files that users import: event lines, or spans."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from agenteye._base.text_file import GZIP
from agenteye._model.lines import BadLine, parse_event
from agenteye._record.line import encode_line
from agenteye._record.unread_spans import UnreadSpan, note_unread
from agenteye._spans.finished import events_from_spans
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.formats.console import printed_spans
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import Indexed, Indexer, Progress
from agenteye._store.ingest.span_files import SpanFile, is_protobuf, is_telemetry
from agenteye._store.ingest.spool_file import READ_BYTES

MAX_DOCUMENT = 256 * 10**6  # Bytes of a line, a JSON document or a file's spans, which are read whole.

_UNKNOWN = "it holds neither events nor spans in a known format"
_begins_like_json = re.compile(rb"\s*[\[{]").match
_next_mark = re.compile(r"[^ \t\r\n,]").search


class _Refused(Exception):
    """A file that holds nothing to import."""


class Import:
    def __init__(self, store: Store, *, content: bool) -> None:
        self.refused: list[str] = []  # Why, for each file that was.
        self.withheld = False
        self.malformed_spans: list[str] = []  # Why, for each.
        self.unread_spans: list[UnreadSpan] = []
        self._store = store
        self._content = content
        self._characters = 0

    def run(self, paths: list[Path], progress: Progress | None = None) -> Indexed:
        """A file that is refused does not stop the others."""
        total = sum(path.stat().st_size for path in paths if path.is_file())

        def chunks(path: Path) -> Iterator[list[bytes]]:
            for chunk in self._read(path):
                yield chunk
                if progress and total >= 10**6:
                    progress(min(self._characters, total) // 10**6, total // 10**6)

        sources = ((str(path).encode(errors="backslashreplace").decode(), chunks(path)) for path in paths)
        return Indexer(self._store).add_imported(sources)

    def _read(self, path: Path) -> Iterator[list[bytes]]:
        try:
            with open(sys.stdin.fileno() if str(path) == "-" else path, "rb") as file:
                packed = file.peek(2).startswith(GZIP)
                yield from self._lines(io.BufferedReader(gzip.GzipFile(fileobj=file)) if packed else file)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.refused.append(f"Cannot import {path}: its gzip data is damaged ({error}).")
        except OSError as error:
            self.refused.append(f"Cannot read {path}: {error.strerror}.")
        except MemoryError:
            self.refused.append(f"Cannot import {path}: there is not enough memory; split the file.")
        except (_Refused, UnicodeError) as error:
            self.refused.append(f"Cannot import {path}: {error}.")

    def _lines(self, file: io.BufferedReader) -> Iterator[list[bytes]]:
        spans, head = SpanFile(), file.peek(4096)
        if is_protobuf(head):
            data = file.read(MAX_DOCUMENT)
            _check_size(len(data), "its spans")
            _add(spans.add_protobuf, data, "it")
        else:
            # PowerShell's > writes UTF-16.
            text = io.TextIOWrapper(file, json.detect_encoding(head), "surrogateescape")
            yield from _event_lines(self._chunks(text), spans)
        if spans.documents:
            yield from self._converted(spans)

    def _chunks(self, text: io.TextIOWrapper) -> Iterator[list[bytes]]:
        """Whole lines. A long one is gathered as bytes, since one emoji makes text four times as large."""
        chunk = bytearray()
        while piece := text.read(READ_BYTES) + text.readline(READ_BYTES):
            self._characters += len(piece)
            ended, line_break, rest = piece.encode(errors="surrogateescape").rpartition(b"\n")
            chunk += ended + line_break
            if line_break:
                yield _take_lines(chunk)
            chunk += rest
            _check_size(len(chunk), "a line")
        if chunk:
            yield _take_lines(chunk)

    def _converted(self, file: SpanFile) -> Iterator[list[bytes]]:
        unread: list[ForeignSpan] = []
        events = events_from_spans(file.spans, content=self._content, unread=unread.append)
        is_empty = True
        while some := list(islice(events, 1000)):
            is_empty = False
            self.withheld |= not self._content and any("content_withheld" in event for event in some)
            yield list(map(encode_line, some))
        if unread:
            noted = [UnreadSpan(span.span_id, span.library, span.name) for span in unread]
            note_unread(str(self._store.base_dir), noted)
            self.unread_spans += noted
        if is_empty:
            raise _Refused(file.why_nothing_is_imported())
        self.malformed_spans += file.rejected


def _take_lines(chunk: bytearray) -> list[bytes]:
    data = bytes(chunk)
    chunk.clear()
    return data.splitlines()


def _event_lines(chunks: Iterator[list[bytes]], spans: SpanFile) -> Iterator[list[bytes]]:
    """A record a line, where those that hold spans are left blank and given to `spans`."""
    head = next(chunks, [])
    chunks = chain([head], chunks)
    if not _is_line_by_line(head):
        chunks = _document_as_lines(chunks)
    size = number = 0
    for lines in chunks:
        for place, line in enumerate(lines):
            if (document := _telemetry_in(line)) is not None:
                size += len(line)
                _check_size(size, "its spans")
                _add(spans.add_json, document, f"document {number + place + 1}")
                lines[place] = b""
        number += len(lines)
        yield lines


def _add(add: Callable[[Any], None], document: object, subject: str) -> None:
    try:
        add(document)
    except ValueError as error:
        raise _Refused(f"{subject} is {error}") from None


def _telemetry_in(line: bytes) -> object:
    """The document on a line, if it holds spans. A torn one is rejected like any other line."""
    if line.startswith(b'{"timestamp"'):  # Spares nearly all events a second parsing.
        return None
    try:
        document = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    return document if is_telemetry(document) else None


def _is_line_by_line(head: list[bytes]) -> bool:
    """Whether some whole line is a record, and the file is not an array of them."""
    filled = [line for line in head if line.strip()]
    if (filled and filled[0].strip().startswith((b"[{", b"[ "))) or filled[:1] == [b"["]:
        return False
    return not filled or any(_problem_of(line) is None for line in filled)


def _problem_of(line: bytes) -> str | None:
    try:
        parse_event(line)
    except BadLine as error:
        return None if _telemetry_in(line) else str(error)
    return None


def _document_as_lines(chunks: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
    """Read a JSON array, or indented values one after another, as a record a line."""
    try:
        # All of it, so that nothing is imported from a document that turns out to be cut short.
        lines = [json.dumps(record, separators=(",", ":")).encode() for record in _records(_whole(chunks))]
    except (ValueError, RecursionError) as error:
        raise _Refused(f"it is not JSON: {error}") from None
    if lines and all(map(_problem_of, lines)):
        raise _Refused(f"{_UNKNOWN} (record 1: {_problem_of(lines[0])})")
    start = size = 0
    for end, line in enumerate(lines, 1):
        size += len(line)
        if size >= READ_BYTES or end == len(lines):
            yield lines[start:end]
            start, size = end, 0


def _whole(chunks: Iterable[list[bytes]]) -> str:
    """The document, with a character for each byte: one emoji would make true text four times as large."""
    data = bytearray()
    for lines in chunks:
        data += b"\n".join([*lines, b""])
        _check_size(len(data), "its JSON document")
    data = bytearray().join(printed_spans(data)) or data
    if not _begins_like_json(data):
        raise _Refused(_UNKNOWN)
    return data.decode("latin-1")


def _records(text: str) -> Iterator[Any]:
    """Each value, but for an array each of its items, parsed one at a time."""
    decode, position, in_array = json.JSONDecoder().raw_decode, 0, False
    while found := _next_mark(text, position):
        start = found.start()
        if found[0] == ("]" if in_array else "["):
            in_array, position = not in_array, found.end()
            continue
        record, position = decode(text, start)
        written = text[start:position]
        yield record if written.isascii() else json.loads(written.encode("latin-1").decode())
    if in_array:
        raise ValueError("its array does not end")


def _check_size(size: int, what: str) -> None:
    if size >= MAX_DOCUMENT:
        raise _Refused(f"{what} would pass the limit of {MAX_DOCUMENT // 10**6} MB; split the file")
