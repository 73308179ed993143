"""The Model Context Protocol, where a tool call has a span on the client and one on the server."""

from collections.abc import Collection

from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.tree import Node

_METHOD, _CALL = "mcp.method.name", "tools/call"


class MCP(Dialect):
    is_transport = True

    def claims(self, library: str, keys: Collection[str]) -> bool:
        return _METHOD in keys or library == "mcp-python-sdk"

    def kind(self, node: Node) -> str | None:
        span = node.span
        return "tool" if span.text(_METHOD) == _CALL or f"{_CALL} " in span.name else NO_STEP

    def tool_name(self, node: Node) -> str:
        return node.facts.get("tool_name") or node.span.name.rpartition(f"{_CALL} ")[2]

    def is_served_for_caller(self, node: Node) -> bool:
        # A caller that sent its trace along is recording the call.
        is_from_elsewhere = node.parent is None and node.scope is None
        return node.span.server and node.span.parent_span_id is not None and is_from_elsewhere
