"""How each provider's prompt cache works. docs/diagnose.md names the sources.

All of them match an exact prefix of the tools, then the system prompt, then the messages.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from agenteye._base.quantities import MINUTE
from agenteye._model.messages.reading import items_of
from agenteye._model.model_names import canonical_model
from agenteye._model.vocabulary import Event


class CacheRules(NamedTuple):
    least_tokens: int  # A shorter prefix is never cached.
    lifetime: int | None  # Microseconds since its last use. None if the provider does not say.
    is_automatic: bool  # It is on without asking, and a hit is not promised.
    how_to_use: str
    how_to_keep: str = "Send the next call sooner, or accept the miss."


_CLAUDE = CacheRules(
    least_tokens=4096,
    lifetime=5 * MINUTE,
    is_automatic=False,
    how_to_use='Put cache_control={"type": "ephemeral"} on the last block (on Bedrock, add a cachePoint).',
    how_to_keep='If such pauses are usual and under an hour, add "ttl": "1h" to cache_control.',
)
_OPENAI = CacheRules(
    least_tokens=1024,
    lifetime=10 * MINUTE,
    is_automatic=True,
    how_to_use="Give a conversation's calls one prompt_cache_key, and check that your gateway passes it on.",
    how_to_keep="Ask for a longer life, with prompt_cache_retention or prompt_cache_options.",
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
    (r"gpt-(5\.[6-9]|[6-9])", _OPENAI._replace(lifetime=30 * MINUTE)),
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


def asks_for_an_hour(request: Event) -> bool:
    """Whether Anthropic's marker, in one of its usual places, asks for the longer lifetime."""
    marked = [request, *items_of(request.get("system")), *items_of(request.get("tools"))[-1:]]
    for message in items_of(request.get("messages"))[-1:]:
        marked += items_of(message.get("content"))[-1:] if isinstance(message, dict) else ()
    markers = (block.get("cache_control") for block in marked if isinstance(block, dict))
    return any(isinstance(marker, dict) and marker.get("ttl") == "1h" for marker in markers)
