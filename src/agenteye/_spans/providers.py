"""A model's provider, as far as its name tells."""

import re
from functools import lru_cache

UNKNOWN = "unknown"

_PATTERNS = {
    "aws.bedrock": r"^(\w+\.)?(anthropic|amazon|meta|mistral|cohere)\.|^arn:aws:bedrock",
    "anthropic": r"claude",
    "openai": r"gpt|(^|[/:])(o\d|text-embedding-(3|ada))\b",
    "gcp.gemini": r"gemini",
    "mistral_ai": r"(mis|mix|codes|magis|minis|devs|pix)tral",
    "deepseek": r"deepseek",
    "x_ai": r"grok",
    "cohere": r"(^|[/:])command\b",
    "perplexity": r"(^|[/:])sonar\b",
}


@lru_cache(maxsize=256)
def provider_of(model: str) -> str:
    return next((name for name, pattern in _PATTERNS.items() if re.search(pattern, model, re.I)), UNKNOWN)


# Frameworks that give their own name as the provider's.
_FRAMEWORKS = ("strands", "langchain", "langgraph", "gcp.vertex.agent", "microsoft.agent_framework", "crewai")
_API = re.compile(r"\.(chat|responses|messages|completion|embedding)$")  # Vercel's AI SDK adds it.


@lru_cache(maxsize=256)
def provider_named(name: str) -> str | None:
    """The provider that a span means by this name, if any."""
    name = _API.sub("", name.lower())
    return None if name == UNKNOWN or name.startswith(_FRAMEWORKS) else name
