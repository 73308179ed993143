"""Measure what a rule tests."""

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import NamedTuple

from agenteye._alerts.rules import Rule
from agenteye._analysis.findings import gate
from agenteye._analysis.findings.finding import KINDS
from agenteye._base.errors import UserError
from agenteye._base.quantities import micros_of, parse_time
from agenteye._explorer import Explorer
from agenteye._model.conditions import Unit
from agenteye.read import FilterKeywords


class Reading(NamedTuple):
    value: float | None  # None if there is nothing to measure.
    names: tuple[str, ...] = ()  # Of the agents, tools or kinds of finding behind it.
    is_partial: bool = False  # It leaves out calls that have no price.


class Figure(NamedTuple):
    read: Callable[[Explorer, Rule], Reading]
    unit: Unit  # What a limit may be written in, besides a bare number.
    page: str  # Where the dashboard shows more.


def figure_of(reader: Explorer, rule: Rule) -> Figure:
    name = rule.condition.name
    if name in _FIGURES:
        return _FIGURES[name]
    if name.replace("_", "-") in ("findings", "wasted-usd", *KINDS):
        return Figure(_findings, "$" if name == "wasted_usd" else "%", "/findings")
    score, _, category = name.removeprefix("score:").partition(":")
    if score in reader.names.scores():
        return Figure(partial(_score, score, category), "%", "/sessions")
    raise UserError(
        f"{name!r} is neither a figure nor a score that has been recorded."
        f" The figures are {', '.join([*_FIGURES, 'findings', 'wasted_usd', *KINDS])}."
    )


def _in_window(rule: Rule) -> FilterKeywords:
    return {**rule.filters, "since": rule.window}


def _of_calls(column: str, reader: Explorer, rule: Rule) -> Reading:
    """A column of `stats`. Without calls, a sum is 0 and a rate or percentile is nothing."""
    rows = reader.figures.breakdown([], **_in_window(rule)).rows()
    if not rows:
        return Reading(None if column.endswith(("_ms", "_rate")) else 0)
    (row,) = rows
    value = row.input_tokens + row.output_tokens if column == "tokens" else getattr(row, column)
    return Reading(value, is_partial=column == "cost_usd" and row.calls_without_price > 0)


def _of_turns(metric: str, reader: Explorer, rule: Rule) -> Reading:
    return Reading(reader.figures.turn_means(**_in_window(rule)).get(metric))


def sessions(reader: Explorer, rule: Rule) -> Reading:
    """A session that has only waited all through the window was not active, unless a status is asked for."""
    filters, start = _in_window(rule), parse_time(rule.window)
    count = reader.figures.count_sessions(**filters)
    if "status" not in filters:
        filters["status"] = "waiting"
        count -= sum(micros_of(session.last_event_at) < start for session in reader.iter_sessions(**filters))
    return Reading(count)


def _score(name: str, category: str, reader: Explorer, rule: Rule) -> Reading:
    scores = reader.iter_scores(name, **_in_window(rule))
    if category:
        values: list[float] = [score.category == category for score in scores if score.category is not None]
    else:
        values = [score.value for score in scores if score.value is not None]
    return Reading(fmean(values) if values else None)


def _wait_age(reader: Explorer, rule: Rule) -> Reading:
    """The age of the oldest open wait, whatever the window. Expired waits do not count."""
    for wait in reader.iter_waiting(limit=1, **rule.filters):
        if wait.status == "waiting":
            return Reading(wait.age_ms, (wait.agent_id,))
    return Reading(0)


def _errors(reader: Explorer, rule: Rule) -> Reading:
    groups = reader.errors(**_in_window(rule))
    return Reading(sum(group.count for group in groups), tuple(group.name for group in groups))


def _new_errors(reader: Explorer, rule: Rule) -> Reading:
    start = parse_time(rule.window)
    recent = reader.errors(**rule.filters) if reader.errors(**_in_window(rule)) else []
    new = [group for group in recent if micros_of(group.first_at) >= start]
    return Reading(len(new), tuple(group.name for group in new))


def _findings(reader: Explorer, rule: Rule) -> Reading:
    """A session that goes on keeps its old findings, so only those that showed in the window count."""
    start = parse_time(rule.window)
    findings, diagnosed = reader.findings.diagnosis(**_in_window(rule))
    recent = [finding for finding in findings if micros_of(finding.last_at) >= start]
    value = gate.measure(rule.condition, recent, diagnosed)
    is_share = rule.condition.amount("$", "%").unit == "%"
    return Reading(value / 100 if is_share else value, tuple(finding.kind for finding in recent))


_CALL_COUNTS = ("calls", "model_calls", "tool_calls", "failures", "tokens", "input_tokens", "output_tokens")
_FIGURES = {
    **dict.fromkeys(("cost_usd", "cost"), Figure(partial(_of_calls, "cost_usd"), "$", "/stats")),
    **{name: Figure(partial(_of_calls, name), "", "/stats") for name in _CALL_COUNTS},
    **{name: Figure(partial(_of_calls, name), "ms", "/stats") for name in ("p50_ms", "p95_ms", "p99_ms")},
    "call_failure_rate": Figure(partial(_of_calls, "failure_rate"), "%", "/errors"),
    "failure_rate": Figure(partial(_of_turns, "failure_rate"), "%", "/errors"),
    **dict.fromkeys(("duration_ms", "latency"), Figure(partial(_of_turns, "duration_ms"), "ms", "/sessions")),
    "sessions": Figure(sessions, "", "/sessions"),
    "wait_age": Figure(_wait_age, "ms", "/waiting"),
    "errors": Figure(_errors, "", "/errors"),
    "new_errors": Figure(_new_errors, "", "/errors"),
}
