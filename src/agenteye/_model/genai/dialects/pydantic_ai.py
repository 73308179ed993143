"""Pydantic AI: the conventions, plus a run's messages, result and approvals."""

from collections.abc import Iterator, Mapping
from typing import Any

from agenteye._model.genai import names
from agenteye._model.genai.dialects.conventions import Conventions
from agenteye._model.genai.foreign import ForeignSpan, as_dict, as_list
from agenteye._model.genai.outbound import text
from agenteye._model.messages.reading import newest_text
from agenteye._model.vocabulary import Event

_MESSAGES = "pydantic_ai.all_messages"
_RESULT = "final_result"
_DEFERRAL = "pydantic_ai.tool.deferral.name"


class PydanticAI(Conventions):
    content_attributes = (*Conventions.content_attributes, _RESULT)

    def goal(self, span: ForeignSpan) -> str | None:
        new_messages = as_list(span.json(_MESSAGES))[span.count("pydantic_ai.new_message_index") :]
        return newest_text(new_messages[:1], "user")

    def summary(self, span: ForeignSpan) -> str | None:
        return None if _deferred(span) else span.text(_RESULT)

    def ending(self, span: ForeignSpan) -> Event:
        # A run that stops for approval has no error status.
        return {"outcome": "waiting"} if span.text(_DEFERRAL) or _deferred(span) else super().ending(span)

    def human_events(self, span: ForeignSpan) -> Iterator[tuple[int, Event]]:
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
        for call in map(as_dict, as_list(_deferred(span).get("approvals"))):
            wait = {
                "type": "human_wait",
                "input_id": text(call.get("tool_call_id")),
                "prompt": f"Approve {call.get('tool_name')}({text(call.get('args') or '')})?",
                "reason": "approval_required",
            }
            yield span.end_ns - 1000, wait


def _deferred(span: ForeignSpan) -> Mapping[str, Any]:
    """The result of a run that ended with `DeferredToolRequests`."""
    result = as_dict(span.json(_RESULT))
    return result if result.keys() >= {"approvals", "calls", "metadata"} else {}
