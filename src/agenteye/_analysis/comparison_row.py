"""What a comparison gives its user."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

from agenteye._model.vocabulary import Direction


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
    verdict: Literal["higher", "lower", "unclear"] | None = "unclear"  # None if `no_verdict` says why.
    no_verdict: str | None = None
    better: Direction | None = None  # None unless someone said so.
    sessions_a: int = 0
    sessions_b: int = 0
    count_a: int = 0  # Turns, or scores.
    count_b: int = 0
    turns_a: int = 0  # All that the side has, with those that are left out.
    turns_b: int = 0
    running_a: int = 0  # Turns that are left out, since they still run.
    running_b: int = 0
    unpaired_a: int = 0  # Since they lack the field that pairs the sides.
    unpaired_b: int = 0
    unknown_a: int = 0  # Since they lack this score, or this figure is unknown.
    unknown_b: int = 0
    pairs: int | None = None
    missing_a: list[str] = field(default_factory=list)  # The cases that have this metric only in B.
    missing_b: list[str] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)  # Only of a clear change.
    risen_cases: list[Case] = field(default_factory=list)  # The hundred that rose most, in that order.
    fallen_cases: list[Case] = field(default_factory=list)
    worse_cases: list[Case] = field(default_factory=list)  # One of those two, if `better` is known.

    def direct(self, better: Direction | None) -> None:
        self.better = better
        self.worse_cases = {"higher": self.fallen_cases, "lower": self.risen_cases, None: []}[better]


@dataclass
class ChangeRow:
    """Something that one side of a comparison has and the other lacks. `a` or `b` is None where it lacks."""

    agent_id: str
    kind: Literal["prompt", "tool", "model", "parameter", "finding"]
    change: Literal["added", "removed", "changed"]
    name: str  # Of the tool or the parameter, or the kind of finding. Otherwise "".
    a: str | None  # A line of the system prompt, a tool's definition, a model, a value, or a summary.
    b: str | None
    seen: int  # In how many turns of the sample, or for a finding sessions. Of B, unless it was removed.
    sampled: int  # How many of that side were read.
