"""Run a user's own SQL, and let it do nothing but read."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext

from agenteye._base.coercion import unused_key
from agenteye._base.errors import UserError
from agenteye._model.rows import SqlRow
from agenteye._store.database import Store
from agenteye._store.queries.scratch import spilling

SqlParameters = Sequence[object] | Mapping[str, object]

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_VIEWS = "The views are events, spans, turns, sessions and scores."
_DESCRIBING = {"table_info", "table_xinfo", "table_list"}
_is_built_in = re.compile("(?i)sqlite_|pragma_|dbstat$|bytecode$|tables_used$").match
_NOT_READING = ("SQLITE_AUTH", "SQLITE_READONLY")


def run_query(store: Store, query: str, parameters: SqlParameters = ()) -> Iterator[SqlRow]:
    """It has a connection of its own, since its cursor stays open between two rows."""
    with Store(store.base_dir, create=False) as own:
        # A large sort goes on in a temporary file, unless the process has a limit at which to refuse it.
        room = nullcontext() if (heap_limit := own.value("PRAGMA hard_heap_limit")) else spilling(own)
        if heap_limit:  # A value grows several times on its way into JSON.
            own.db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(heap_limit // 10, 2**30))
        with room, _only_reading(own.db, _authorise) as cursor:
            cursor.execute(query, parameters)
            names: list[str] = []
            for name, *_ in cursor.description or ():
                names.append(unused_key(name, names, 2))
            yield from (SqlRow(zip(names, map(_plain, row), strict=True)) for row in cursor)


def keep_to_views(store: Store, query: str, parameters: SqlParameters) -> None:
    """Refuse a query that names anything else, by compiling it where there is nothing else.

    An authoriser could not tell a table that a view reads from one that a WITH clause of the same name does.
    """
    views = [row["name"] for row in store.rows("SELECT name FROM sqlite_master WHERE type = 'view'")]

    def authorise(action: int, subject: str | None, detail: str | None, *_: str | None) -> int:
        describes_more = action == sqlite3.SQLITE_PRAGMA and str(detail).lower() not in views
        is_built_in = action == sqlite3.SQLITE_READ and _is_built_in(str(subject))
        return sqlite3.SQLITE_DENY if describes_more or is_built_in else _authorise(action, subject)

    with closing(sqlite3.connect(":memory:")) as bare:
        for view in views:
            columns = (row["name"] for row in store.rows(f"PRAGMA table_info({view})"))
            bare.execute(f"CREATE TABLE {view} ({', '.join(f'[{name}]' for name in columns)})")
        bare.execute("SELECT * FROM json_each(0), json_tree(0)")  # Their first use reads the schema.
        with _only_reading(bare, authorise) as cursor:
            cursor.execute(query if re.match(r"(?i)\s*explain\b", query) else f"EXPLAIN {query}", parameters)


@contextmanager
def _only_reading(db: sqlite3.Connection, authorise: Callable[..., int]) -> Iterator[sqlite3.Cursor]:
    cursor = db.cursor()
    db.execute("PRAGMA query_only = ON")
    db.set_authorizer(authorise)
    db.set_progress_handler(lambda: None, 100_000)  # Back in Python now and then, so that Ctrl-C is heard.
    try:
        yield cursor
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        if code == "SQLITE_TOOBIG":
            raise UserError("SQL error: a value is too big for the memory that a query gets.") from None
        if "is prohibited" in str(error):
            raise UserError(f"A read key's SQL sees only the views. {_VIEWS}") from None
        if code in _NOT_READING or "cannot modify" in str(error) or "not authorized" in str(error):
            raise UserError("The store is read-only here: only SELECT is allowed.") from None
        if code.startswith("SQLITE_CORRUPT"):
            raise
        hint = f" {_VIEWS}" if "no such table" in str(error) else ""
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
