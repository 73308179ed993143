"""The one name under which a model's calls are counted, however each call spelled it."""

import re
from functools import lru_cache

# Where it is served: openai/gpt-4o, openai:gpt-4o, projects/.../models/gemini-2.5-pro.
_ROUTE = re.compile(r"^.*/|^(openai|anthropic|azure|bedrock|groq|mistral|xai|google[\w-]*):")
# Bedrock wraps Anthropic's names: us.anthropic.claude-sonnet-4-5-20250929-v1:0.
_BEDROCK_CLAUDE = re.compile(r"^(?:[a-z-]+\.)?anthropic\.(claude.*?)(?:-v\d+(?::\d+)?)?$")
_SNAPSHOT = re.compile(
    r"""[-@]( latest
            | 20\d\d-?\d\d-?\d\d                 # gpt-4o-2024-08-06, claude-sonnet-4-5@20250929
            | (0[1-9]|1[0-2])-?([0-2]\d|3[01])   # gpt-4-0613, gemini-2.5-pro-preview-05-06
            | 2[3-9](0[1-9]|1[0-2])              # mistral-large-2411
            | (0[1-9]|1[0-2])-20\d\d             # command-r-08-2024
            | 00\d                               # gemini-2.0-flash-001
        )$""",
    re.VERBOSE,
)
_MINOR_VERSION_ZERO = re.compile(r"^(claude-[a-z]+-\d+)-0$")  # claude-opus-4-0 is claude-opus-4-20250514.


@lru_cache(maxsize=1024)
def canonical_model(name: str) -> str:
    """The name without its route and its date, so that an alias and its snapshots are one model."""
    bare = _BEDROCK_CLAUDE.sub(r"\1", _ROUTE.sub("", name))
    if bare.startswith("claude-"):
        bare = bare.replace(".", "-")  # Routers write claude-sonnet-4.5.
    return _MINOR_VERSION_ZERO.sub(r"\1", _SNAPSHOT.sub("", bare)) or name
