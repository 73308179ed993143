"""Apply every rule to a session, and share out the waste so that no dollar is counted twice."""

from collections import defaultdict

from agenteye._analysis.findings.bloat import context_bloat
from agenteye._analysis.findings.cache import cache_breaks, unused_caches
from agenteye._analysis.findings.endings import deaths, truncated_replies
from agenteye._analysis.findings.evidence import Evidence
from agenteye._analysis.findings.finding import Claim, Finding, costliest_first, known_total
from agenteye._analysis.findings.loops import loops
from agenteye._base.clock import format_timestamp

# In the order of KINDS.
_RULES = (
    loops,
    truncated_replies,
    cache_breaks,
    unused_caches,
    context_bloat,
    deaths,
)


def diagnose(session_id: str, evidence: Evidence) -> list[Finding]:
    findings = []
    step_times = evidence.step_times | {step.step_id: step.at for step in evidence.dead_steps}
    counted: defaultdict[int, float] = defaultdict(float)  # By model call, what earlier kinds have claimed.
    for rule in _RULES:
        awarded: list[tuple[Claim, float | None]] = []
        for symptom in rule(evidence):
            amounts = [_uncounted(claim, counted[claim.step_id]) for claim in symptom.claims]
            awarded += zip(symptom.claims, amounts, strict=True)
            times = [step_times[step_id] for step_id in symptom.step_ids]
            finding = Finding(
                kind=symptom.kind,
                session_id=session_id,
                agent_id=symptom.agent_id,
                step_id=symptom.step_ids[0],
                summary=symptom.summary,
                fix=symptom.fix,
                wasted_usd=known_total(amounts),
                calls_without_price=amounts.count(None),
                cause=symptom.cause,
                step_ids=symptom.step_ids,
                first_at=format_timestamp(min(times)),
                last_at=format_timestamp(max(times)),
            )
            findings.append(finding)
        for claim, amount in awarded:
            counted[claim.step_id] += amount or 0
    return costliest_first(findings)


def _uncounted(claim: Claim, counted: float) -> float | None:
    """A claim shrinks by the share of its part of the bill that is counted already."""
    if claim.usd is None or not claim.out_of:
        return claim.usd
    return claim.usd * max(0.0, 1 - counted / claim.out_of)
