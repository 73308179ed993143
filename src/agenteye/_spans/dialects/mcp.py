"""The Model Context Protocol, where a tool call has a span on the client and one on the server."""

from collections.abc import Collection

from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.reading import Reading

_METHOD, _CALL = "mcp.method.name", "tools/call"


class MCP(Dialect):
    is_transport = True

    def claims(self, library: str, keys: Collection[str]) -> bool:
        return _METHOD in keys or library == "mcp-python-sdk"

    def kind(self, reading: Reading) -> str | None:
        span = reading.span
        return "tool" if span.text(_METHOD) == _CALL or f"{_CALL} " in span.name else NO_STEP

    def tool_name(self, reading: Reading) -> str:
        return reading.facts.get("tool_name") or reading.span.name.rpartition(f"{_CALL} ")[2]
