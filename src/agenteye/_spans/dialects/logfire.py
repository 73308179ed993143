"""Logfire's instrumentation of the provider clients, which tells some calls twice."""

from collections.abc import Collection
from dataclasses import replace

from agenteye._model.usage import amount_of
from agenteye._spans.dialects.dialect import NO_STEP, TOLD_LATER, Dialect
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.reading import Reading

_TYPE = "logfire.span_type"


class Logfire(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return "logfire.pending_parent_id" in keys or (_TYPE in keys and "request_data" in keys)

    def kind(self, reading: Reading) -> str | None:
        type_ = reading.span.text(_TYPE)
        if type_ == "span" and not (reading.span.failed or reading.layout.has_usage):
            return TOLD_LATER  # The span of a stream ends before any answer, and a log then tells the call.
        return NO_STEP if type_ == "pending_span" else super().kind(reading)

    def may_become_model(self, reading: Reading) -> bool:
        return "model" in reading.facts

    def whole_call(self, span: ForeignSpan) -> ForeignSpan:
        """That log has no length of its own."""
        seconds = amount_of(span.attributes.get("duration")) if span.text(_TYPE) == "log" else None
        return replace(span, start_ns=max(span.end_ns - round(seconds * 1e9), 0)) if seconds else span
