"""Conditions on findings, such as `loop>0` or `wasted_usd>5`, for a build or an alert to stop at."""

from collections.abc import Iterable

from agenteye._analysis.findings.finding import KINDS, Finding
from agenteye._base.errors import UserError
from agenteye._model.conditions import Condition, parse_condition

_COUNTS = ("findings", "sessions", *KINDS)
_DOLLARS = "wasted_usd"


def parse_gate(text: str) -> Condition:
    """A bare name, such as `loop`, means any at all."""
    is_bare = text.strip().replace("_", "-") in _COUNTS
    condition = parse_condition(f"{text}>0" if is_bare else text, example="'loop>0' or 'wasted_usd>5'")
    if condition.name != _DOLLARS and condition.name.replace("_", "-") not in _COUNTS:
        known = ", ".join((_DOLLARS, *_COUNTS))
        raise UserError(f"In {text!r}, {condition.name!r} is not a figure of findings. Those are {known}.")
    condition.amount("$" if condition.name == _DOLLARS else "%")
    return condition


def measure(condition: Condition, findings: Iterable[Finding], sessions: int) -> float:
    """The figure that a condition tests. `sessions` is how many were diagnosed, which a percentage is of."""
    if condition.name == _DOLLARS:
        return sum(finding.wasted_usd or 0 for finding in findings)
    name = condition.name.replace("_", "-")
    chosen = (finding.session_id for finding in findings if name in (finding.kind, "findings", "sessions"))
    if condition.amount("%").unit == "%":
        return 100 * len(set(chosen)) / sessions if sessions else 0
    return len(set(chosen)) if name == "sessions" else sum(1 for _ in chosen)


def holds(condition: Condition, figure: float) -> bool:
    return condition.compare(figure, condition.amount("$", "%").number)
