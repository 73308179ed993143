"""What a rule reports, and what users get."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

# Where two kinds would count the same waste, it goes to the one that is listed first.
KINDS = ("loop", "truncated", "cache-break", "cache-unused", "context-bloat", "died")


class Claim(NamedTuple):
    """Dollars of one model call that were wasted: `usd` of a part of its bill that came to `out_of`."""

    step_id: int
    usd: float | None  # None if the call has no price.
    out_of: float | None


@dataclass(slots=True)
class Symptom:
    """One cause, as a rule sees it. Its claims may overlap with those of other kinds."""

    kind: str
    agent_id: str
    cause: str
    summary: str
    fix: str
    step_ids: list[int]
    claims: list[Claim] = field(default_factory=list)


@dataclass
class Finding:
    """One thing that went wrong in a session, with its cause."""

    kind: str
    session_id: str
    agent_id: str
    step_id: int  # The step to look at first.
    summary: str
    fix: str
    wasted_usd: float | None  # None is unknown.
    calls_without_price: int  # Wasteful calls that `wasted_usd` leaves out.
    cause: str  # The same in every session that has this problem. It holds names, but no content.
    step_ids: list[int]  # Every step that shows it.
    first_at: str  # The times of the first and last of those.
    last_at: str


@dataclass
class CauseGroup:
    """The findings of many sessions that have one cause."""

    kind: str
    cause: str
    sessions: int
    wasted_usd: float | None
    calls_without_price: int
    example: Finding  # The costliest.


class Batch(NamedTuple):
    """The findings of the next sessions to be diagnosed."""

    findings: list[Finding]
    done: int  # Sessions so far,
    total: int  # and in all.


class Diagnosis(NamedTuple):
    findings: Iterable[Finding]  # Costliest first. They can be gone through more than once.
    sessions: int  # How many were diagnosed.


def costliest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=sort_cost, reverse=True)


def joined(parts: Iterable[list[Finding]]) -> list[Finding]:
    """One finding for each cause, from those of a session's parts in order. It keeps the first's summary."""
    whole: dict[tuple[str, str, str], Finding] = {}
    for part in parts:
        for finding in part:
            first = whole.setdefault((finding.kind, finding.agent_id, finding.cause), finding)
            if first is not finding:
                first.wasted_usd = known_total([first.wasted_usd, finding.wasted_usd])
                first.calls_without_price += finding.calls_without_price
                first.step_ids += finding.step_ids
                first.last_at = finding.last_at
    return costliest_first(whole.values())


def by_cause(findings: Iterable[Finding]) -> list[CauseGroup]:
    """Costliest first, and those of unknown cost last. A cause names its agent, so a session has it once."""
    causes: dict[tuple[str, str], CauseGroup] = {}
    for finding in findings:
        group = causes.setdefault(
            (finding.kind, finding.cause), CauseGroup(finding.kind, finding.cause, 0, None, 0, finding)
        )
        group.sessions += 1
        group.wasted_usd = known_total([group.wasted_usd, finding.wasted_usd])
        group.calls_without_price += finding.calls_without_price
        group.example = max(group.example, finding, key=sort_cost)
    return sorted(causes.values(), key=lambda cause: (sort_cost(cause), cause.sessions), reverse=True)


def known_total(amounts: Iterable[float | None]) -> float | None:
    """The sum of the amounts that are known, or None if none is."""
    known = [amount for amount in amounts if amount is not None]
    return round(sum(known), 12) if known else None


def sort_cost(row: Finding | CauseGroup) -> float:
    return -1 if row.wasted_usd is None else row.wasted_usd
