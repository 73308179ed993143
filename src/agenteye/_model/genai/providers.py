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
