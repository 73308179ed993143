"""Whether two spans are of one model call. The bridge, `import` and `serve` all ask here.

One call often has two spans: a framework's or an instrumentor's, and the client's own. But two users' calls
overlap just as those do, so overlapping alone proves nothing.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from agenteye._model.messages.reading import newest_text
from agenteye._model.vocabulary import BILLING_DETAILS, TOKEN_COUNTS, USAGE_FIELDS, Event

_MOMENT_NS = 250_000_000  # An exception passes through all the spans of its call within this time.
_LAST_MESSAGES = 6
_INPUT_COUNTS = tuple(name for name in TOKEN_COUNTS if name != "output_tokens")


class Evidence(NamedTuple):
    """What a span tells of its model call, without content. None is what it does not tell."""

    trace_id: str
    is_root: bool
    library: str
    process: str
    session: str | None  # That of its scope, else the outermost that it and its ancestors name.
    user: str | None
    label: Sequence[str] | None  # The attribute in which it names a session itself, and that one's value.
    start_ns: int
    end_ns: int
    model: str | None = None  # As it was asked for.
    response_id: str | None = None
    input_tokens: int | None = None  # With the cached ones.
    output_tokens: int | None = None
    ending: str | None = None  # "answered", "failed" or "cancelled".


class Proof(IntEnum):
    """Why two spans are one call, from the weakest reason to the strongest."""

    NONE = 0
    ONE_FAILURE = 1  # A call that fails has no id and no counts, but its spans end in the same moment.
    EQUAL_COUNTS = 2
    NESTING = 3
    RESPONSE_ID = 4


def with_response(asked: Evidence, response: Event) -> Evidence:
    return asked._replace(
        response_id=response.get("response_id"),
        input_tokens=whole_input(response),
        output_tokens=response.get("output_tokens"),
        ending=ending_of(response),
    )


def proof(outer: Evidence, inner: Evidence, *, nested: bool = False) -> Proof:
    """The order of the two matters only if `inner` is `nested` in `outer`."""
    if have_different_owners(outer, inner):
        return Proof.NONE
    same_id, same_model = _agree(outer.response_id, inner.response_id), _agree(outer.model, inner.model)
    same_output = _agree(outer.output_tokens, inner.output_tokens)
    if nested:
        if is_retried(outer.ending, inner.ending):
            return Proof.NONE
        # A framework may make up an id, or have its own name for a model, but then the counts agree.
        is_another = (same_id is False and not same_output) or (same_model is False and same_output is False)
        return Proof.RESPONSE_ID if same_id else Proof.NONE if is_another else Proof.NESTING
    overlap = outer.start_ns <= inner.end_ns and inner.start_ns <= outer.end_ns
    if not overlap and not (same_id and outer.trace_id == inner.trace_id):
        return Proof.NONE  # A cache gives a later caller the same response.
    if outer.library == inner.library:  # The console exporter names no library, so those may yet be two.
        return Proof.RESPONSE_ID if same_id and not outer.library else Proof.NONE
    if same_id is not None:
        return Proof.RESPONSE_ID if same_id else Proof.NONE
    if outer.process != inner.process or not same_model or outer.ending != inner.ending:
        return Proof.NONE
    if (
        outer.input_tokens
        and outer.output_tokens
        and same_output
        and outer.input_tokens == inner.input_tokens
    ):
        return Proof.EQUAL_COUNTS
    fail_together = outer.ending in ("failed", "cancelled") and end_together(outer, inner)
    return Proof.ONE_FAILURE if fail_together else Proof.NONE


def may_move(guest: Evidence, host: Evidence) -> bool:
    """Whether a span may give up its place for another's, without leaving a session that it belongs to.

    A span with a parent may still get a session from that, even if it has none yet.
    """
    if guest.trace_id == host.trace_id:
        return True
    if guest.session is not None:
        return guest.session == host.session
    return guest.is_root and guest.user in (None, host.user)


def ask_differently(one: Event, other: Event) -> bool:
    """Whether two requests end on other words of the user. A framework may wrap those in its own."""
    mine, theirs = (newest_text(each.get("messages", [])[-_LAST_MESSAGES:], "user") for each in (one, other))
    return bool(mine and theirs and mine not in theirs and theirs not in mine)


def end_together(one: Evidence, other: Evidence) -> bool:
    return abs(one.end_ns - other.end_ns) < _MOMENT_NS


def have_different_owners(one: Evidence, other: Evidence) -> bool:
    # A framework's conversation id and the app's session id are two names for one thing, so only the values
    # of the same attribute can contradict each other.
    if one.label and other.label and one.label[0] == other.label[0] and one.label[1] != other.label[1]:
        return True
    return _agree(one.session, other.session) is False or _agree(one.user, other.user) is False


def is_retried(outer_ending: str | None, inner_ending: str | None) -> bool:
    """A failure inside a call that was answered is an attempt of its own."""
    return inner_ending == "failed" and outer_ending == "answered"


def ending_of(response: Event) -> str | None:
    if response.get("error"):
        return "failed"
    if response.get("outcome") == "cancelled":
        return "cancelled"
    is_answered = response.get("output_tokens") or response.get("stop_reason") or response.get("content")
    return "answered" if is_answered else None


def whole_input(response: Event) -> int:
    return sum([count for count in map(response.get, _INPUT_COUNTS) if type(count) is int])


def merged_request(outer: Event, inner: Event) -> Event:
    request = inner | outer
    if "messages" in outer and "system" not in outer:
        request.pop("system", None)  # It is among the messages.
    return request


def merged_response(outer: Event, inner: Event) -> Event:
    response = inner | outer
    if "input_tokens" in inner:  # The client saw the provider's own counts, of this attempt alone.
        if whole_input(inner) != whole_input(outer):
            response = {name: value for name, value in response.items() if name not in BILLING_DETAILS}
        response |= {name: inner[name] for name in USAGE_FIELDS if name in inner}
        if whole_input(inner) == whole_input(outer) != whole_input(response):
            response["input_tokens"] = outer["input_tokens"]  # Only the outer span reports cached tokens.
    if "response_id" in inner:  # A framework may have made its own up.
        response["response_id"] = inner["response_id"]
    return response


def _agree(one: object, other: object) -> bool | None:
    return None if one is None or other is None else one == other
