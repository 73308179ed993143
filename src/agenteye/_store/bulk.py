"""Insert many rows, or run many statements, inside a transaction."""

import sqlite3
from collections.abc import Iterable
from functools import cache
from itertools import chain, islice
from typing import Any

import orjson

# For any number of values, bound as one `json_text`. SQLite ends a text in JSON at its first NUL, so ids that
# users chose go through `among_ids`.
AMONG = "IN (SELECT value FROM json_each(?))"
_ROWS_AT_ONCE = 32

Row = tuple[Any, ...]


def insert(db: sqlite3.Connection, table: str, rows: list[Row], *, on_conflict: str = "") -> None:
    """Many rows to a statement, which takes a third less time than one.

    A row replaces any that has its key, unless there is an action such as "DO NOTHING".
    """
    whole = len(rows) - len(rows) % _ROWS_AT_ONCE
    if whole:
        values = chain.from_iterable(rows[:whole])
        groups = zip(*[values] * (_ROWS_AT_ONCE * len(rows[0])), strict=True)
        db.executemany(_statement(table, len(rows[0]), _ROWS_AT_ONCE, on_conflict), groups)
    if whole < len(rows):
        db.executemany(_statement(table, len(rows[0]), 1, on_conflict), rows[whole:])


@cache
def _statement(table: str, columns: int, rows: int, on_conflict: str) -> str:
    values = ", ".join([f"({', '.join('?' * columns)})"] * rows)
    if on_conflict:
        return f"INSERT OR FAIL INTO {table} VALUES {values} ON CONFLICT {on_conflict}"
    return f"INSERT OR REPLACE INTO {table} VALUES {values}"


def among_ids(db: sqlite3.Connection, statement: str, ids: Iterable[str]) -> list[Row]:
    """Run a statement that has `IN ({})` for some ids at a time, and return all the rows."""
    rows, remaining = [], iter(ids)
    while some := list(islice(remaining, _ROWS_AT_ONCE)):
        rows += db.execute(statement.format(", ".join("?" * len(some))), some).fetchall()
    return rows


def json_text(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def run_script(db: sqlite3.Connection, script: str) -> None:
    """Unlike `executescript`, this does not commit first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
