"""LlamaIndex, as OpenInference traces it: a span for every method, named after its class."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import Revealed
from agenteye._spans.dialects.openinference import OpenInference
from agenteye._spans.foreign import as_dict
from agenteye._spans.reading import Reading

_MODEL_METHOD = re.compile(r"(?!\w*(Engine|Agent|Runner)\.)\w+\.a?(stream_)?(chat|complete)")
_TOOL_METHOD = re.compile(r"\w*Tool\.(a?call|__call__)")
_AGENT_NAME = re.compile(r"current_agent_name='([^']+)'")


class LlamaIndex(OpenInference):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "openinference.instrumentation.llama_index"

    def foresee(self, reading: Reading, asked: list[str]) -> Reading | None:
        if _TOOL_METHOD.fullmatch(reading.span.name) and len(asked) == 1:
            return replace(reading, kind="tool", facts={"tool_name": asked[0]} | reading.facts)
        return replace(reading, kind="model") if _MODEL_METHOD.fullmatch(reading.span.name) else None

    def reveals(self, reading: Reading, ancestors: Iterator[Reading]) -> dict[Reading, Revealed]:
        """Only the steps of an agent's run tell its name, after the messages in their input."""
        span = reading.span
        found = span.name.endswith(".setup_agent") and _AGENT_NAME.findall(span.text("input.value") or "")
        return {next(ancestors): Revealed(name=found[-1])} if found else {}

    def agent_name(self, reading: Reading) -> str | None:
        return reading.span.name.partition(".")[0]

    def tool_output(self, reading: Reading) -> Any:
        returned = super().tool_output(reading)
        return as_dict(returned).get("raw_output", returned)

    def ending(self, reading: Reading) -> Event:
        reported = reading.kind == "tool" and as_dict(reading.content("output")).get("is_error") is True
        return super().ending(reading) or ({"error": "failed"} if reported else {})
