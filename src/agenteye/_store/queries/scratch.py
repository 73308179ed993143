"""Room on disk for the queries whose sorts and interim tables grow with the store."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import count
from weakref import WeakSet

from agenteye._base.errors import UserError
from agenteye._store.database import Store

_CACHE_KB = 16_000  # Of tables. No file is made for less.


@contextmanager
def spilling(store: Store) -> Iterator[None]:
    """Let a large sort go on in a nameless file. At the end, SQLite drops every temporary table."""
    store.db.execute("PRAGMA temp_store = FILE")
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN):
            raise
        raise UserError(f"This needs room for a temporary file under $TMPDIR: {error}.") from None
    finally:
        store.db.execute("PRAGMA temp_store = MEMORY")


class Scratch:
    """Tables that last until the end of `scratch_space`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._numbers = count()
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()

    def table(self, query: str, values: Mapping[str, object]) -> str:
        """Keep a query's rows, and return the name of their table."""
        name = f"scratch_{next(self._numbers)}"
        self._db.execute(f"CREATE TEMP TABLE {name} AS {query}", values)
        return name

    def fetch(self, query: str, values: Mapping[str, object] | Sequence[object] = ()) -> sqlite3.Cursor:
        """Its rows need not be read to their end."""
        self._cursors.add(cursor := self._db.cursor())
        return cursor.execute(query, values)

    def close(self) -> None:
        for cursor in self._cursors:
            cursor.close()


@contextmanager
def scratch_space(store: Store) -> Iterator[Scratch]:
    """One at a time, and not in a transaction."""
    with spilling(store), closing(Scratch(store.db)) as scratch:
        store.db.execute(f"PRAGMA temp.cache_size = -{_CACHE_KB}")
        yield scratch
