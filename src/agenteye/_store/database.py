"""Open the store, and refuse one that this version cannot safely use."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agenteye._base.errors import UserError
from agenteye._store import delivery, derived, schema

FILE_NAME = "store.db"
LOCK_TIMEOUT = 120  # Seconds to wait for another process's transaction.


class Store:
    """One connection to a folder's store. Use it from one thread at a time.

    With `create=False`, a folder that has neither a store nor a spool reads as empty and is left alone.
    """

    def __init__(self, base_dir: Path, *, create: bool = True) -> None:
        self.base_dir = base_dir
        self.path = base_dir / FILE_NAME
        self.events_dir = base_dir / "events"
        self._functions: set[Callable[..., Any]] = set()
        with explained(self.path):
            if base_dir.is_file():
                raise UserError(f"{base_dir} is a file, not a folder.")
            if not self.path.exists() and (create or self.events_dir.exists()):
                base_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.touch(mode=0o600)
            location = self.path if self.path.exists() else ":memory:"
            self.db = sqlite3.connect(location, LOCK_TIMEOUT, isolation_level=None, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Store:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.close()
        if isinstance(error, sqlite3.Error):
            with explained(self.path):
                raise error

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock. What was written is on disk when the block ends."""
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield self.db

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Let several queries see the store as it was at one moment."""
        self.db.execute("BEGIN")
        with self.db:
            yield

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.db.execute(sql, parameters).fetchone()
        return row[0] if row else None

    def rows(self, sql: str, *parameters: object) -> Iterator[dict[str, Any]]:
        cursor = self.db.execute(sql, parameters)
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)

    def define(self, *functions: Callable[..., Any]) -> None:
        """Let queries call Python functions by name."""
        for function in set(functions) - self._functions:
            self.db.create_function(function.__name__, -1, function, deterministic=True)
        self._functions.update(functions)

    def size(self) -> int:
        """Bytes on disk, with the write-ahead log."""
        total = 0
        for path in self.path, self.path.with_name(f"{FILE_NAME}-wal"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def _prepare(self) -> None:
        if not self.value("SELECT 1 FROM sqlite_master"):
            self._create_tables()
        application, version = self.value("PRAGMA application_id"), self.value("PRAGMA user_version")
        if version > schema.VERSION:
            raise UserError(
                f"{self.path} was written by a newer agenteye (schema {version}; this one reads"
                f" {schema.VERSION}) and was left as it is. Upgrade to read it."
            )
        if (application, version) != (schema.APPLICATION_ID, schema.VERSION):
            raise UserError(f"{self.path} is not an agenteye store and was left as it is. Move it aside.")
        self._use_wal()
        self.db.executescript("""
            PRAGMA synchronous = FULL;
            PRAGMA secure_delete = FAST;
            PRAGMA temp_store = MEMORY;
            PRAGMA cache_size = -32000;
            PRAGMA journal_size_limit = 33554432;
        """)

    def _create_tables(self) -> None:
        try:
            self.db.executescript(f"""
                PRAGMA page_size = 8192;
                PRAGMA auto_vacuum = INCREMENTAL;
                BEGIN IMMEDIATE;
                {schema.TABLES}
                {derived.TABLES}
                {delivery.SCHEMA}
                {schema.VIEWS}
                {derived.VIEWS}
                PRAGMA application_id = {schema.APPLICATION_ID};
                PRAGMA user_version = {schema.VERSION};
                COMMIT;
            """)
        except sqlite3.OperationalError:
            self.db.rollback()
            if not self.value("PRAGMA user_version"):  # Otherwise another process came first.
                raise

    def _use_wal(self) -> None:
        # When two processes make this switch at once, SQLite fails one of them without waiting.
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            try:
                self.value("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn what goes wrong with the store's file into a message for the user."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot open {path}: {error.strerror}.") from error
    except sqlite3.OperationalError as error:
        raise UserError(f"Cannot use {path}: {error}.") from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise UserError(
            f"{path} is damaged ({error}) and was left as it is. Restore it, or move it aside."
        ) from error
