"""What a comparison gives its user."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict


class Cause(TypedDict):
    """What a model, tool, hook or error group adds to a metric on each side."""

    kind: str
    name: str  # For an error, the id of its group.
    error: str | None  # For an error, an example of its text.
    a: float
    b: float


class Case(TypedDict):
    """A metric's mean on each side, for one value of the field that pairs them."""

    case: str
    a: float
    b: float


@dataclass
class ComparisonRow:
    """One metric on both sides. `low` and `high` bound `difference`, which is `b - a`, at 95%."""

    metric: str
    a: float | None
    b: float | None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: Literal["higher", "lower", "unclear"] = "unclear"
    sessions_a: int = 0
    sessions_b: int = 0
    count_a: int = 0  # Turns, or scores.
    count_b: int = 0
    unknown_a: int = 0  # Turns that are left out, since their cost or tokens are unknown.
    unknown_b: int = 0
    pairs: int | None = None
    causes: list[Cause] = field(default_factory=list)  # Only of a clear change.
    worse_cases: list[Case] = field(default_factory=list)  # The worst hundred, the worst first.
