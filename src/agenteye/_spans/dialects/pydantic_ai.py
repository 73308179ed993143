"""Pydantic AI: a run's messages, result and approvals."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from agenteye._model.messages.reading import items_of, newest_text
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event
from agenteye._spans import names
from agenteye._spans.dialects.dialect import Dialect
from agenteye._spans.foreign import as_dict
from agenteye._spans.outbound import text
from agenteye._spans.reading import Reading

_MESSAGES = "pydantic_ai.all_messages"
_RESULT = "final_result"
_DEFERRAL = "pydantic_ai.tool.deferral.name"


class PydanticAI(Dialect):
    sums_up_calls = True

    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "pydantic-ai" or _MESSAGES in keys or _DEFERRAL in keys

    def goal(self, reading: Reading) -> str | None:
        first = count_of(reading.span.attributes.get("pydantic_ai.new_message_index")) or 0
        return newest_text(items_of(reading.span.json(_MESSAGES))[first : first + 1], "user")

    def summary(self, reading: Reading) -> str | None:
        return None if _deferred(reading) else reading.span.text(_RESULT)

    def ending(self, reading: Reading) -> Event:
        # A run that stops for approval has no error status.
        is_waiting = reading.span.text(_DEFERRAL) or _deferred(reading)
        return {"outcome": "waiting"} if is_waiting else super().ending(reading)

    def human_events(self, reading: Reading) -> Iterator[tuple[int, Event]]:
        span = reading.span
        for event in span.events:
            if event.name == "pydantic_ai.approval.decision":
                approved = bool(event.attributes.get("pydantic_ai.approval.approved"))
                answer = {
                    "type": "human_input",
                    "input_id": text(event.attributes.get(names.TOOL_CALL_ID)),
                    "response": "approved" if approved else "denied",
                    "user_id": span.text("pydantic_ai.approval.answered_by"),
                    "approved": approved,
                }
                yield event.time_ns, answer
        for call in map(as_dict, items_of(_deferred(reading).get("approvals"))):
            wait = {
                "type": "human_wait",
                "input_id": text(call.get("tool_call_id")),
                "prompt": f"Approve {call.get('tool_name')}({text(call.get('args') or '')})?",
                "reason": "approval_required",
                "tool_name": call.get("tool_name"),
            }
            yield span.end_ns - 1000, wait


def _deferred(reading: Reading) -> Mapping[str, Any]:
    """The result of a run that ended with `DeferredToolRequests`."""
    result = as_dict(reading.span.json(_RESULT))
    return result if result.keys() >= {"approvals", "calls", "metadata"} else {}
