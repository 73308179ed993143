"""AgentOps, whose decorators name a span after its function."""

from collections.abc import Collection

from agenteye._model.vocabulary import Event
from agenteye._spans.conversation import words_in
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.reading import Reading

_KINDS = {"workflow": "workflow", **dict.fromkeys(("session", "operation", "guardrail", "http"), NO_STEP)}


class AgentOps(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return "agentops.span.kind" in keys

    def kind(self, reading: Reading) -> str | None:
        if reading.span.name.startswith("tool_call."):
            return NO_STEP  # The model has asked for this tool, which may never run.
        return _KINDS.get(reading.facts.get("label", "")) or super().kind(reading)

    def agent_name(self, reading: Reading) -> str | None:
        return reading.span.text("agent.name", "operation.name") or reading.span.name

    def tool_name(self, reading: Reading) -> str:
        return reading.span.text("tool.name", "operation.name") or reading.span.name

    def goal(self, reading: Reading) -> str | None:
        match reading.content("input"):
            case {"args": [question]} | {"kwargs": question}:
                return words_in(question, "user")
        return None

    def tool_input(self, reading: Reading) -> object:
        return reading.span.json("tool.parameters") or super().tool_input(reading)

    def ending(self, reading: Reading) -> Event:
        reported = {"error": "failed"} if reading.span.text("tool.status") == "failed" else {}
        return super().ending(reading) or reported
