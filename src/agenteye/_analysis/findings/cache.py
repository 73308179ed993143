"""The prompt cache: calls that should have hit it, and prompts that never use it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from agenteye._analysis.findings.cache_rules import UNKNOWN_RULES, Lifetime, cache_rules
from agenteye._analysis.findings.evidence import CallLink, Evidence, ModelCall
from agenteye._analysis.findings.finding import Claim, Symptom
from agenteye._base.quantities import HOUR
from agenteye._base.wording import count_text, duration_text, plural
from agenteye._model.model_names import canonical_model

LEAST_LOST_TOKENS = 1000
_LEAST_LOST_SHARE = 0.1  # Of what was cached. Automatic caches round a prefix down.
_LONGEST_LIFETIME = 24 * HOUR  # After a longer pause, no provider's cache could have been hit.
LONG_PREFIX = 2048
LEAST_RESENDS = 3
_EXPIRED = "the cache had expired"

_FIXES = {
    "model": "Each model has a cache of its own. Keep one model for a conversation, or hand over a summary.",
    "tool": "Send the same tools on every call, and limit the choice with tool_choice instead.",
    "tool order": "Sort the tools, so that they are always in one order.",
    "system": "Move what changes out of the system prompt, into the newest message.",
    "message": "Only append to the history: send earlier messages exactly as they were.",
    "dropped": "Shorten the history seldom and by much, so that its start stays the same between cuts.",
    "same": "Check that what is not recorded stays the same too: tool_choice, thinking and the API key.",
    "setup": "Connect servers and change settings before a session begins, or just after a compaction.",
    "rewind": "Rewinding or editing a long conversation pays again for all that follows the change.",
    "pause": "Before a long pause, compact the conversation. After one, start anew if you need little of it.",
    "unlogged": "The log does not say why. A change of tools, settings or system prompt does this.",
    "counts": "Something early in the request changes. Record content to see what.",
}


class _Miss(NamedTuple):
    """Why a call did not hit the cache."""

    cause: str
    fix: str
    least_calls: int = 1  # A finding needs at least this many such misses in a session.
    least_share: float = 0  # They must also be at least this share of the agent's calls.


# By the reason that Anthropic gives, and Claude Code logs. Its other reasons say only that it cannot tell.
_TOLD_MISSES = {
    "model_changed": _Miss("the model changed (model_changed)", _FIXES["model"]),
    "tools_changed": _Miss("the tools changed (tools_changed)", _FIXES["setup"]),
    "system_changed": _Miss("the system prompt changed (system_changed)", _FIXES["setup"]),
    "messages_changed": _Miss("earlier messages changed (messages_changed)", _FIXES["rewind"]),
}


def cache_breaks(evidence: Evidence) -> Iterator[Symptom]:
    """Calls that paid in full for what the call before had cached, grouped by why."""
    groups: defaultdict[tuple[str, str], list[ModelCall]] = defaultdict(list)
    misses: dict[ModelCall, _Miss] = {}
    for call in evidence.model_calls:
        if not call.link or not _has_missed(call, call.link):
            continue
        if miss := _explain(call, call.link):
            groups[call.agent_id, miss.cause].append(call)
            misses[call] = miss
    linked = Counter(call.agent_id for call in evidence.model_calls if call.link)
    for (agent_id, _), calls in groups.items():
        miss = misses[calls[0]]
        if len(calls) >= max(miss.least_calls, miss.least_share * linked[agent_id]):
            yield Symptom(
                kind="cache-break",
                agent_id=agent_id,
                cause=f"{agent_id}: {miss.cause}",
                summary=f"{agent_id}: {_describe(calls, miss, is_every_call=len(calls) == linked[agent_id])}",
                fix=miss.fix,
                step_ids=[call.step_id for call in calls],
                claims=[_overpaid(call, call.repeated_tokens) for call in calls],
            )


def unused_caches(evidence: Evidence) -> Iterator[Symptom]:
    """Agents that send a long, stable prefix again and again, and never read or write the cache."""
    series: defaultdict[tuple[str, str], list[ModelCall]] = defaultdict(list)
    for call in evidence.model_calls:
        series[call.agent_id, canonical_model(call.model)].append(call)
    for (agent_id, model), calls in series.items():
        rules = cache_rules(model)
        if rules is UNKNOWN_RULES or any(call.cached_tokens for call in calls):
            continue
        least = max(rules.least_tokens, LONG_PREFIX)
        stable = {call: _stable_tokens(call) for call in calls}
        resends = {call: tokens for call, tokens in stable.items() if tokens >= least}
        if len(resends) >= LEAST_RESENDS:
            yield Symptom(
                kind="cache-unused",
                agent_id=agent_id,
                cause=f"{agent_id}: {model} is called with no caching",
                summary=f"{agent_id}: a prefix of up to {count_text(max(resends.values()))} tokens"
                f" is sent again in {plural(len(resends), 'call')} with no caching",
                fix=rules.how_to_use,
                step_ids=[call.step_id for call in resends],
                claims=[_unsaved(call, tokens, resends) for call, tokens in resends.items()],
            )


def _could_hit(call: ModelCall, link: CallLink) -> bool:
    """Whether the call reports its cache reads, and came when the earlier call's prefix could be cached."""
    previous = link.previous
    is_in_time = (
        previous.ended_at is not None and previous.ended_at <= call.at < previous.at + _LONGEST_LIFETIME
    )
    is_reported = call.usage.cache_read_tokens is not None or bool(call.usage.cache_write_tokens)
    is_cheaper = call.rates is None or call.rates.cache_read < call.rates.fresh
    return is_in_time and is_reported and is_cheaper


def _has_missed(call: ModelCall, link: CallLink) -> bool:
    if not _could_hit(call, link):
        return False
    rules, previous = cache_rules(call.model), link.previous
    if previous.usage.cache_write_tokens or not rules.is_automatic:
        # A call that neither read nor wrote the cache did not ask for caching.
        cached = previous.cached_tokens if call.cached_tokens else 0
    else:
        cached = previous.usage.input_tokens
    expected = min(cached, call.repeated_tokens)
    lost = expected - (call.usage.cache_read_tokens or 0)
    is_cacheable = expected >= rules.least_tokens or bool(call.usage.cache_write_tokens)
    return is_cacheable and lost >= max(LEAST_LOST_TOKENS, _LEAST_LOST_SHARE * expected)


def _lifetime(call: ModelCall) -> Lifetime | None:
    return call.lifetime or cache_rules(call.model).lifetime


def _has_expired(call: ModelCall, link: CallLink) -> bool:
    """Where parts have lifetimes of their own, a pause explains the loss of only those that it outlasts."""
    lifetime, pause = _lifetime(link.previous), call.at - link.previous.at
    if lifetime is None:
        return False
    is_partly_read = bool(call.usage.cache_read_tokens) and not cache_rules(call.model).is_automatic
    return pause > (lifetime.least if is_partly_read else lifetime.most)


def _explain(call: ModelCall, link: CallLink) -> _Miss | None:
    """Why a call missed the cache, or None if the user could not have avoided it."""
    if call.miss_reason in _TOLD_MISSES:
        return _TOLD_MISSES[call.miss_reason]
    pays_to_write = bool(call.usage.cache_write_tokens)
    if link.is_shortened:
        # Shortening a history now and then is worth a miss. It is a problem only if call after call pays to
        # cache a prefix that the next cannot use.
        sliding = _Miss("the history is shortened", _FIXES["dropped"], least_calls=3, least_share=0.3)
        return sliding if pays_to_write else None
    if link.evidence == "counts" and canonical_model(call.model) != canonical_model(link.previous.model):
        return _Miss("the model changes", _FIXES["model"])
    difference, before = link.difference, link.previous.link
    if difference and link.evidence == "conversation":
        return _Miss(difference.cause, _FIXES[difference.where])
    # Two conversations may each have a prompt of their own. Calls with no history should share theirs.
    if difference and not (before and before.evidence == "conversation"):
        return _Miss(difference.cause, _FIXES[difference.where], least_calls=2)
    if _has_expired(call, link) and not difference:
        lifetime = _lifetime(link.previous)
        rules = UNKNOWN_RULES if lifetime and lifetime.least >= HOUR else cache_rules(call.model)
        fix = _FIXES["pause"] if call.is_partial else rules.how_to_keep
        return _Miss(_EXPIRED, fix) if link.previous.cached_tokens else None
    if link.evidence == "prompt":
        return None
    if not pays_to_write:
        return None  # An automatic cache misses now and then.
    if call.is_partial:
        told = f" ({call.miss_reason})" if call.miss_reason else ""
        return _Miss(f"the cache is written again instead of read{told}", _FIXES["unlogged"])
    if link.evidence == "counts":
        least_calls = 1 if link.previous.usage.cache_read_tokens else 2
        return _Miss("the cache is written again instead of read", _FIXES["counts"], least_calls)
    return _Miss("the cache is written again, though the recorded request only grew", _FIXES["same"])


def _describe(calls: list[ModelCall], miss: _Miss, *, is_every_call: bool) -> str:
    link = calls[0].link
    assert link is not None
    how_often = "on every call" if is_every_call and len(calls) > 1 else f"on {plural(len(calls), 'call')}"
    if miss.cause == _EXPIRED:
        return f"{miss.cause} {how_often}, after {duration_text((calls[0].at - link.previous.at) / 1000)}"
    if link.difference is None or calls[0].miss_reason in _TOLD_MISSES:
        return f"{miss.cause} {how_often}"
    excerpt = link.difference.after or link.difference.before
    return f"{link.difference.description} {how_often}" + (f' ("{excerpt}")' if excerpt else "")


def _stable_tokens(call: ModelCall) -> int:
    """How many tokens an uncached call could have read from the cache."""
    link = call.link
    if link is None or not _could_hit(call, link):
        return 0
    if (lifetime := _lifetime(link.previous)) and call.at - link.previous.at > lifetime.least:
        return 0
    if link.difference is None:
        return call.repeated_tokens
    if cache_rules(call.model).is_automatic:
        return 0  # The request changed, which is why an automatic cache missed.
    return round(call.usage.input_tokens * link.difference.same_size / (sum(call.sizes.values()) or 1))


def _overpaid(call: ModelCall, tokens: int) -> Claim:
    """What the call's first tokens cost, less their price as cache reads."""
    paid = call.cost_of_first(tokens)
    if paid is None or call.rates is None:
        return Claim(call.step_id, None, None)
    return Claim(call.step_id, max(0.0, paid - tokens * call.rates.cache_read), paid)


def _unsaved(call: ModelCall, tokens: int, resends: dict[ModelCall, int]) -> Claim:
    """As `_overpaid`, less the surcharge for writing the tokens that were not in the cache yet."""
    claim = _overpaid(call, tokens)
    if claim.usd is None or call.rates is None or call.link is None:
        return claim
    written = max(0, tokens - resends.get(call.link.previous, 0))
    surcharge = written * max(0.0, call.rates.cache_write - call.rates.fresh)
    return claim._replace(usd=max(0.0, claim.usd - surcharge))
