"""Choose the dialect of a span, and take in what the span says of itself.

A library that only spells a fact differently needs just a row in `spellings.py`. For one that behaves
differently, subclass `Dialect` and list it in `DIALECTS`; `bedrock.py` is a short example. Put a capture of
its spans, with the true counts, in `tests/spans/captures/frameworks/`, where the tests find it.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from agenteye._spans.dialects.adk import GoogleADK
from agenteye._spans.dialects.ag2 import AG2
from agenteye._spans.dialects.agentops import AgentOps
from agenteye._spans.dialects.bedrock import Bedrock
from agenteye._spans.dialects.crewai import CrewAI
from agenteye._spans.dialects.dialect import KINDS, Dialect
from agenteye._spans.dialects.genkit import Genkit
from agenteye._spans.dialects.laminar import Laminar
from agenteye._spans.dialects.langchain import LangChain
from agenteye._spans.dialects.langfuse import Langfuse
from agenteye._spans.dialects.langsmith import LangSmith
from agenteye._spans.dialects.litellm import LiteLLM
from agenteye._spans.dialects.livekit import LiveKit
from agenteye._spans.dialects.llama_index import LlamaIndex
from agenteye._spans.dialects.logfire import Logfire
from agenteye._spans.dialects.logfire_agents import LogfireAgents
from agenteye._spans.dialects.mastra import Mastra
from agenteye._spans.dialects.mcp import MCP
from agenteye._spans.dialects.mlflow import MLflow
from agenteye._spans.dialects.openinference import OpenInference
from agenteye._spans.dialects.pydantic_ai import PydanticAI
from agenteye._spans.dialects.smolagents import Smolagents
from agenteye._spans.dialects.strands import Strands
from agenteye._spans.dialects.traceloop import Traceloop
from agenteye._spans.dialects.vercel import Vercel, Vercel7
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.reading import Reading
from agenteye._spans.spellings import Layout, layout_of

# The first that claims a span reads it.
DIALECTS = (
    *(GoogleADK(), CrewAI(), LangChain(), LlamaIndex(), Smolagents(), OpenInference()),
    *(AG2(), AgentOps(), Bedrock(), Genkit(), Laminar(), Langfuse(), LangSmith(), LiteLLM(), LiveKit()),
    *(LogfireAgents(), Logfire(), Mastra(), MCP(), MLflow(), PydanticAI(), Strands(), Traceloop(), Vercel()),
    *(Vercel7(), Dialect()),
)
_MOST_KEYS_CACHED = 200
_GENAI_WORDS = ("genai", "gen_ai", "anthropic", "openai", "llm", "agent", "traceloop", "langsmith", "genkit")
_GENAI_PREFIXES = ("gen_ai.", "llm.", "openinference.", "ai.", "mcp.", "tool.", "traceloop.", "langfuse.")
# Span events that hold what would otherwise be attributes.
_ATTRIBUTE_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)


def read(span: ForeignSpan, is_outermost: bool = True) -> Reading:
    keys = tuple(span.attributes)
    choose = _dialect_and_layout if len(keys) <= _MOST_KEYS_CACHED else _dialect_and_layout.__wrapped__
    dialect, layout = choose(span.library, keys)
    reading = Reading(span, dialect, layout, is_outermost, {})
    reading.facts = dialect.facts(reading)
    reading.kind = dialect.kind(reading)
    return reading


def with_event_attributes(span: ForeignSpan) -> ForeignSpan:
    """Let attributes that a library keeps on span events be read as the span's own."""
    held = [event.attributes for event in span.events if event.name in _ATTRIBUTE_EVENTS]
    if not held:
        return span
    merged = {key: value for each in (*reversed(held), span.attributes) for key, value in each.items()}
    return replace(span, attributes=merged)


def is_genai_library(library: str) -> bool:
    """Whether any span of this library may be an agent's. Botocore's are mostly of other services."""
    has_dialect = any(dialect.claims(library, ()) for dialect in DIALECTS[:-1]) and "botocore" not in library
    return has_dialect or any(word in library.lower() for word in _GENAI_WORDS)


def is_genai_span(name: str, keys: Iterable[str]) -> bool:
    """Whether what a span has at its start shows that it is an agent's."""
    for key in keys:
        if key.startswith(_GENAI_PREFIXES):
            return True
    return name.partition(" ")[0] in KINDS


@lru_cache(maxsize=1024)
def _dialect_and_layout(library: str, keys: tuple[str, ...]) -> tuple[Dialect, Layout]:
    return next(dialect for dialect in DIALECTS if dialect.claims(library, keys)), layout_of(keys)
