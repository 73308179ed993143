"""Bring the store up to date with the spool, or with any other lines."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agenteye._base.encoding import to_json
from agenteye._record.spool.recovery import recover
from agenteye._store import batch as batches
from agenteye._store.batch import Batch
from agenteye._store.database import Store
from agenteye._store.prices import Prices

BATCH_FILES = 5_000
BATCH_LINES = 10_000
BATCH_BYTES = 8 * 1024 * 1024
READ_BYTES = 512 * 1024
_MTIME_GRAIN = 2 * 10**9  # A folder changed this recently may change again without its mtime showing it.

Progress = Callable[[int, int], None]  # Files done, and in all.


@dataclass
class Indexed:
    events: int = 0  # New ones.
    lines: int = 0  # Read, blank and rejected ones too.
    size: int = 0  # Bytes read.
    parsed: int = 0  # Events read, new or not.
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
        self._batch = Batch()
        self._result = Indexed()
        self._settled_mtime = 0
        self._seen: set[str] = set()  # The files that the last refresh left indexed.
        self._gone: list[tuple[str]] = []  # Files to forget, with the next write.
        self._backlog: list[tuple[str, str | None]] = []  # For `take`: names and stored stamps, oldest last.

    def refresh(self, progress: Progress | None = None) -> Indexed:
        """Recover dead writers' files and index the new ones. Nothing is removed from the spool."""
        self._begin()
        if self._prices.are_stale():
            self._write()
        try:
            mtime = self._store.events_dir.stat().st_mtime_ns
        except FileNotFoundError:
            return self._result
        if mtime != self._settled_mtime:
            settled = time.time_ns() - mtime > _MTIME_GRAIN
            names = spool_files(self._store)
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
        while backlog and result.size + self._batch.size < max_bytes and len(self._batch.files) < BATCH_FILES:
            name, stamp = backlog.pop()
            path = self._store.events_dir / name
            if (stamp and stamp == _stamp(path)) or self._read_file(name):
                result.files.append(path)
        self._finish()
        self._backlog, result.more = backlog, bool(backlog) or not is_fresh
        return result

    def add_imported(self, sources: Iterable[tuple[str, Iterable[list[bytes]]]]) -> Indexed:
        """Store lines that the collector must never ship, from named sources that give some at a time."""
        self._begin(recovering=False)
        for source, chunks in sources:
            self._read(chunks, source, imported=True)
        self._finish(imported=True)
        return self._result

    def _begin(self, *, recovering: bool = True) -> Indexed:
        if recovering:
            recover(self._store.events_dir)
        self._batch, self._result = Batch(), Indexed()
        return self._result

    def _unindexed(self, names: set[str]) -> list[str]:
        """Oldest first. A recorder's file never changes, but one that was put here by hand may have grown."""
        store = self._store
        by_hand = {name for name in names if not name.startswith("event-")}
        if self._seen:
            names = names - self._seen | by_hand
            query = "SELECT name, stamp FROM json_each(?) JOIN files ON name = value"
            known = dict(store.db.execute(query, [to_json(list(names)).decode()]).fetchall())
        else:
            known = self._forget_removed(names)
        changed = {name for name in by_hand if known.get(name) != _stamp(store.events_dir / name)}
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
        stamp = None

        # A generator, so that an error in writing is never taken for one in reading.
        def chunks() -> Iterator[list[bytes]]:
            nonlocal stamp
            try:
                with open(os.path.join(self._store.events_dir, name), "rb") as file:
                    opened = _stamp(file.fileno())
                    while lines := file.readlines(READ_BYTES):
                        yield lines
                stamp = opened
            except FileNotFoundError:
                pass  # A collector has taken it.
            except OSError as error:
                self._result.unreadable[name] = error.strerror or str(error)

        self._read(chunks(), name, imported=False)
        if stamp is not None:
            self._batch.files.append((name, stamp))
        return stamp is not None

    def _read(self, chunks: Iterable[list[bytes]], source: str, *, imported: bool) -> None:
        number = 1
        for lines in chunks:
            if self._batch.lines >= BATCH_LINES or self._batch.size >= BATCH_BYTES:
                self._write(imported=imported)
            self._batch.add(lines, source, number)
            number += len(lines)

    def _finish(self, *, imported: bool = False) -> None:
        if self._batch.lines or self._batch.files:
            self._write(imported=imported)

    def _write(self, *, imported: bool = False) -> None:
        batch, self._batch = self._batch, Batch()
        result, parsed = self._result, sum(map(len, batch.sessions.values()))
        with self._store.transaction() as db:
            self._prices.prepare()
            db.executemany("DELETE FROM files WHERE name = ?", self._gone)
            result.events += batches.write(self._store, batch, self._prices.cost, imported=imported)
        self._gone = []
        result.lines += batch.lines
        result.size += batch.size
        result.parsed += parsed
        result.rejected += len(batch.rejected)
        if batch.rejected and not result.first_rejection:
            source, number, _, reason, *_ = batch.rejected[0]
            result.first_rejection = f"{source}:{number}: {reason}"


def spool_files(store: Store) -> set[str]:
    """The names of the published files, which sort by age."""
    try:
        return {name for name in os.listdir(store.events_dir) if name.endswith(".jsonl")}
    except FileNotFoundError:
        return set()


def _stamp(file: Path | int) -> str:
    try:
        stat = os.stat(file)
    except OSError:
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns}"
