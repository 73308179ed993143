"""Do a large deletion in small transactions, so that it needs little disk and holds nobody up."""

import shutil
import sqlite3
import time
from collections.abc import Callable
from typing import TypeVar

from agenteye._store import reserve
from agenteye._store.database import DISK_IS_FULL, LOCK_TIMEOUT, Store, cause_of

MOST_ROWS = 2000  # In one transaction.
LOG_BYTES_PER_ROW = 16_000  # At worst, a row changes a page of its table and of each index.
WORK_SECONDS = 0.5
REST_SECONDS = 0.15  # A process that waits for the write lock asks again every 0.1 seconds.
_READER_WAIT_MS = 50

_Result = TypeVar("_Result")


class Pacer:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._rested_at = time.monotonic()

    def transact(self, work: Callable[[int], _Result]) -> _Result:
        """Do some work in a transaction. It is told how many rows it may delete: fewer on a full disk."""
        store = self.store
        if time.monotonic() - self._rested_at > WORK_SECONDS:
            time.sleep(REST_SECONDS)
            self._rested_at = time.monotonic()
        rows = self._affordable_rows()
        while True:
            try:
                with store.transaction():
                    return work(rows)
            except sqlite3.OperationalError as error:
                if cause_of(error, store.path) != DISK_IS_FULL or not self._make_room(rows):
                    raise
                rows = max(1, rows // 4)

    def repeat(self, work: Callable[[int], object]) -> None:
        """Transact until the work says that it found nothing to do."""
        while self.transact(work):
            pass

    def free_disk(self) -> bool:
        """Give the store's free pages back to the file system. Return False if a reader delays that."""
        if self.store.value("PRAGMA freelist_count"):
            self.repeat(self._vacuum)
        self.store.db.execute("PRAGMA secure_delete = ON")
        return self.empty_log(patience=1)

    def empty_log(self, patience: float = 0) -> bool:
        """Return False if a reader still needs the log after so many seconds. Writers go on meanwhile."""
        db, deadline = self.store.db, time.monotonic() + patience
        db.execute(f"PRAGMA busy_timeout = {_READER_WAIT_MS}")
        try:
            while self.store.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                if time.monotonic() >= deadline:
                    return False
                time.sleep(REST_SECONDS)
            return True
        finally:
            db.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT * 1000}")

    def _affordable_rows(self) -> int:
        if shutil.disk_usage(self.store.base_dir).free >= MOST_ROWS * LOG_BYTES_PER_ROW:
            return MOST_ROWS
        self.empty_log()
        return 1 + shutil.disk_usage(self.store.base_dir).free // LOG_BYTES_PER_ROW

    def _make_room(self, rows: int) -> bool:
        """Return whether another try is worth while."""
        reserve.release_if_full(self.store.base_dir)
        self.empty_log()
        if rows > 1:
            return True
        # One large row does not fit in the log. Its pages need no overwriting, as `free_disk` will drop them.
        was_overwriting = self.store.value("PRAGMA secure_delete") == 1
        self.store.db.execute("PRAGMA secure_delete = FAST")
        return bool(was_overwriting)

    def _vacuum(self, pages: int) -> bool:
        free = self.store.value("PRAGMA freelist_count")
        for _ in range(min(pages, free)):
            self.store.db.execute(
                "PRAGMA incremental_vacuum(1)"
            ).close()  # sqlite3 would stop after one anyway.
        return bool(0 < self.store.value("PRAGMA freelist_count") < free)
