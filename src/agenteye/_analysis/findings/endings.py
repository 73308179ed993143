"""Calls that ended too soon: at a token limit, or with their process."""

from collections import defaultdict
from collections.abc import Iterator

from agenteye._analysis.findings.evidence import DeadStep, Evidence, ModelCall
from agenteye._analysis.findings.finding import Symptom
from agenteye._base.wording import count_text
from agenteye._model.model_names import canonical_model

_AT_A_LIMIT = frozenset({"max_tokens", "length", "max_output_tokens", "model_context_window_exceeded"})
_DELIBERATE_LIMIT = 5  # A call that allows so few tokens wants a label, or only warms the cache.


def is_at_a_limit(stop_reason: str) -> bool:
    return stop_reason.lower().rpartition(".")[2] in _AT_A_LIMIT  # Gemini has FinishReason.MAX_TOKENS.


def truncated_replies(evidence: Evidence) -> Iterator[Symptom]:
    groups: defaultdict[tuple[str, str], list[ModelCall]] = defaultdict(list)
    for call in evidence.model_calls:
        is_deliberate = call.max_tokens is not None and call.max_tokens <= _DELIBERATE_LIMIT
        if is_at_a_limit(call.stop_reason) and not is_deliberate:
            groups[call.agent_id, canonical_model(call.model) or "the model"].append(call)
    for (agent_id, model), calls in groups.items():
        replies = "a reply" if len(calls) == 1 else f"{len(calls):,} replies"
        length = calls[0].usage.output_tokens
        yield Symptom(
            kind="truncated",
            agent_id=agent_id,
            cause=f"{agent_id}: {model} stops at its token limit",
            summary=f"{agent_id}: {replies} of {model} stopped at the token limit"
            + (f", after {count_text(length)} tokens" if length else ""),
            fix="Raise max_tokens, or ask for less at a time.",
            step_ids=[call.step_id for call in calls],
            claims=[call.claim_whole() for call in calls],
        )


def deaths(evidence: Evidence) -> Iterator[Symptom]:
    """The innermost steps that a dead process left open. What that cost is unknown."""
    parents = {step.parent_id for step in evidence.dead_steps}
    groups: defaultdict[tuple[str, str, str], list[DeadStep]] = defaultdict(list)
    for step in evidence.dead_steps:
        if step.step_id not in parents:
            groups[step.agent_id, step.kind, step.name].append(step)
    for (agent_id, kind, name), steps in groups.items():
        cause = f"{agent_id}: the process died inside the {kind} {name}".strip()
        yield Symptom(
            kind="died",
            agent_id=agent_id,
            cause=cause,
            summary=cause,
            fix="Look in the host's log for a kill at that time: out of memory, a timeout or a deploy.",
            step_ids=[step.step_id for step in steps],
        )
