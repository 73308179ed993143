"""What filled the context: the input tokens and cost that each tool, the prompt and each speaker caused."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from agenteye._analysis.findings.context_rows import CallContext, Context, ContextShare
from agenteye._analysis.findings.evidence import (
    NOT_RECORDED,
    SYSTEM_PROMPT,
    TOOL_DEFINITIONS,
    Evidence,
    ModelCall,
)
from agenteye._analysis.findings.finding import known_total


def context_of(evidence: Evidence) -> Context:
    calls = [call for call in evidence.model_calls if call.usage.input_tokens]
    slices = [_slices(call) for call in calls]
    return Context(
        shares=_shares([piece for of_call in slices for piece in of_call]),
        calls=[_call_context(call, _shares(of_call)) for call, of_call in zip(calls, slices, strict=True)],
    )


def shares_of(parts: Iterable[Evidence]) -> list[ContextShare]:
    """Only the shares in all, for which one part of a session at a time is enough."""
    calls = (call for evidence in parts for call in evidence.model_calls if call.usage.input_tokens)
    return _shares(chain.from_iterable(map(_slices, calls)))


_HEAD = (NOT_RECORDED, TOOL_DEFINITIONS, SYSTEM_PROMPT)
_Slice = tuple[str, float, float | None]  # A source, its tokens and their cost.


def _slices(call: ModelCall) -> list[_Slice]:
    """A request in the order in which it is cached, since its start may be far cheaper than its end."""
    sizes = call.sizes if any(call.sizes.values()) else {NOT_RECORDED: 1}
    head = [{source: sizes.get(source, 0)} for source in _HEAD]
    messages = [source for source in sizes if source not in _HEAD]
    added = {source: call.added_sizes.get(source, 0) for source in messages}
    repeated = {source: sizes[source] - added[source] for source in messages}

    tokens_a_character = call.usage.input_tokens / sum(sizes.values())
    slices: list[_Slice] = []
    start = 0.0
    for layer in (*head, repeated, added):
        layer_size = sum(layer.values())
        end = start + layer_size * tokens_a_character
        to_end, to_start = call.cost_of_first(end), call.cost_of_first(start)
        for source, size in layer.items():
            if size:
                cost = None if to_end is None or to_start is None else (to_end - to_start) * size / layer_size
                slices.append((source, size * tokens_a_character, cost))
        start = end
    return slices


def _shares(slices: Iterable[_Slice]) -> list[ContextShare]:
    tokens: defaultdict[str, float] = defaultdict(float)
    costs: defaultdict[str, float] = defaultdict(float)  # Of the sources that have a price.
    for source, count, cost in slices:
        tokens[source] += count
        if cost is not None:
            costs[source] += cost
    all_tokens, all_cost = sum(tokens.values()), known_total(costs.values())
    shares = []
    for source in sorted(tokens, key=tokens.__getitem__, reverse=True):
        cost = known_total([costs.get(source)])
        share = ContextShare(
            source=source,
            input_tokens=round(tokens[source]),
            token_share=tokens[source] / all_tokens,
            cost_usd=cost,
            cost_share=cost / all_cost if cost is not None and all_cost else None,
        )
        shares.append(share)
    return shares


def _call_context(call: ModelCall, shares: list[ContextShare]) -> CallContext:
    link = call.link if call.link and call.link.evidence != "counts" else None
    difference = link.difference if link else None
    return CallContext(
        step_id=call.step_id,
        agent_id=call.agent_id,
        model=call.model,
        input_tokens=call.usage.input_tokens,
        cache_read_tokens=call.usage.cache_read_tokens,
        previous_id=link.previous.step_id if link else None,
        difference=difference.description if difference else None,
        before=difference.before if difference else None,
        after=difference.after if difference else None,
        shares=shares,
    )
