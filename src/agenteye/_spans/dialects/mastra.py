"""Mastra, whose steps, chunks and processors are spans too, with attributes that suggest calls."""

from collections.abc import Collection

from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.reading import Reading


class Mastra(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return "mastra.span.type" in keys

    def kind(self, reading: Reading) -> str | None:
        return super().kind(reading) or (None if reading.layout.has_usage else NO_STEP)
