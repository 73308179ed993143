"""Logfire's instrumentation of the provider clients, which tells some calls twice."""

from collections.abc import Collection

from agenteye._model.genai.dialects.dialect import NO_STEP, Dialect
from agenteye._model.genai.tree import Node

_TYPE = "logfire.span_type"


class Logfire(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return "logfire.pending_parent_id" in keys or (_TYPE in keys and "request_data" in keys)

    def kind(self, node: Node) -> str | None:
        span = node.span
        # The span of a stream ends before any answer, and a second one then tells the whole call.
        is_unanswered = not (span.failed or node.layout.has_usage or span.text(_TYPE) == "log")
        return NO_STEP if is_unanswered or span.text(_TYPE) == "pending_span" else super().kind(node)
