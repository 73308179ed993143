"""Read the files that users import: event lines, or OTLP/JSON spans."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from agenteye._model.genai.otlp_json import read_spans
from agenteye._model.genai.replay import events_from_spans
from agenteye._model.lines import BadLine, NotJson, parse_event
from agenteye._record.line import encode_line
from agenteye._store.database import Store
from agenteye._store.indexing import READ_BYTES, Indexed, Indexer, Progress

MAX_DOCUMENT = 256 * 10**6  # Characters of a line, a JSON document or a file's spans, which are read whole.

_is_otlp = re.compile(rb'\s*\{\s*"resource_?[sS]pans"').match
_next_value = re.compile(r"\S").search


class _Refused(Exception):
    """A file that holds nothing to import."""


class Import:
    def __init__(self, store: Store, *, content: bool) -> None:
        self.refused: list[str] = []  # Why, for each file that was.
        self.withheld = False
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
            with open(sys.stdin.fileno() if str(path) == "-" else path, "rb") as binary:
                # PowerShell's > writes UTF-16.
                text = io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)), "surrogateescape")
                yield from self._events(self._chunks(text))
        except OSError as error:
            self.refused.append(f"Cannot read {path}: {error.strerror}.")
        except (_Refused, UnicodeError) as error:
            self.refused.append(f"Cannot import {path}: {error}.")

    def _chunks(self, text: io.TextIOWrapper) -> Iterator[list[bytes]]:
        while chunk := text.read(READ_BYTES) + text.readline(MAX_DOCUMENT):
            _check_size(len(chunk), "a line")
            self._characters += len(chunk)
            yield chunk.encode(errors="surrogateescape").splitlines()

    def _events(self, chunks: Iterator[list[bytes]]) -> Iterator[list[bytes]]:
        head = next(chunks, [])
        chunks = chain([head], chunks)
        if not _is_line_by_line(head):
            chunks = iter([_document_as_lines(chunks)])
        spans, size, number = [], 0, 0
        for lines in chunks:
            for place, line in enumerate(lines):
                if _is_otlp(line):
                    _check_size(size := size + len(line), "its spans")
                    with suppress(orjson.JSONDecodeError):  # Left in, it is rejected like any torn line.
                        spans += _spans_of(orjson.loads(line), number + place + 1)
                        lines[place] = b""
            number += len(lines)
            yield lines
        if size:
            events = events_from_spans(spans, content=self._content)
            if not events:
                raise _Refused(f"none of its {len(spans):,} spans is of an agent, a model or a tool")
            self.withheld |= any("content_withheld" in event for event in events)
            for start in range(0, len(events), 1000):
                yield list(map(encode_line, events[start : start + 1000]))


def _spans_of(document: dict[str, Any], number: int) -> list[Any]:
    try:
        return read_spans(document)
    except ValueError as error:
        raise _Refused(f"document {number} is {error}") from None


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
        return None if _is_otlp(line) and not isinstance(error, NotJson) else str(error)
    return None


def _document_as_lines(chunks: Iterable[list[bytes]]) -> list[bytes]:
    """Read a JSON array, or indented values one after another, as a record a line."""
    data = bytearray()
    for lines in chunks:
        data += b"\n".join([*lines, b""])
        if not data.lstrip().startswith((b"{", b"[")):
            raise _Refused("it is neither event JSONL nor OTLP/JSON")
        _check_size(len(data), "its JSON document")
    text, position, records = data.decode(), 0, []
    try:
        while start := _next_value(text, position):
            value, position = json.JSONDecoder().raw_decode(text, start.start())
            records += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise _Refused(f"it is not JSON: {error}") from None
    lines = [json.dumps(record, separators=(",", ":")).encode() for record in records]
    if lines and all(map(_problem_of, lines)):
        raise _Refused(f"it is neither event JSONL nor OTLP/JSON (record 1: {_problem_of(lines[0])})")
    return lines


def _check_size(size: int, what: str) -> None:
    if size >= MAX_DOCUMENT:
        raise _Refused(f"{what} would pass the limit of {MAX_DOCUMENT // 10**6} MB; split the file")
