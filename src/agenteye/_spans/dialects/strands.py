"""Strands, which by default keeps a tool's arguments and result in span events."""

from collections.abc import Collection
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.foreign import parsed
from agenteye._spans.reading import Reading


class Strands(Dialect):
    sums_up_calls = True

    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library.startswith("strands") or "gen_ai.event.start_time" in keys

    def kind(self, reading: Reading) -> str | None:
        return NO_STEP if reading.span.name == "execute_event_loop_cycle" else super().kind(reading)

    def tool_input(self, reading: Reading) -> Any:
        return super().tool_input(reading) or _from_event(reading, "gen_ai.tool.message", "content")

    def tool_output(self, reading: Reading) -> Any:
        found = blocks.blocks(
            super().tool_output(reading) or _from_event(reading, "gen_ai.choice", "message")
        )
        match found:
            case [{"text": only}]:
                return parsed(only)
        return found or None

    def ending(self, reading: Reading) -> Event:
        # A tool may report its failure without raising.
        reported = {"error": "failed"} if reading.span.text("gen_ai.tool.status") == "error" else {}
        return super().ending(reading) or reported


def _from_event(reading: Reading, name: str, key: str) -> Any:
    return next(
        (parsed(event.attributes.get(key)) for event in reading.span.events if event.name == name), None
    )
