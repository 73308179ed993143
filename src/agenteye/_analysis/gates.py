"""Limits on a comparison, such as `helpful<-5%`, for stopping a release."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from agenteye._analysis.comparison import FIGURES
from agenteye._analysis.comparison_row import ComparisonRow
from agenteye._analysis.comparison_text import change_text
from agenteye._analysis.coverage import MOST_LEFT_OUT
from agenteye._base.errors import UserError
from agenteye._base.wording import plural
from agenteye._model.conditions import Condition, Unit, parse_condition

_OTHER_NAMES = {"cost": "cost_usd", **dict.fromkeys(("latency", "latency_ms", "duration"), "duration_ms")}
_UNITS: dict[str, Unit] = {"cost_usd": "$", "duration_ms": "ms"}


def parse_gate(text: str) -> Condition:
    gate = parse_condition(text, example="'helpful<-5%' or 'cost_usd>+10%'")
    if not gate.is_ordering:
        raise UserError(f"{text!r} sets no limit. Use < or >, as in 'helpful<-5%'.")
    return gate


class Ruling(NamedTuple):
    outcome: Literal["passed", "failed", "unknown"]
    text: str


def direct(gates: Sequence[Condition], rows: Sequence[ComparisonRow]) -> None:
    """A gate on a fall says that higher is better. Gates on both ways say that neither is."""
    for row in rows:
        on_a_fall = {"<" in gate.operator for gate in gates if _row_of(gate, rows) is row}
        if on_a_fall:
            row.direct(None if len(on_a_fall) > 1 else "higher" if True in on_a_fall else "lower")


def rule_on(gate: Condition, rows: Sequence[ComparisonRow], min_sessions: int) -> Ruling:
    """A gate fails if its change is clear and passes the limit. It passes only on what it saw."""
    row = _row_of(gate, rows)
    if row is None:
        metrics = ", ".join(row.metric for row in rows)
        return Ruling("unknown", f"There is no metric {gate.name!r} to judge. The metrics are {metrics}.")
    limit = gate.amount("%", _UNITS.get(row.metric, ""))
    doubt = _doubt(row, min_sessions)
    if doubt or row.a is None or row.difference is None or row.low is None or row.high is None:
        doubt = doubt or "there are too few sessions or cases for an interval"
        return Ruling("unknown", f"Cannot judge {row.metric}: {doubt}.")
    allowed = limit.number / 100 * abs(row.a) if limit.unit == "%" else limit.number
    if row.verdict != "unclear" and gate.compare(row.difference, allowed):
        return Ruling("failed", f"Failed {gate}: the change is {change_text(row)}.")
    worst = row.low if "<" in gate.operator else row.high
    if gate.compare(worst, allowed):
        return Ruling(
            "passed", f"Passed {gate}, but the change could be as bad as {change_text(row, worst)}."
        )
    return Ruling("passed", f"Passed {gate}.")


def _row_of(gate: Condition, rows: Sequence[ComparisonRow]) -> ComparisonRow | None:
    by_metric = {row.metric: row for row in rows}
    return by_metric.get(gate.name) or by_metric.get(_OTHER_NAMES.get(gate.name, ""))


def _doubt(row: ComparisonRow, min_sessions: int) -> str | None:
    sides = (
        ("A", row.sessions_a, row.count_a, row.unknown_a),
        ("B", row.sessions_b, row.count_b, row.unknown_b),
    )
    for side, _, known, unknown in sides:
        # Unlike feedback, costs do not go missing by chance, so the same gap on both sides can hide a change.
        if row.metric in FIGURES and unknown > MOST_LEFT_OUT * (known + unknown):
            return f"it is unknown for {plural(unknown, 'turn')} of {side}"
    if row.no_verdict:
        return row.no_verdict
    for side, sessions, _, _ in sides:
        if sessions < min_sessions:
            return f"{side} has it for {plural(sessions, 'session')}, and --min-sessions is {min_sessions}"
    return None
