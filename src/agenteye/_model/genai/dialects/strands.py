"""Strands: by default, content is in span events, as Bedrock's blocks."""

from typing import Any

from agenteye._model.genai import names
from agenteye._model.genai.dialects.conventions import Conventions
from agenteye._model.genai.foreign import ForeignSpan, as_list, parsed
from agenteye._model.messages import blocks
from agenteye._model.vocabulary import Event

_ROLES = {f"gen_ai.{role}.message": role for role in ("user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"


class Strands(Conventions):
    def has_content(self, span: ForeignSpan) -> bool:
        return any(event.name.startswith("gen_ai.") for event in span.events)

    def request(self, span: ForeignSpan) -> Event:
        return super().request(span) | {"provider": None}  # It names itself.

    def input_messages(self, span: ForeignSpan) -> list[Any]:
        return super().input_messages(span) or [
            blocks.message(role, _blocks(event.attributes.get("content")))
            for event in span.events
            if (role := _ROLES.get(event.name))
        ]

    def output_messages(self, span: ForeignSpan) -> list[Any]:
        found = _blocks(_from_event(span, _CHOICE, "message"))
        return super().output_messages(span) or [blocks.message("assistant", found)]

    def system(self, span: ForeignSpan) -> Any:
        found = _blocks(_from_event(span, "gen_ai.system.message", "content"))
        return super().system(span) or blocks.message("system", found)["content"]

    def tool_input(self, span: ForeignSpan) -> Any:
        return span.json(names.TOOL_ARGUMENTS) or _from_event(span, "gen_ai.tool.message", "content")

    def tool_output(self, span: ForeignSpan) -> Any:
        match found := _blocks(span.json(names.TOOL_RESULT) or _from_event(span, _CHOICE, "message")):
            case [{"text": only}]:
                return parsed(only)
        return found or None

    def ending(self, span: ForeignSpan) -> Event:
        # A tool may report its failure without raising.
        reported = {"error": "failed"} if span.text("gen_ai.tool.status") == "error" else {}
        return super().ending(span) or reported


def _from_event(span: ForeignSpan, name: str, key: str) -> Any:
    return next((parsed(event.attributes.get(key)) for event in span.events if event.name == name), None)


def _blocks(content: object) -> list[Any]:
    return [_block(block) for block in as_list(parsed(content))]


def _block(block: Any) -> Any:
    match block:
        case str(words) | {"text": words}:
            return blocks.text(words)
        case {"toolUse": dict(call)}:
            return blocks.tool_use(call.get("toolUseId"), call.get("name"), call.get("input"))
        case {"toolResult": dict(result)}:
            return blocks.tool_result(result.get("toolUseId"), _blocks(result.get("content")))
        case {"reasoningContent": {"reasoningText": {"text": words}}}:
            return {"type": "thinking", "thinking": words}
    return block
