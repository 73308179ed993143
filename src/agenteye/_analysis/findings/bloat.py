"""One result or message that makes every later call costly."""

from collections.abc import Iterator
from typing import NamedTuple

from agenteye._analysis.findings.evidence import Evidence, LargeItem, ModelCall
from agenteye._analysis.findings.finding import Claim, Symptom, known_total
from agenteye._base.wording import count_text, plural

LEAST_TOKENS = 15_000
LEAST_RESENDS = 3
_LEAST_SHARE = 0.25  # Of the session's cost.
_LEAST_CHARACTERS_A_TOKEN = 2


class _Load(NamedTuple):
    """Tokens that entered a conversation at one step, and the later calls that carried them."""

    step_id: int
    agent_id: str
    source: str
    tokens: int
    resends: list[ModelCall]


def context_bloat(evidence: Evidence) -> Iterator[Symptom]:
    loads = [*filter(None, map(_recorded_load, evidence.large_items)), *_inferred_loads(evidence.model_calls)]
    by_source: dict[tuple[str, str], list[_Load]] = {}
    cost = known_total(call.cost for call in evidence.model_calls) if loads else None
    tokens = sum(call.usage.input_tokens for call in evidence.model_calls)
    for load in loads:
        is_heavy = load.tokens >= LEAST_TOKENS and len(load.resends) >= LEAST_RESENDS
        if is_heavy and _share(load, cost, tokens) >= _LEAST_SHARE:
            by_source.setdefault((load.agent_id, load.source), []).append(load)
    for (agent_id, source), same_source in by_source.items():
        same_source.sort(key=lambda load: load.tokens * len(load.resends), reverse=True)
        worst = same_source[0]
        tool = source.removeprefix("tool ") if source.startswith("tool ") else ""
        brought = (
            f"{tool} returned"
            if tool
            else f"a message from the {source} has"
            if source
            else "the input grew by"
        )
        yield Symptom(
            kind="context-bloat",
            agent_id=agent_id,
            cause=f"{agent_id}: a large {f'result of {tool}' if tool else 'message'} stays in the history",
            summary=f"{brought} {count_text(worst.tokens)} tokens,"
            f" sent again in {plural(len(worst.resends), 'later call')}",
            fix=f"Have {tool} return less, such as a page or an extract, or drop its result once it is used."
            if tool
            else "Send only the part that is needed, or replace it with a summary once it is used.",
            step_ids=[load.step_id for load in same_source],
            claims=[_carried(call, load.tokens) for load in same_source for call in load.resends],
        )


def _recorded_load(item: LargeItem) -> _Load | None:
    calls = [call for call in item.calls if call.usage.input_tokens]
    if not calls:
        return None
    first, *resends = calls
    if item.opens_conversation and any(call.usage.cache_read_tokens for call in resends):
        return None  # A document that the conversation is about, and that is cached as it should be.
    tokens = first.usage.input_tokens * item.size / sum(first.sizes.values())
    # The counts may include text that was not recorded.
    tokens = min(tokens, item.size / _LEAST_CHARACTERS_A_TOKEN)
    return _Load(item.step_id, item.agent_id, item.source, round(tokens), resends)


def _inferred_loads(calls: list[ModelCall]) -> Iterator[_Load]:
    """Without content: a leap in the input that stays, put down to the tool that ran just before."""
    following = {call.link.previous: call for call in calls if call.link and call.link.evidence == "counts"}
    for previous, call in following.items():
        leap = call.usage.input_tokens - previous.usage.input_tokens - (previous.usage.output_tokens or 0)
        if leap < LEAST_TOKENS:
            continue
        resends, last = [], call
        while last in following:
            last = following[last]
            resends.append(last)
        if len({run.name for run in call.tools_before}) == 1:
            run = call.tools_before[0]
            yield _Load(run.step_id, call.agent_id, f"tool {run.name}", leap, resends)
        else:
            yield _Load(call.step_id, call.agent_id, "", leap, resends)


def _share(load: _Load, cost: float | None, tokens: int) -> float:
    """How much of the session's cost went on sending it again. Without prices, of its input tokens."""
    wasted = known_total(_carried(call, load.tokens).usd for call in load.resends)
    if wasted and cost:
        return wasted / cost
    return load.tokens * len(load.resends) / tokens


def _carried(call: ModelCall, tokens: int) -> Claim:
    """What a call paid for `tokens` of the input that it repeats."""
    repeated = min(max(call.repeated_tokens, tokens), call.usage.input_tokens)
    paid = call.cost_of_first(repeated)
    return Claim(call.step_id, None if paid is None else paid * min(tokens / repeated, 1), paid)
