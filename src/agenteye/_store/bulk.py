"""Insert many rows, or run many statements, inside a transaction."""

import sqlite3
from itertools import chain
from typing import Any

import orjson

AMONG = "IN (SELECT value FROM json_each(?))"  # For any number of values, bound as one `json_text`.
_ROWS_AT_ONCE = 32

Row = tuple[Any, ...]


def insert(db: sqlite3.Connection, table: str, rows: list[Row]) -> None:
    """Many rows to a statement, which takes a third less time than one."""
    if not rows:
        return
    statement, marks = f"INSERT OR REPLACE INTO {table} VALUES ", f"({', '.join('?' * len(rows[0]))})"
    whole = len(rows) - len(rows) % _ROWS_AT_ONCE
    values = chain.from_iterable(rows[:whole])
    if whole:
        db.executemany(
            statement + ", ".join([marks] * _ROWS_AT_ONCE),
            zip(*[values] * (_ROWS_AT_ONCE * len(rows[0])), strict=True),
        )
    db.executemany(statement + marks, rows[whole:])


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
