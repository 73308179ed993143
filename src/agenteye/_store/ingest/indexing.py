"""Bring the store up to date with the spool, or with any other lines."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from agenteye._base.encoding import to_json
from agenteye._model.pricing import CostOf
from agenteye._model.vocabulary import Event
from agenteye._record.spool.recovery import recover
from agenteye._store.database import DAMAGE_MARK, Store
from agenteye._store.derivation import upkeep
from agenteye._store.ingest.batch import Batch
from agenteye._store.ingest.spool_file import (
    NO_MEMORY,
    FileRead,
    SpoolFile,
    is_being_written,
    may_grow,
    stamp_of,
)
from agenteye._store.migrations.progress import UpgradeProgress
from agenteye._store.prices import Prices
from agenteye._store.schema import Origin

BATCH_FILES = 5_000
BATCH_LINES = 10_000
BATCH_BYTES = 8 * 1024 * 1024
VERIFIED_BYTES = 64 * 2**20  # A store up to this size is checked whole before it is trusted with files.
_MTIME_GRAIN = 2 * 10**9  # A folder changed this recently may change again without its mtime showing it.

Progress = Callable[[int, int], None]  # Files done, and in all.


@dataclass
class Indexed:
    events: int = 0  # New ones.
    lines: int = 0  # Read, blank and rejected ones too.
    size: int = 0  # Bytes read.
    parsed: int = 0  # Events read, new or not.
    erased: int = 0  # Of those, the ones that were refused because their session has been erased.
    goes_back: bool = False  # Some were older than what their session had, which costs more.
    rejected: int = 0
    first_rejection: str = ""
    unreadable: dict[str, str] = field(default_factory=dict)  # File name and reason.
    files: list[Path] = field(default_factory=list)  # Only from `take`.
    more: bool = False  # `take` stopped at its limit, or has yet to look for newer files.


class Indexer:
    """Keep one for as long as the store is open: it remembers what it has seen, which makes polling cheap."""

    def __init__(self, store: Store, *, lazy_prices: bool = False) -> None:
        self._store = store
        self._prices = Prices(store, lazy=lazy_prices)
        self._batch = Batch(store)
        self._files: list[FileRead] = []  # Files whose last line is in the batch.
        self._is_trusted = False
        self._result = Indexed()
        self._settled_mtime = 0
        self._seen: set[str] = set()  # The files that the last refresh left indexed.
        self._growing: dict[str, str] = {}  # Of those, the ones that may grow, and their stamps.
        self._gone: list[tuple[str]] = []  # Files to forget, with the next write.
        self._backlog: list[tuple[str, str | None]] = []  # For `take`: names and stored stamps, oldest last.

    def refresh(self, progress: Progress | None = None) -> Indexed:
        """Recover dead writers' files and index the new ones. Nothing is removed from the spool."""
        self._catch_up()
        self._begin()
        try:
            mtime = self._store.events_dir.stat().st_mtime_ns
        except FileNotFoundError:
            return self._result
        if mtime != self._settled_mtime or self._has_a_file_grown():
            settled = time.time_ns() - mtime > _MTIME_GRAIN
            names = spool_files(self._store)
            self._growing = {name: self._stamp(name) for name in names if may_grow(name)}
            new = self._unindexed(names)
            for done, name in enumerate(new, 1):
                self._read_file(name)
                if progress:
                    progress(done, len(new))
            self._finish()
            self._seen = names - self._result.unreadable.keys()
            self._settled_mtime = mtime if settled and not self._result.unreadable else 0
        return self._result

    def take(self, max_bytes: int = BATCH_BYTES) -> Indexed:
        """Index the oldest files, and name those that are now on disk in the store and so safe to remove."""
        self._catch_up()
        result = self._begin()
        # A listing serves until it is used up. If this call fails, the next one lists again.
        backlog, self._backlog = self._backlog, []
        if is_fresh := not backlog:
            # A listing can miss a file that is published meanwhile and yet show a later one, whose spans
            # would then be sent without their parents. A second listing has all that came before those.
            newest = max(spool_files(self._store), default="")
            names = {name for name in spool_files(self._store) if name <= newest}
            known = self._forget_removed(names)
            backlog = [(name, known.get(name)) for name in sorted(names, reverse=True)]
        if backlog:
            self.refuse_if_damaged()
        while backlog and result.size + self._batch.size < max_bytes and len(self._files) < BATCH_FILES:
            name, stamp = backlog.pop()
            path = self._store.events_dir / name
            is_stored = (stamp and stamp == self._stamp(name)) or self._read_file(name)
            if is_stored and not is_being_written(path):
                result.files.append(path)
        self._finish()
        self._backlog, result.more = backlog, bool(backlog) or not is_fresh
        return result

    def add_imported(self, sources: Iterable[tuple[str, Iterable[list[bytes]]]]) -> Indexed:
        """Store lines that the collector must never ship, from named sources that give some at a time."""
        self._catch_up()
        self._begin(recovering=False)
        for source, chunks in sources:
            number = 1
            for lines in chunks:
                self._make_room(Origin.IMPORTED)
                self._batch.add(lines, source, number)
                number += len(lines)
        self._finish(Origin.IMPORTED)
        return self._result

    def add_in_transaction(
        self, lines: list[bytes], source: str, origin: Origin = Origin.RECORDED, first_number: int = 1
    ) -> Indexed:
        """Store lines from memory, inside the caller's `store.transaction()`."""
        self._begin(recovering=False)
        self._batch.add(lines, source, first_number)
        self._count(self._store_batch(origin))
        return self._result

    def add_events_in_transaction(self, events: list[tuple[int, Event]], source: str) -> Indexed:
        """The same for an import's own events."""
        self._begin(recovering=False)
        for start in range(0, len(events), BATCH_LINES):
            self._batch.add_events(events[start : start + BATCH_LINES], source)
            self._count(self._store_batch(Origin.IMPORTED))
        return self._result

    def prepare(self) -> CostOf:
        """For whoever else changes events inside the caller's transaction."""
        return upkeep.prepare(self._store, self._prices)

    def refuse_if_damaged(self) -> None:
        """Call this before the store is trusted with the only copy of something."""
        store = self._store
        is_quick = not self._is_trusted and store.size() < VERIFIED_BYTES
        if is_quick or (store.base_dir / DAMAGE_MARK).exists():
            store.verify()
        self._is_trusted = True

    def _catch_up(self) -> None:
        upkeep.catch_up(self._store, self._prices, UpgradeProgress(self._store.path, "sessions"))

    def _stamp(self, name: str) -> str:
        return stamp_of(self._store.events_dir / name)

    def _has_a_file_grown(self) -> bool:
        """Appending to a file does not change its folder's time."""
        return any(self._stamp(name) != stamp for name, stamp in self._growing.items())

    def _begin(self, *, recovering: bool = True) -> Indexed:
        if recovering:
            recover(self._store.events_dir)
        self._batch, self._files, self._result = Batch(self._store), [], Indexed()
        return self._result

    def _unindexed(self, names: set[str]) -> list[str]:
        """The files that are new or have grown, oldest first."""
        store = self._store
        if self._seen:
            names = names - self._seen | self._growing.keys()
            query = "SELECT name, stamp FROM json_each(?) JOIN files ON name = value"
            known = dict(store.db.execute(query, [to_json(list(names)).decode()]).fetchall())
        else:
            known = self._forget_removed(names)
        changed = {name for name, stamp in self._growing.items() if known.get(name) != stamp}
        return sorted(names - known.keys() | changed)

    def _forget_removed(self, names: set[str]) -> dict[str, str]:
        """Mark the records of files that are gone to be dropped, and return the stamps of all."""
        store = self._store
        known = dict(store.db.execute("SELECT name, stamp FROM files").fetchall())
        # Another process may have indexed a file that is newer than this listing.
        self._gone = [(name,) for name in known.keys() - names if not (store.events_dir / name).exists()]
        return known

    def _read_file(self, name: str) -> bool:
        """Return whether the file could be read."""
        earlier = None
        if may_grow(name):
            row = self._store.db.execute("SELECT * FROM files WHERE name = ?", [name]).fetchone()
            earlier = FileRead(*row) if row else None
        file = SpoolFile(self._store.events_dir, name, earlier)
        for number, lines in file.chunks():
            self._make_room(Origin.RECORDED)
            if earlier and earlier.lines == number - 1:
                self._batch.retried.append((name, number))
            try:
                self._batch.add(lines, name, number)
            except MemoryError:
                file.problem = NO_MEMORY
                break
        if file.problem:
            self._result.unreadable[name] = file.problem
        if file.read:
            self._files.append(file.read)
        return file.read is not None

    def _make_room(self, origin: Origin) -> None:
        if self._batch.lines >= BATCH_LINES or self._batch.size >= BATCH_BYTES:
            self._write(origin)

    def _finish(self, origin: Origin = Origin.RECORDED) -> None:
        if self._batch.lines or self._files:
            self._write(origin)

    def _write(self, origin: Origin = Origin.RECORDED) -> None:
        with self._store.transaction() as db:
            new = self._store_batch(origin)
            db.executemany("DELETE FROM files WHERE name = ?", self._gone)
            db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", self._files)
        self._gone, self._files = [], []
        self._count(new)

    def _store_batch(self, origin: Origin) -> int:
        from agenteye._store.ingest.storing import (
            store_batch,  # A command that finds nothing new is spared it.
        )

        return store_batch(self._store, self._batch, origin, self.prepare())

    def _count(self, new: int) -> None:
        """Add the batch that has been written to the result, and start the next."""
        batch, self._batch = self._batch, Batch(self._store)
        result = self._result
        result.events += new
        result.lines += batch.lines
        result.size += batch.size
        result.parsed += batch.parsed
        result.goes_back |= batch.goes_back
        result.erased += batch.erased
        result.rejected += len(batch.rejected)
        if batch.rejected and not result.first_rejection:
            first = batch.rejected[0]
            result.first_rejection = f"{first.source}:{first.line_number}: {first.reason}"


def spool_files(store: Store) -> set[str]:
    """The names of the published files, which sort by age."""
    try:
        return {name for name in os.listdir(store.events_dir) if name.endswith(".jsonl")}
    except FileNotFoundError:
        return set()
