"""Choose the dialect of a span, and take in what the span says of itself."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import lru_cache

from agenteye._spans.dialects.adk import GoogleADK
from agenteye._spans.dialects.ag2 import AG2
from agenteye._spans.dialects.bedrock import Bedrock
from agenteye._spans.dialects.crewai import CrewAI
from agenteye._spans.dialects.dialect import KINDS, NO_STEP, Dialect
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
from agenteye._spans.dialects.vercel import Vercel
from agenteye._spans.spellings import Layout, layout_of
from agenteye._spans.tree import Node

# The first that claims a span reads it.
DIALECTS = (
    *(GoogleADK(), CrewAI(), LangChain(), LlamaIndex(), Smolagents(), OpenInference()),
    *(AG2(), Bedrock(), Genkit(), Laminar(), Langfuse(), LangSmith(), LiteLLM(), LiveKit()),
    *(LogfireAgents(), Logfire(), Mastra(), MCP(), MLflow(), PydanticAI(), Strands(), Traceloop(), Vercel()),
    Dialect(),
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


def classify(node: Node) -> None:
    """Read the span's attributes as they are now. Its kind is settled once anything of it is written."""
    span = node.span
    keys = tuple(span.attributes)
    read = _reading if len(keys) <= _MOST_KEYS_CACHED else _reading.__wrapped__
    dialect, node.layout = read(span.library, keys)
    node.dialect = dialect
    node.facts = dialect.facts(node)
    if node.inside is None and node.opener is None:
        kind = dialect.kind(node)
        node.understood = kind is not None
        node.kind = node.revealed_kind if kind is None or kind == NO_STEP else kind


def dialect_of(library: str, keys: Collection[str]) -> Dialect:
    return next(dialect for dialect in DIALECTS if dialect.claims(library, keys))


def reread(node: Node) -> None:
    if node.reread is not None:
        node.span.attributes = node.reread()
    if not node.ended:
        classify(node)


def reread_ancestors(node: Node) -> None:
    """Take in what the spans above have said since they started, up to one whose place is settled."""
    above = node.above
    while above is not None and above.inside is None:
        if above.reread is not None or above.revealed_kind is not None:
            reread(above)
        above = above.above


def with_event_attributes(node: Node) -> None:
    """Let attributes that a library keeps on span events be read as the span's own."""
    held = [event.attributes for event in node.span.events if event.name in _ATTRIBUTE_EVENTS]
    if held:
        merged = {
            key: value for each in (*reversed(held), node.span.attributes) for key, value in each.items()
        }
        node.span = replace(node.span, attributes=merged)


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
def _reading(library: str, keys: tuple[str, ...]) -> tuple[Dialect, Layout]:
    return dialect_of(library, keys), layout_of(keys)
