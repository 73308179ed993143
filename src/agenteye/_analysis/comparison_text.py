"""A comparison in words, the same in the terminal and on its page."""

from agenteye._analysis.comparison_row import Cause, ComparisonRow
from agenteye._base import wording

_UNITS = {"failure_rate": "%", "duration_ms": "ms", "cost_usd": "$"}


def amount_text(metric: str, amount: float | None, *, signed: bool = False) -> str:
    """A metric's value, or a difference between two, in its own unit."""
    if amount is None:
        return ""
    text = wording.amount_text(abs(amount), _UNITS.get(metric, ""))
    return ("-" if amount < 0 else "+" if signed and amount > 0 else "") + text


def change_text(row: ComparisonRow) -> str:
    """The difference, and its size relative to A."""
    text = amount_text(row.metric, row.difference, signed=True)
    return f"{text} ({row.difference / abs(row.a):+.0%})" if row.a and row.difference else text


def interval_text(row: ComparisonRow) -> str:
    if row.low is None:
        return "too few"
    return " to ".join(amount_text(row.metric, end, signed=True) for end in (row.low, row.high))


def move_text(metric: str, a: float, b: float) -> str:
    return f"{amount_text(metric, a)} → {amount_text(metric, b)}"


def cause_text(cause: Cause) -> str:
    return (
        f"error {cause['name']} ({cause['error']})" if cause["error"] else f"{cause['kind']} {cause['name']}"
    )
