"""Tell when a model call sends a failed one again."""

import zlib
from itertools import takewhile

from agenteye._base.encoding import to_json
from agenteye._model.messages.items import SYSTEM_ROLES, message_items
from agenteye._model.messages.reading import items_of
from agenteye._model.sessions.steps import StepState
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event


def request_checksum(request: Event) -> int:
    """Of its system prompt and newest message, in whichever provider's shape. 0 if they are not recorded."""
    messages = items_of(request.get("messages"))
    if not messages:
        return 0
    sent = (item for message in messages for item in message_items(message))
    items = message_items(request.get("system"), "system")
    items += takewhile(lambda item: item.role in SYSTEM_ROLES, sent)
    items += message_items(messages[-1])[-1:]
    return zlib.crc32(to_json([item.text for item in items]))


def is_retry(call: StepState, request: Event, failed: StepState) -> bool:
    """A fallback to another model is a retry too. Without content, only the field `attempt` shows one."""
    if (call.turn, call.agent_id) != (failed.turn, failed.agent_id) or call.started_at < failed.ended_at:
        return False
    if call.question and failed.question:
        return call.question == failed.question
    is_same_caller = (call.parent, call.model) == (failed.parent, failed.model)
    failed_attempt = count_of(failed.fields.get("attempt")) or 1
    return is_same_caller and count_of(request.get("attempt")) == failed_attempt + 1
