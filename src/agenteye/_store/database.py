"""Open the store, and refuse one that this version cannot safely use."""

from __future__ import annotations

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agenteye._base.errors import UserError
from agenteye._store import derived, reserve, schema, text

FILE_NAME = "store.db"
DAMAGE_MARK = "store.db.damaged"  # Left by whichever process finds damage, for the collector to see.
FULL_DISK = 2**20  # With fewer bytes free than this, a failure to write is put down to that.
DISK_IS_FULL = "its disk is full"
OLDEST_SQLITE = (3, 34)  # That of RHEL 9.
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
        self._failure: BaseException | None = None  # Of a function, which SQLite reports without its cause.
        _refuse_old_sqlite()
        with explained(self.path):
            if base_dir.is_file():
                raise UserError(f"{base_dir} is a file, not a folder.")
            if not self.path.exists() and (create or self.events_dir.exists()):
                base_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.touch(mode=0o600)
            location = self.path if self.path.exists() else ":memory:"
            self.db = sqlite3.connect(
                location, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
            )
            self._file = self.path.stat() if self.path.exists() else None
            self.lines = text.LineStore(self.db)
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Store:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.close()
        if isinstance(error, sqlite3.Error | MemoryError) or (error and self._failure):
            with self.explained():
                raise error

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn what goes wrong with this store into a message for the user."""
        self._failure, earlier = None, self._failure
        with explained(self.path):
            try:
                yield
            except Exception as error:
                raise self._failure or earlier or error from None

    def close(self) -> None:
        self.lines.release()
        self.db.close()
        reserve.keep(self.path)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock. What was written is on disk when the block ends."""
        self.db.execute("BEGIN IMMEDIATE")
        try:
            with self.db:
                yield self.db
        except BaseException:
            self.lines.forget()
            raise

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
            self.db.create_function(function.__name__, -1, self._noting_failure(function), deterministic=True)
        self._functions.update(functions)

    def size(self) -> int:
        """Bytes on disk, with the write-ahead log."""
        total = 0
        for path in self.path, self.path.with_name(f"{FILE_NAME}-wal"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def refuse_if_replaced(self) -> None:
        """What is written to a file that has been removed would be lost with this connection."""
        if not (self._file and self.path.exists() and os.path.samestat(self.path.stat(), self._file)):
            raise UserError(f"{self.path} was removed or replaced while the collector ran. Start it again.")

    def verify(self) -> None:
        """Read all of the store, and raise if any of it is damaged."""
        verdict = self.value("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        self.lines.blocks.verify()
        (self.base_dir / DAMAGE_MARK).unlink(missing_ok=True)

    def _noting_failure(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except (sqlite3.Error, MemoryError, KeyboardInterrupt) as error:
                self._failure = error
                raise

        return call

    def _prepare(self) -> None:
        if not self.value("SELECT 1 FROM sqlite_master"):
            self._create_tables()
        application, version = self.value("PRAGMA application_id"), self.value("PRAGMA user_version")
        if version > schema.VERSION:
            raise UserError(
                f"{self.path} was written by a newer agenteye (schema {version}; this one reads"
                f" {schema.VERSION}) and was left as it is. Upgrade to read it."
            )
        if application != schema.APPLICATION_ID or version < 1:
            raise UserError(f"{self.path} is not an agenteye store and was left as it is. Move it aside.")
        self._use_wal()
        self.db.executescript("""
            PRAGMA synchronous = FULL;
            PRAGMA temp_store = MEMORY;
            PRAGMA cache_size = -32000;
            PRAGMA journal_size_limit = 33554432;
        """)
        self.define(self.lines.reader.agenteye_line, self.lines.reader.agenteye_line_passes)
        self.db.create_function(schema.LOCK_OUT, 0, int)
        if version < schema.VERSION:
            from agenteye._store.migrations import migrate

            migrate(self)
        # Packing a session's text frees pages, and deleting the session later could not find those.
        self.db.execute("PRAGMA secure_delete = ON")

    def _create_tables(self) -> None:
        try:
            self.db.executescript(f"""
                PRAGMA page_size = 4096;
                PRAGMA auto_vacuum = INCREMENTAL;
                BEGIN IMMEDIATE;
                {schema.TABLES}
                {text.TABLES}
                {derived.TABLES}
                {schema.DESTINATIONS}
                {schema.CHANGES}
                {schema.HELD_SPANS}
                {schema.TRACES}
                {schema.DELETIONS}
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


def _refuse_old_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise UserError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and reading needs 3.34 or later. Use one that"
            " brings its own, as from uv or conda-forge. Recording works on any."
        )


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn what goes wrong with the store's file into a message for the user."""
    try:
        yield
    except MemoryError as error:
        raise UserError(f"There is not enough memory to go on with {path}. Nothing was lost.") from error
    except OSError as error:
        raise UserError(f"Cannot open {path}: {error.strerror}.") from error
    except sqlite3.OperationalError as error:
        raise UserError(f"Cannot use {path}: {cause_of(error, path)}.") from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        with suppress(OSError):
            path.with_name(DAMAGE_MARK).touch(mode=0o600)
        raise UserError(
            f"{path} is damaged ({error}) and was left as it is. Restore it, or move it aside."
        ) from error


def cause_of(error: Exception, path: Path) -> str:
    """Why the store could not be written. On a disk that is quite full, SQLite says only "disk I/O error"."""
    name = getattr(error, "sqlite_errorname", "")
    with suppress(OSError):
        is_vague = name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN"))
        if name == "SQLITE_FULL" or (is_vague and shutil.disk_usage(path.parent).free < FULL_DISK):
            return DISK_IS_FULL
    return str(error)
