"""Complete what a span's attributes tell of a response, from the provider's own reply on the same span."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agenteye._model.replies import read_reply
from agenteye._model.vocabulary import BILLING_DETAILS, TOKEN_COUNTS, Event


def add_from_body(fields: Event, body: Mapping[str, Any]) -> None:
    """`body` is whatever the call returned, which may be no provider's reply."""
    response_id = body.get("id")
    if isinstance(response_id, str):
        fields.setdefault("response_id", response_id)
    if "usage" in body or "response_metadata" in body:
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            add_from_reply(fields, read_reply(dict(body)))


def add_from_reply(fields: Event, reply: Event) -> None:
    """If the span lacks a count, take them all. Its input then includes the cached tokens."""
    if any(name in reply and name not in fields for name in TOKEN_COUNTS):
        fields |= {name: reply[name] for name in TOKEN_COUNTS if name in reply}
        fields["input_tokens"] = sum(reply.get(name, 0) for name in TOKEN_COUNTS if name != "output_tokens")
    for name in ("stop_reason", *BILLING_DETAILS):
        if name in reply:
            fields.setdefault(name, reply[name])
