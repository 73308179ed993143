"""Tell from a session's figures alone which of its events the rules need. Most short sessions need none.

Each test here must pass wherever its rule could find something. It may pass where the rule finds nothing.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from agenteye._analysis.findings import bloat, cache, loops
from agenteye._analysis.findings.cache_rules import cache_rules
from agenteye._analysis.findings.endings import is_at_a_limit

MODEL_EVENTS = ("model_request", "model_response")
CALL_EVENTS = (*MODEL_EVENTS, "tool_use", "tool_result")


class CallFigures(NamedTuple):
    """Of a model or tool call."""

    kind: str
    name: str
    agent_id: str
    run_id: int
    stop_reason: str | None
    input_tokens: int
    read_tokens: int | None
    written_tokens: int | None


def needed_events(calls: Sequence[CallFigures]) -> tuple[str, ...]:
    """`calls` are in the order in which they began."""
    model_calls = [call for call in calls if call.kind == "model"]
    if _may_loop(calls) or _may_bloat(model_calls):
        return CALL_EVENTS
    is_truncated = any(call.stop_reason and is_at_a_limit(call.stop_reason) for call in model_calls)
    return MODEL_EVENTS if is_truncated or _may_miss_the_cache(model_calls) else ()


def _may_loop(calls: Sequence[CallFigures]) -> bool:
    """A model call that another follows at once may have asked for a tool that has no step of its own."""
    if len(calls) < loops.REPEATS:
        return False
    tools: Counter[str] = Counter()
    last_kinds: dict[int, str] = {}
    unrecorded = 0
    for call in calls:
        if call.kind == "tool":
            tools[call.name] += 1
        elif last_kinds.get(call.run_id) == "model":
            unrecorded += 1
        last_kinds[call.run_id] = call.kind
    return unrecorded + max(tools.values(), default=0) >= loops.REPEATS


def _may_bloat(calls: list[CallFigures]) -> bool:
    return len(calls) > bloat.LEAST_RESENDS and any(call.input_tokens >= bloat.LEAST_TOKENS for call in calls)


def _may_miss_the_cache(calls: list[CallFigures]) -> bool:
    """Whether a call read much less than its agent may have had in the cache, or long ones used none."""
    longest: dict[str, int] = {}  # By agent.
    uncached = 0
    for call in calls:
        rules, read = cache_rules(call.name), call.read_tokens or 0
        cached = read + (call.written_tokens or 0)
        is_reported = call.read_tokens is not None or cached
        expected = min(longest.get(call.agent_id, 0), call.input_tokens)
        may_expect = call.written_tokens or (
            expected >= rules.least_tokens and (cached or rules.is_automatic)
        )
        if is_reported and may_expect and expected - read >= cache.LEAST_LOST_TOKENS:
            return True
        uncached += bool(is_reported and not cached and expected >= cache.LONG_PREFIX)
        longest[call.agent_id] = max(longest.get(call.agent_id, 0), call.input_tokens)
    return uncached >= cache.LEAST_RESENDS
