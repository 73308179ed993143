"""How each family of libraries spells the same facts."""

from agenteye._model.genai.dialects.conventions import Conventions
from agenteye._model.genai.dialects.openinference import KIND, OpenInference
from agenteye._model.genai.dialects.pydantic_ai import PydanticAI
from agenteye._model.genai.dialects.strands import Strands
from agenteye._model.genai.dialects.traceloop import LANGCHAIN, Traceloop
from agenteye._model.genai.foreign import ForeignSpan

_CONVENTIONS, _OPENINFERENCE, _PYDANTIC_AI = Conventions(), OpenInference(), PydanticAI()
_STRANDS, _TRACELOOP = Strands(), Traceloop()


def dialect_of(span: ForeignSpan) -> Conventions:
    attributes, library = span.attributes, span.library
    if KIND in attributes or library.startswith("openinference."):
        return _OPENINFERENCE
    if library == "pydantic-ai":
        return _PYDANTIC_AI
    if library.startswith("strands"):
        return _STRANDS
    if library == LANGCHAIN or "traceloop.span.kind" in attributes or "llm.request.type" in attributes:
        return _TRACELOOP
    return _CONVENTIONS
