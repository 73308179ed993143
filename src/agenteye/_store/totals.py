"""Keep the counts, tokens and cost of sessions and turns equal to the sums over their steps.

Whoever changes steps subtracts them first and adds them afterwards. So no change reads a whole session.
"""

import sqlite3

from agenteye._store.derived import TOTALS

COST_DIGITS = 12  # Costs and their sums are rounded alike, so that the order of adding leaves no trace.

_SUMS = ", ".join(f"{total} AS {name}" for name, total in TOTALS.items())


def add(db: sqlite3.Connection, condition: str, *parameters: object) -> None:
    """Add the stored steps `p` that meet a condition."""
    _apply(db, "+", condition, parameters)


def subtract(db: sqlite3.Connection, condition: str, *parameters: object) -> None:
    _apply(db, "-", condition, parameters)


def _apply(db: sqlite3.Connection, sign: str, condition: str, parameters: tuple[object, ...]) -> None:
    values = {name: f"owner.{name} {sign} sums.{name}" for name in TOTALS}
    values["cost"] = f"round({values['cost']}, {COST_DIGITS})"
    changes = ", ".join(f"{name} = {value}" for name, value in values.items())
    for table, key, link in ("session_rows", "key", "session"), ("turn_rows", "id", "turn"):
        db.execute(
            f"""UPDATE {table} AS owner SET {changes}
            FROM (SELECT p.{link} AS link, {_SUMS} FROM span_rows p WHERE {condition} GROUP BY +p.{link}) sums
            WHERE owner.{key} = sums.link""",
            parameters,
        )
