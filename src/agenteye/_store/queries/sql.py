"""Run a user's own SQL, and let it do nothing but read."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from agenteye._base.coercion import unused_key
from agenteye._base.errors import UserError
from agenteye._model.rows import SqlRow
from agenteye._store.database import Store
from agenteye._store.queries.scratch import spilling

SqlParameters = Sequence[object] | Mapping[str, object]

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_DESCRIBING = {"table_info", "table_xinfo", "table_list"}
_NOT_READING = ("SQLITE_AUTH", "SQLITE_READONLY")


@contextmanager
def run_query(
    store: Store, query: str, parameters: SqlParameters = ()
) -> Iterator[tuple[list[str], Iterator[SqlRow]]]:
    """Give the names of the result's columns, and its rows."""
    # A large sort goes on in a temporary file, unless the process has a limit at which to refuse it.
    may_spill = not (store.db.in_transaction or store.value("PRAGMA hard_heap_limit"))
    with spilling(store) if may_spill else nullcontext(), _only_reading(store.db) as cursor:
        cursor.execute(query, parameters)
        names: list[str] = []
        for name, *_ in cursor.description or ():
            names.append(unused_key(name, names, 2))
        yield names, (SqlRow(zip(names, map(_plain, row), strict=True)) for row in cursor)


@contextmanager
def _only_reading(db: sqlite3.Connection) -> Iterator[sqlite3.Cursor]:
    cursor = db.cursor()
    db.execute("PRAGMA query_only = ON")
    db.set_authorizer(_authorise)
    db.set_progress_handler(lambda: None, 100_000)  # Back in Python now and then, so that Ctrl-C is heard.
    try:
        yield cursor
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        if code in _NOT_READING or "cannot modify" in str(error) or "not authorized" in str(error):
            raise UserError("The store is read-only here: only SELECT is allowed.") from None
        if code.startswith("SQLITE_CORRUPT"):
            raise
        hint = (
            " The views are events, spans, turns, sessions and scores."
            if "no such table" in str(error)
            else ""
        )
        raise UserError(f"SQL error: {str(error).rstrip('.')}.{hint}") from None
    finally:
        cursor.close()
        db.set_progress_handler(None, 0)
        db.set_authorizer(None)
        db.execute("PRAGMA query_only = OFF")


def _authorise(action: int, subject: str | None, *_: str | None) -> int:
    # SQLite asks to update its schema table when it first sets up json_each; query_only stops real updates.
    harmless = (
        action in _READING
        or (action == sqlite3.SQLITE_PRAGMA and subject in _DESCRIBING)
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if harmless else sqlite3.SQLITE_DENY


def _plain(value: object) -> object:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
