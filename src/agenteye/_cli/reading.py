"""What every reading command does first: open the store, and index what is new."""

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from agenteye._base.errors import UserError
from agenteye._base.platforms import system
from agenteye._base.wording import plural
from agenteye._cli.options import FILTERS
from agenteye._cli.output import Column, Format, Limited, note, print_rows
from agenteye._explorer import Explorer
from agenteye._model.filters import FilterKeywords
from agenteye._model.rows import as_dict
from agenteye._record.settings import resolve_base_dir
from agenteye._sources.address import as_url, default_server
from agenteye._store import reserve
from agenteye._store.database import DISK_IS_FULL, Store, cause_of
from agenteye._store.ingest.indexing import Indexed, Indexer, Progress

_QUIET_SECONDS = 1.0  # Work that is done sooner shows no progress.
_BAR_WIDTH = 30


@contextmanager
def reading(home: Path | None, server: str | None = None) -> Iterator[Explorer]:
    """A reader from a command's options `home: Home` and `server: Server`."""
    with explained_output(), Explorer(location_of(home, server), live=False) as reader:
        _catch_up(reader.refresh)
        if reader.is_local and (advice := reader.health.spool_advice()):
            note(advice)
        yield reader


def location_of(home: Path | None, server: str | None) -> Path | str:
    if server is not None:
        return as_url(server)
    return default_server() if home is None and default_server() else resolve_base_dir(home)


@contextmanager
def opened_store(home: Path | None, *, create: bool = False) -> Iterator[Store]:
    """For the commands that change the store, or look after it."""
    with explained_output(), Store(resolve_base_dir(home), create=create) as store:
        _catch_up(Indexer(store).refresh)
        yield store


@contextmanager
def store_to_delete_from(home: Path | None) -> Iterator[Store]:
    """Like `opened_store`, but on a full disk the spool waits, and the room is kept for deleting."""
    base_dir = resolve_base_dir(home)
    is_full = reserve.release_if_full(base_dir)
    with explained_output(), Store(base_dir, create=False) as store:
        try:
            if not is_full:
                _catch_up(Indexer(store).refresh)
        except sqlite3.OperationalError as error:
            if cause_of(error, store.path) != DISK_IS_FULL:
                raise
        yield store


def _catch_up(refresh: Callable[[Progress], Indexed]) -> None:
    with progress("Indexing", "files") as advance:
        indexed = refresh(advance)
    report_problems(indexed)


@contextmanager
def explained_output() -> Iterator[None]:
    """End quietly when the output's reader has left, and name any other failure to write."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if not system.is_broken_pipe(error):
            raise UserError(f"{error.filename or 'Output'}: {error.strerror}.") from error
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit would complain.
    except UnicodeEncodeError as error:
        raise UserError(f"{error.object!r} is not valid UTF-8.") from error


def report_problems(indexed: Indexed) -> None:
    if indexed.rejected:
        note(
            f"Rejected {plural(indexed.rejected, 'line')}, which `agenteye status` lists."
            f" The first is {indexed.first_rejection}."
        )
    if indexed.unreadable:
        name, reason = next(iter(indexed.unreadable.items()))
        note(
            f"Could not read {plural(len(indexed.unreadable), 'spool file')}. The first is {name}: {reason}."
        )


def print_list(
    reader: Explorer,
    rows: Iterable[object],
    things: str,
    filters: FilterKeywords,
    *,
    limit: int,
    format_: Format,
    columns: list[Column],
) -> None:
    """Print up to `limit` rows, and say so if there are none, or more."""
    shown = Limited(map(as_dict, rows), limit)
    if not print_rows(shown, format_, columns):
        note_nothing(reader, things, filters)
    shown.note(things)


def note_nothing(reader: Explorer, things: str, filters: FilterKeywords) -> None:
    if reader.health.is_empty():
        note(f"No events in {reader.location} yet. Pick another folder with --home or $AGENTEYE_HOME.")
    else:
        note(f"No {things} match.")
        for name, nearest in reader.names.unknown(**filters).items():
            note(f"No field, score or figure is called {name!r}.{_advice(name, nearest)}")


def _advice(name: str, nearest: str | None) -> str:
    if name in FILTERS:
        return f" Use --{name}."
    return f" Did you mean {nearest!r}?" if nearest else ""


class _Bar:
    def __init__(self, doing: str, unit: str) -> None:
        self._doing, self._unit = doing, unit
        self._due = time.monotonic() + _QUIET_SECONDS
        self.on_screen = False

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() < self._due:
            return
        count = f"{done:,} of {total:,} {self._unit}"
        self.on_screen = sys.stderr.isatty()
        if self.on_screen:
            bar = "#" * (_BAR_WIDTH * done // total)
            print(f"\r{self._doing} [{bar:{_BAR_WIDTH}}] {count}", end="", file=sys.stderr, flush=True)
        else:
            print(f"{self._doing}: {count}", file=sys.stderr, flush=True)
        self._due = time.monotonic() + (0.1 if self.on_screen else 5)


@contextmanager
def progress(doing: str, unit: str) -> Iterator[_Bar]:
    """Around indexing: a bar on a terminal, and a line now and then elsewhere."""
    bar = _Bar(doing, unit)
    try:
        yield bar
    finally:
        if bar.on_screen:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
