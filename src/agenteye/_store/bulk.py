"""Insert many rows quickly."""

import sqlite3
from itertools import chain
from typing import Any

_ROWS_AT_ONCE = 32

Row = tuple[Any, ...]


def insert(db: sqlite3.Connection, table: str, rows: list[Row], last: str = "?") -> None:
    """Many rows to a statement, which takes a third less time than one."""
    if not rows:
        return
    statement, marks = f"INSERT OR REPLACE INTO {table} VALUES ", f"({'?, ' * (len(rows[0]) - 1)}{last})"
    whole = len(rows) - len(rows) % _ROWS_AT_ONCE
    values = chain.from_iterable(rows[:whole])
    if whole:
        db.executemany(
            statement + ", ".join([marks] * _ROWS_AT_ONCE),
            zip(*[values] * (_ROWS_AT_ONCE * len(rows[0])), strict=True),
        )
    db.executemany(statement + marks, rows[whole:])
