"""Answer a reader's queries from a folder, for any number of threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from agenteye._record import recorder
from agenteye._record.stats import counts
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import Indexed, Indexer, Progress

_Row = TypeVar("_Row")


class Folder:
    """Its store, which one thread at a time uses. A `live` one takes in what is new before each query."""

    def __init__(self, home: Path, *, live: bool) -> None:
        self.home = home
        self.location = str(home)
        self._live = live
        self._lock = threading.RLock()
        self._connect()

    def close(self, error: BaseException | None = None) -> None:
        with self._lock:
            self.store.__exit__(None, error, None)

    def refresh(self, progress: Progress | None = None) -> Indexed:
        if counts.recorded > counts.published:
            recorder.flush()
        with self._lock, self.store.explained():
            if self._store_file() != self._opened_file:  # It has appeared, or was deleted or replaced.
                self.store.close()
                self._connect()
            return self._indexer.refresh(progress)

    def answer(self, ask: Callable[[], Any]) -> Any:
        with self._lock:
            if self._live:
                self.refresh()
            with self.store.explained():
                answer = ask()
        return SharedRows(self._explained(answer), self._lock) if isinstance(answer, Iterator) else answer

    def _explained(self, rows: Iterator[_Row]) -> Iterator[_Row]:
        with self.store.explained():
            yield from rows

    def _connect(self) -> None:
        self.store = Store(self.home, create=False)
        self._indexer = Indexer(self.store)
        self._opened_file = self._store_file()

    def _store_file(self) -> int | bool:
        """The store's inode, or else whether there is a spool to make one from."""
        with suppress(FileNotFoundError):
            return self.store.path.stat().st_ino
        return self.store.events_dir.exists()


class SharedRows(Iterator[_Row]):
    """Rows that are read under a lock, which other threads get between two of them."""

    def __init__(self, rows: Iterator[_Row], lock: "threading.RLock") -> None:
        self._rows, self._lock = rows, lock

    def __next__(self) -> _Row:
        with self._lock:
            return next(self._rows)
