"""Find coding agents' logs among the paths that a user names, and read them. They are never written to."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import orjson
import zstandard

from agenteye._model.logs import claude_code, codex
from agenteye._model.logs.session import Identity, LoggedSession, Record

# By tool, a module with the function `identify` and the class `Reader`.
FORMATS: dict[str, Any] = {claude_code.TOOL: claude_code, codex.TOOL: codex}
READ_ERRORS = (OSError, EOFError, UnicodeError, zlib.error, zstandard.ZstdError)

_SUFFIXES = (".jsonl", ".jsonl.gz", ".jsonl.zst")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".zst": zstandard.open}
_MOST_PREAMBLE = 1000  # Lines of titles and snapshots before a log says whose it is.
_END_BYTES = 2**16  # So much is read to see how a file begins or ends.
_MAX_FIRST_BYTES = 2**20
_MAX_LINE_BYTES = 256 * 10**6
_ODD_SHAPE = (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError)
_looks_like_a_log = re.compile(r'"(parentUuid|sessionId|leafUuid|messageId|session_meta)"').search
_times_in = re.compile(rb'"timestamp": ?"([^"]+)"').findall


@dataclass
class Log:
    path: Path
    identity: Identity
    size: int
    is_quiet: bool
    ends_mid_line: bool = False  # Known once it has been read, and only while it may still grow.

    def age(self) -> tuple[object, ...]:
        """Oldest first. A copy begins at the same time as its original, but was made later and goes on."""
        with open(self.path, "rb") as file:
            made_at = getattr(os.fstat(file.fileno()), "st_birthtime", 0)
            file.seek(max(self.size - _END_BYTES, 0))
            last_time = max(_times_in(file.read(_END_BYTES)), default=b"")
        return self.identity.started_at, self.identity.is_copy, made_at, last_time, self.size

    def read_into(self, session: LoggedSession) -> list[str]:
        """Return where the lines are that look like work, and were not understood."""
        reader, unread = FORMATS[self.identity.tool].Reader(session, self.identity), []
        for number, record in _records(self.path):
            self.ends_mid_line = record is None and not self.is_quiet
            try:
                is_understood = record is not None and reader.add(record)
            except _ODD_SHAPE:
                is_understood = False
            if not is_understood:
                unread.append(f"{self.path}:{number}")
        for thread in reader.threads:
            thread.finish(is_quiet=self.is_quiet)
        return unread[:-1] if self.ends_mid_line else unread


def files_in(folder: Path, on_error: Callable[[OSError], None]) -> Iterable[str]:
    """The files of JSON lines, at any depth."""
    for parent, _, names in os.walk(folder, onerror=on_error):
        yield from (os.path.join(parent, name) for name in names if name.endswith(_SUFFIXES))


def identify(path: Path) -> Identity | None:
    if not _looks_like_a_log(_head(path)):
        return None  # This spares large files of spans a parsing.
    for _, record in islice(_records(path), _MOST_PREAMBLE):
        for format_ in FORMATS.values():
            with suppress(*_ODD_SHAPE):
                identity: Identity | None = format_.identify(record, path.name.partition(".")[0])
                if identity:
                    return identity
    return None


def first_record(path: Path) -> Record:
    """Empty unless the file begins with a line of JSON that is cheap to parse."""
    record = _parsed(_head(path, _MAX_FIRST_BYTES).lstrip().partition("\n")[0])
    return record if isinstance(record, dict) else {}


def _head(path: Path, size: int = _END_BYTES) -> str:
    with _opened(path) as file:
        head = file.read(size)
    return head.decode(json.detect_encoding(head), "ignore")


def _opened(path: Path) -> io.BufferedReader:
    return io.BufferedReader(_OPENERS.get(path.suffix, io.FileIO)(path, "rb"), _END_BYTES)


def _records(path: Path) -> Iterator[tuple[int, Record | None]]:
    """Each line's number and object, or None if it is damaged."""
    with _opened(path) as file:
        encoding = json.detect_encoding(file.peek(4)[:4])
        lines: IO[Any] = file if encoding == "utf-8" else io.TextIOWrapper(file, encoding, "replace")
        number = 0
        while line := lines.readline(_MAX_LINE_BYTES):
            number += 1
            record = _parsed(line)
            if isinstance(record, dict):
                yield number, record
            elif line.strip():
                yield number, None


def _parsed(line: bytes | str) -> object:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:  # Claude Code cuts long text even in the middle of an emoji.
        with suppress(ValueError, RecursionError):
            return json.loads(line if isinstance(line, str) else line.decode(errors="replace"))
    return None
