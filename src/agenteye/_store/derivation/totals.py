"""Keep the counts, tokens and cost of sessions and turns equal to the sums over their steps.

Whoever changes steps subtracts them first and adds them afterwards. So no change reads a whole session.
"""

import sqlite3
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter

from agenteye._model.sessions.steps import StepState
from agenteye._store.derived import TOTALS


@dataclass(slots=True)
class Totals:
    """`derived.TOTALS`, of steps that are about to be stored. That is much quicker than reading them back."""

    model_calls: int = 0
    tool_calls: int = 0
    errors: int = 0
    fresh_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    calls_with_usage: int = 0
    priced_calls: int = 0
    cost: float = 0.0

    def __add__(self, other: "Totals") -> "Totals":
        total = Totals(*map(sum, zip(values_of(self), values_of(other), strict=True)))
        total.cost = rounded(total.cost)
        return total

    def add(self, step: StepState, cost_columns: tuple[float | None, int]) -> None:
        self.errors += step.counted
        if step.kind == "tool":
            self.tool_calls += 1
        elif step.kind == "model":
            self.model_calls += 1
        if step.usage:
            fresh, output, read, written, _ = step.usage
            self.calls_with_usage += 1
            self.fresh_tokens += fresh or 0
            self.output_tokens += output or 0
            self.cache_read_tokens += read or 0
            self.cache_write_tokens += written or 0
        cost, partly_priced = cost_columns
        if cost is not None:
            self.priced_calls += 1 - partly_priced
            self.cost = rounded(self.cost + cost) if self.cost else cost


values_of = attrgetter(*TOTALS)


def rounded(usd: float) -> float:
    """Costs and their sums are rounded alike, so that the order of adding leaves no trace."""
    return round(usd * 1e12) / 1e12


def assignments(change: str) -> str:
    """A SET clause for a row `owner`. `change` is like "+ sums.{}", where the braces stand for a column."""
    values = {name: f"owner.{name} {change.format(name)}" for name in TOTALS}
    values["cost"] = f"round(({values['cost']}) * 1e12) / 1e12"
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def add(db: sqlite3.Connection, condition: str, *parameters: object) -> None:
    """Add the stored steps `p` that meet a condition."""
    for statement in _updates("+", condition):
        db.execute(statement, parameters)


def subtract(db: sqlite3.Connection, condition: str, *parameters: object) -> None:
    for statement in _updates("-", condition):
        db.execute(statement, parameters)


@lru_cache
def _updates(sign: str, condition: str) -> list[str]:
    sums = ", ".join(f"{total} AS {name}" for name, total in TOTALS.items())
    return [
        f"""UPDATE {table} AS owner SET {assignments(sign + " sums.{}")}
        FROM (SELECT p.{link} AS link, {sums} FROM span_rows p WHERE {condition} GROUP BY +p.{link}) sums
        WHERE owner.{key} = sums.link"""
        for table, key, link in (("session_rows", "key", "session"), ("turn_rows", "id", "turn"))
    ]
