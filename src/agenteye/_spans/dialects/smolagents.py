"""smolagents, as OpenInference traces it. It resends tasks, tool calls and results as prose."""

import ast
import re
from collections.abc import Collection
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.messages.reading import reply_text
from agenteye._model.vocabulary import DEFAULT_AGENT, Event
from agenteye._spans.dialects.openinference import OpenInference
from agenteye._spans.reading import Reading

_TASK = "New task:\n"
_CACHED = re.compile(r"\bcached_tokens=(\d{1,12})")


class Smolagents(OpenInference):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "openinference.instrumentation.smolagents" or "smolagents.max_steps" in keys

    def agent_name(self, reading: Reading) -> str | None:
        # The span of a run that fails may never end, which leaves its steps without a parent.
        return DEFAULT_AGENT if reading.span.name.startswith("Step ") else super().agent_name(reading)

    def response(self, reading: Reading) -> Event:
        if reading.kind != "model":
            return {}  # An agent's usage is a running total over all its runs.
        fields = super().response(reading)
        # Only the `repr` of the provider's reply, which comes last, tells the cached tokens.
        if cached := _CACHED.findall(reading.span.text("output.value") or ""):
            fields.setdefault("cache_read_input_tokens", int(cached[-1]))
        return fields

    def input_messages(self, reading: Reading) -> list[Any]:
        messages, call_id = [], None
        for message in super().input_messages(reading):
            words = reply_text(message.get("content")) or ""
            calls = _calls_in(words) if message.get("role") == "tool-call" else None
            if calls:
                message, call_id = blocks.message("assistant", calls), calls[0].get("id")
            elif message.get("role") == "tool-response":
                result = blocks.tool_result(call_id, words.removeprefix("Observation:\n"))
                message, call_id = blocks.message("tool", [result]), None
            elif words.startswith(_TASK) and isinstance(message["content"], str):
                message = message | {"content": words.removeprefix(_TASK)}
            messages.append(message)
        return messages


def _calls_in(words: str) -> list[Any]:
    try:
        return blocks.tool_uses(blocks.blocks(ast.literal_eval(words.removeprefix("Calling tools:\n"))))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []
