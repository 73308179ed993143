"""LiveKit Agents."""

from collections.abc import Collection

from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import Dialect
from agenteye._spans.reading import Reading

_TOOL_FAILED = "lk.function_tool.is_error"


class LiveKit(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return _TOOL_FAILED in keys

    def ending(self, reading: Reading) -> Event:
        """A tool that failed is marked by an attribute, whatever its span's status."""
        failure = {"error": "failed"} if reading.span.attributes.get(_TOOL_FAILED) is True else {}
        return super().ending(reading) or failure
