"""Genkit, which holds a model call's whole request and response as JSON."""

from collections.abc import Collection
from typing import Any

from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.foreign import as_dict
from agenteye._spans.reading import Reading

_ACTION = "genkit:metadata:subtype"
# Any other action, such as an embedder, is reported as not understood.
_KINDS = {
    "flow": "workflow",
    "model": "model",
    **dict.fromkeys(("tool", "tool.v2", "retriever"), "tool"),
    **dict.fromkeys(("util", "custom", "prompt", "executable-prompt"), NO_STEP),
}
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "total_tokens": "totalTokens",
    "cache_read_input_tokens": "cachedContentTokens",
    "output_reasoning_tokens": "thoughtsTokens",
}


class Genkit(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return _ACTION in keys

    def kind(self, reading: Reading) -> str | None:
        return _KINDS.get(reading.span.text(_ACTION) or "")

    def request(self, reading: Reading) -> Event:
        """A model is named after its plugin, as in `googleai/gemini-2.5-flash`."""
        name = reading.span.text("genkit:name") or reading.span.name
        return {"model": name.partition("/")[2] or name}

    def response(self, reading: Reading) -> Event:
        body = as_dict(reading.content("output"))
        usage = as_dict(body.get("usage"))
        fields: dict[str, Any] = {field: count_of(usage.get(key)) for field, key in _COUNTS.items()}
        if isinstance(body.get("finishReason"), str):
            fields["stop_reason"] = body["finishReason"]
        return {field: value for field, value in fields.items() if value is not None}

    def tool_output(self, reading: Reading) -> Any:
        returned = super().tool_output(reading)
        is_wrapped = reading.span.text(_ACTION) == "tool.v2" and as_dict(returned).keys() == {"output"}
        return returned["output"] if is_wrapped else returned
