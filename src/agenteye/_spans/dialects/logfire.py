"""Logfire's instrumentation of the provider clients, which tells some calls twice."""

from collections.abc import Collection
from dataclasses import replace

from agenteye._model.usage import amount_of
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.tree import Node

_TYPE = "logfire.span_type"


class Logfire(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return "logfire.pending_parent_id" in keys or (_TYPE in keys and "request_data" in keys)

    def kind(self, node: Node) -> str | None:
        is_pending = node.span.text(_TYPE) == "pending_span"
        return NO_STEP if is_pending or self.is_told_later(node) else super().kind(node)

    def may_become_model(self, node: Node) -> bool:
        return "model" in node.facts

    def is_told_later(self, node: Node) -> bool:
        """The span of a stream ends before any answer, and a log then tells the whole call."""
        return node.span.text(_TYPE) == "span" and not (node.span.failed or node.layout.has_usage)

    def whole_call(self, span: ForeignSpan) -> ForeignSpan:
        """That log has no length of its own."""
        seconds = amount_of(span.attributes.get("duration")) if span.text(_TYPE) == "log" else None
        return replace(span, start_ns=max(span.end_ns - round(seconds * 1e9), 0)) if seconds else span
