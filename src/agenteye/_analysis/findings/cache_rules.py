"""How each provider's prompt cache works. docs/reference/diagnose.md names the sources.

All of them match an exact prefix of the tools, then the system prompt, then the messages.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from agenteye._base.encoding import text_of
from agenteye._base.quantities import DAY, HOUR, MINUTE
from agenteye._model.messages.reading import items_of
from agenteye._model.model_names import canonical_model
from agenteye._model.usage import Usage
from agenteye._model.vocabulary import Event


class Lifetime(NamedTuple):
    """In microseconds since a prefix was last used: how long all of it stays, and how long some of it may."""

    least: int
    most: int


class CacheRules(NamedTuple):
    least_tokens: int  # A shorter prefix is never cached.
    lifetime: Lifetime | None  # Unless the request asks for another. None if the provider does not say.
    is_automatic: bool  # It is on without asking, and a hit is not promised.
    how_to_use: str
    how_to_keep: str = "Send the next call sooner, or accept the miss."


_BY_TTL = {
    ttl: Lifetime(length, length)
    for ttl, length in {"5m": 5 * MINUTE, "30m": 30 * MINUTE, "1h": HOUR, "12h": 12 * HOUR}.items()
}
_BY_RETENTION = {"in_memory": Lifetime(10 * MINUTE, 10 * MINUTE), "24h": Lifetime(30 * MINUTE, DAY)}

_CLAUDE = CacheRules(
    least_tokens=4096,
    lifetime=_BY_TTL["5m"],
    is_automatic=False,
    how_to_use='Put cache_control={"type": "ephemeral"} on the last block (on Bedrock, add a cachePoint).',
    how_to_keep='If such pauses are usual and under an hour, add "ttl": "1h" to every cache_control.',
)
_OPENAI = CacheRules(
    least_tokens=1024,
    lifetime=_BY_RETENTION["in_memory"],
    is_automatic=True,
    how_to_use="Give a conversation's calls one prompt_cache_key, and check that your gateway passes it on.",
)
_OPENAI_RETAINING = _OPENAI._replace(
    lifetime=_BY_RETENTION["24h"], how_to_keep='Set prompt_cache_retention to "24h", if your policy allows.'
)
_OPENAI_WITH_TTL = _OPENAI._replace(
    lifetime=_BY_TTL["30m"], how_to_keep='If such pauses are usual, set prompt_cache_options.ttl to "12h".'
)
_GEMINI = CacheRules(
    least_tokens=4096,
    lifetime=None,
    is_automatic=True,
    how_to_use="Implicit caching is not hitting: put the prefix in an explicit cache (cached_content).",
)

# The first pattern that matches the start of a model's name decides. Where sources differ on the least
# size, this has the greater.
_RULES = (
    (r"claude-3.*haiku", _CLAUDE._replace(least_tokens=2048)),
    (r"claude-(3|sonnet|opus-4(-1)?$|opus-4-8|opus-5)", _CLAUDE._replace(least_tokens=1024)),
    (r"claude", _CLAUDE),
    (r"gpt-(5\.[6-9]|[6-9])", _OPENAI_WITH_TTL),
    (r"gpt-(4\.1$|5(?!.*(mini|nano)))", _OPENAI_RETAINING),
    (r"gpt-(4o|4\.|5)|o[134]", _OPENAI),
    (r"gemini-2\.5", _GEMINI._replace(least_tokens=2048)),
    (r"gemini-[3-9]", _GEMINI),
)
# For any other model, only what its usage shows is believed.
UNKNOWN_RULES = CacheRules(least_tokens=4096, lifetime=None, is_automatic=False, how_to_use="")


@lru_cache(maxsize=256)
def cache_rules(model: str) -> CacheRules:
    name = canonical_model(model).lower()
    return next((rules for pattern, rules in _RULES if re.match(pattern, name)), UNKNOWN_RULES)


def asked_lifetime(request: Event) -> Lifetime | None:
    """By OpenAI's options, or by Anthropic's and Bedrock's markers in their usual places."""
    match request:
        case {"prompt_cache_options": {"ttl": str(ttl)}}:
            return _BY_TTL.get(ttl)
        case {"prompt_cache_retention": str(retention)}:
            return _BY_RETENTION.get(retention.replace("-", "_"))
    marked = [request, *items_of(request.get("system")), *items_of(request.get("tools"))[-1:]]
    messages = items_of(request.get("messages"))
    for message in (*messages[:1], *messages[-3:]):
        if isinstance(message, dict) and isinstance(message.get("content"), list):
            marked += message["content"]
    markers = (
        each.get("cache_control") or each.get("cachePoint") for each in marked if isinstance(each, dict)
    )
    ttls = {text_of(marker.get("ttl") or "5m") for marker in markers if isinstance(marker, dict)}
    return _spanning([_BY_TTL[ttl] for ttl in ttls if ttl in _BY_TTL])


def billed_lifetime(usage: Usage) -> Lifetime | None:
    """What a call's cache writes show, if any were billed as lasting longer than usual."""
    for ttl in "1h", "12h":
        if lasting := usage.details.get(f"cache_write_{ttl}_tokens"):
            is_mixed = ttl == "1h" and lasting != usage.cache_write_tokens
            return _spanning([_BY_TTL[ttl], _BY_TTL["5m" if is_mixed else ttl]])
    return None


def _spanning(lifetimes: list[Lifetime]) -> Lifetime | None:
    return Lifetime(min(lifetimes).least, max(lifetimes).most) if lifetimes else None
