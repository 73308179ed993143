"""OpenAI's Agents SDK as Logfire traces it: a span's name tells its kind, and attributes have plain names."""

from collections.abc import Collection, Mapping
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.secrets import mask_evident_secrets
from agenteye._model.vocabulary import Event
from agenteye._spans import conversation
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.foreign import as_dict
from agenteye._spans.reading import Reading

_KINDS = {
    "OpenAI Agents trace:": "workflow",
    "Agent run:": "agent",
    "Function:": "tool",
    "Responses API": "model",
    "Chat completion": "model",
}


class LogfireAgents(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "logfire.openai_agents"

    def facts(self, reading: Reading) -> dict[str, str]:
        facts, group_id = super().facts(reading), reading.span.text("group_id")
        return facts if group_id in (None, "null") else {"session": str(group_id)} | facts

    def kind(self, reading: Reading) -> str | None:
        named = (kind for start, kind in _KINDS.items() if reading.span.name.startswith(start))
        return next(named, None) or super().kind(reading) or NO_STEP

    def may_become_model(self, reading: Reading) -> bool:
        return False

    def agent_name(self, reading: Reading) -> str | None:
        return reading.span.text("name")

    def input_messages(self, reading: Reading) -> list[Any]:
        return blocks.messages(reading.span.json("raw_input") or reading.span.json("input"))

    def system(self, reading: Reading, body: Mapping[str, Any]) -> Any:
        return as_dict(reading.span.json("response")).get("instructions")

    def reply(self, reading: Reading) -> list[Any]:
        returned = reading.span.json("response") or reading.span.json("output")
        return blocks.blocks(conversation.answer_in(returned, otherwise=None))

    def tool_name(self, reading: Reading) -> str:
        return reading.span.text("name") or super().tool_name(reading)

    def tool_input(self, reading: Reading) -> Any:
        return reading.span.json("input")

    def tool_output(self, reading: Reading) -> Any:
        return reading.span.json("output")

    def ending(self, reading: Reading) -> Event:
        """The SDK's own error tells what went wrong. Logfire sets the status only as it exports a span."""
        fields = super().ending(reading)
        error = as_dict(reading.span.json("error"))
        cause = as_dict(error.get("data")).get("error") or error.get("message")
        if "error_type" not in fields and "outcome" not in fields and isinstance(cause, str):
            fields["error"] = mask_evident_secrets(cause)
        return fields
