"""Limits on a comparison, such as `helpful<-5%`, for stopping a release."""

from collections.abc import Sequence

from agenteye._analysis.comparison_row import ComparisonRow
from agenteye._base.errors import UserError
from agenteye._base.wording import plural
from agenteye._model.conditions import Condition, Unit, parse_condition

_OTHER_NAMES = {"cost": "cost_usd", **dict.fromkeys(("latency", "latency_ms", "duration"), "duration_ms")}
_UNITS: dict[str, Unit] = {"cost_usd": "$", "duration_ms": "ms"}
_MOST_UNKNOWN = 0.1  # Of a side's turns. The rest could hide a change.


def parse_gate(text: str) -> Condition:
    gate = parse_condition(text, example="'helpful<-5%' or 'cost_usd>+10%'")
    if not gate.is_ordering:
        raise UserError(f"{text!r} sets no limit. Use < or >, as in 'helpful<-5%'.")
    return gate


def breach(gate: Condition, rows: Sequence[ComparisonRow], min_sessions: int) -> ComparisonRow | None:
    """The gate's row, if its change is clear and passes the limit. Raises if the data cannot tell."""
    by_metric = {row.metric: row for row in rows}
    row = by_metric.get(gate.name) or by_metric.get(_OTHER_NAMES.get(gate.name, ""))
    if row is None:
        raise UserError(f"There is no metric {gate.name!r} to judge. The metrics are {', '.join(by_metric)}.")
    limit = gate.amount("%", _UNITS.get(row.metric, ""))
    for side, sessions, known, unknown in (
        ("A", row.sessions_a, row.count_a, row.unknown_a),
        ("B", row.sessions_b, row.count_b, row.unknown_b),
    ):
        if unknown > _MOST_UNKNOWN * (known + unknown):
            raise UserError(
                f"Cannot judge {row.metric}: it is unknown for {plural(unknown, 'turn')} of {side}."
            )
        if sessions < min_sessions:
            raise UserError(
                f"Cannot judge {row.metric}: {side} has it for {plural(sessions, 'session')},"
                f" and --min-sessions is {min_sessions}."
            )
    if row.a is None or row.difference is None or row.low is None:
        raise UserError(f"Cannot judge {row.metric}: there are too few sessions or cases for an interval.")
    allowed = limit.number / 100 * abs(row.a) if limit.unit == "%" else limit.number
    return row if row.verdict != "unclear" and gate.compare(row.difference, allowed) else None
