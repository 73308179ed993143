"""AG2, which tells each call's usage a second time, in a span of its own."""

from collections.abc import Collection

from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.reading import Reading

# Other kinds of usage, such as a compaction's, are of calls that have no other span.
_TOLD_TWICE = ("model_call", "subtask")


class AG2(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return "ag2.span.type" in keys

    def kind(self, reading: Reading) -> str | None:
        return NO_STEP if reading.span.text("ag2.usage.kind") in _TOLD_TWICE else super().kind(reading)

    def input_includes_cache(self, reading: Reading) -> bool:
        """It passes each provider's count on as it is."""
        return reading.facts.get("provider") not in ("anthropic", "bedrock")
