"""Complete what a span's attributes tell of a call, from the provider's own request and reply on the span."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agenteye._model.replies import read_reply
from agenteye._model.vocabulary import BILLING_DETAILS, TOKEN_COUNTS, Event
from agenteye._spans import names
from agenteye._spans.foreign import as_dict
from agenteye._spans.twins import whole_input

_USAGE_KEYS = ("usage", "usage_metadata", "usageMetadata", "response_metadata")
# By key of a request, its field and type. Those about caching tell how long the provider keeps a prompt.
_PARAMETERS: dict[str, tuple[str, Any]] = {
    **{name: (name, int | float) for name in names.REQUEST_PARAMETERS},
    **dict.fromkeys(("max_completion_tokens", "max_output_tokens"), ("max_tokens", int)),
    **{name: (name, str) for name in ("previous_response_id", "prompt_cache_retention")},
    **{name: (name, dict) for name in ("prompt_cache_options", "cache_control")},
}


def parameters_in(request: Mapping[str, Any]) -> Event:
    found = ((_PARAMETERS[key], value) for key, value in request.items() if key in _PARAMETERS)
    return {name: value for (name, type_), value in found if isinstance(value, type_)}


def add_from_body(fields: Event, body: object) -> None:
    """`body` is whatever the call returned, which may be no provider's reply."""
    match body:
        case {"generations": [[{"message": {"kwargs": dict(message)}}, *_], *_]}:
            # LangChain's result. The message's id is its own.
            reply = {**message, "type": "ai", "id": as_dict(as_dict(body).get("llm_output")).get("id")}
        case _:
            reply = dict(as_dict(body))
    if isinstance(reply.get("id"), str):
        fields.setdefault("response_id", reply["id"])
    if not reply.keys().isdisjoint(_USAGE_KEYS):
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            add_from_reply(fields, read_reply(reply))


def add_from_reply(fields: Event, reply: Event) -> None:
    """If the span lacks a count, take them all. Its input then includes the cached tokens."""
    if reply.get("cost_usd") == 0 and "input_tokens" not in reply:  # A cache answered, with an old reply.
        for name in (*TOKEN_COUNTS, *BILLING_DETAILS, "total_tokens"):
            fields.pop(name, None)
    elif any(name in reply and name not in fields for name in TOKEN_COUNTS):
        fields |= {name: reply[name] for name in TOKEN_COUNTS if name in reply}
        fields["input_tokens"] = whole_input(reply)
    for name in ("stop_reason", "response_id", *BILLING_DETAILS):
        if name in reply:
            fields.setdefault(name, reply[name])
