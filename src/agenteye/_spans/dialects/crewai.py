"""CrewAI, as OpenInference traces it: a crew's span holds one for each task that an agent carries out."""

import re
from collections.abc import Collection

from agenteye._model.messages.reading import items_of
from agenteye._spans.dialects.openinference import OpenInference
from agenteye._spans.reading import Reading

_UNNAMED = re.compile(r"(Crew|Flow)_[0-9a-f-]{36}")


class CrewAI(OpenInference):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "openinference.instrumentation.crewai" or "crew_key" in keys

    def kind(self, reading: Reading) -> str | None:
        return "agent" if reading.span.name.endswith("._execute_core") else super().kind(reading)

    def agent_name(self, reading: Reading) -> str | None:
        span = reading.span
        if span.name.endswith("._execute_core"):
            return span.text("graph.node.id") or span.name.partition(".")[0]
        name = span.name.removesuffix(".kickoff")
        if not (unnamed := _UNNAMED.fullmatch(name)):
            return name
        # A crew with one task is the same work as its agent's run, so it is not a step of its own.
        return None if unnamed[1] == "Crew" and len(items_of(span.json("crew_tasks"))) < 2 else unnamed[1]
