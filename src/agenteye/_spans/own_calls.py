"""Model calls that we record ourselves, which another library's span must not double."""

from collections import deque
from dataclasses import dataclass
from itertools import takewhile

from agenteye._model.vocabulary import TOKEN_COUNTS, Event
from agenteye._spans import names, twins
from agenteye._spans.duplicates import TracedCall
from agenteye._spans.tree import EnclosingScope, Node, same_scope
from agenteye._spans.twins import Evidence
from agenteye._spans.writing import Position

RETRIES_NS = 600 * 10**9  # For how long after a request the client may still be making attempts at it.
MOST_RECENT = 4096


@dataclass(slots=True, eq=False)
class OwnRequest:
    """A `model_request` that the app wrote around its call, so that the client's span is inside it."""

    opener: Event
    ids: dict[str, str]
    start_ns: int
    scope: EnclosingScope | None  # Where a plain request was recorded.
    call: TracedCall | None = None  # The client's latest span, until the request is answered.
    matched: bool = False
    answered: bool = False
    end_ns: int = 0  # When the call ended, if it raised and so gets no response of ours.

    def may_cause(self, start_ns: int, scope: EnclosingScope | None) -> bool:
        """Whether a span can come from this request.

        A plain request whose call raised is never closed, and must not claim every later span.
        """
        return not self.answered and same_scope(self.scope, scope) and start_ns - self.start_ns < RETRIES_NS

    def take(self, call: TracedCall) -> TracedCall | None:
        """Take a client's span as this request's. Return any call that proves to be another attempt."""
        matched, self.matched = self.matched, True
        if self.answered:
            return call if matched else None
        earlier, self.call = self.call, call
        return earlier

    @property
    def failed(self) -> bool:
        return self.call is not None and "error" in self.call.response

    @property
    def position(self) -> Position:
        opener, ids = self.opener, self.ids
        return Position(opener["session_id"], opener["agent_id"], ids["trace_id"], ids.get("parent_span_id"))


def requests_around(node: Node) -> list[OwnRequest]:
    container = node.container()  # A request that was open before that began is not for this call.
    return [
        own for own in node.origin.own_requests if not (container and own in container.origin.own_requests)
    ]


def complete(response: Event, inner: Event) -> None:
    """Fill a response of our own in from the client's span. What the caller passed is kept."""
    # A caller who counts cached tokens into the input must not get them a second time.
    counts_agree = response.get("input_tokens", inner.get("input_tokens")) == inner.get("input_tokens")
    for name, value in inner.items():
        if counts_agree or name not in TOKEN_COUNTS:
            response.setdefault(name, value)


@dataclass(slots=True, eq=False)
class Attempt:
    """A call that `instrument()` recorded on the wire, so that any other span of it is around it."""

    evidence: Evidence
    may_be_retried: bool = False


def is_attempt(request: Event) -> bool:
    return "api" in request


class Attempts:
    """They tell more than a span does, and are written already, so a span around one gives no step."""

    def __init__(self) -> None:
        self.latest_in: dict[Node, Attempt] = {}  # By the open spans around it.
        self._recent: deque[Evidence] = deque(maxlen=MOST_RECENT)  # In the order of their ends.

    def begin(
        self, request: Event, trace_id: str, process: str, start_ns: int, around: list[Node]
    ) -> Attempt:
        whose = request["session_id"], request.get("user_id"), None
        asked = Evidence(
            trace_id, False, names.LIBRARY, process, *whose, start_ns, start_ns, request.get("model")
        )
        attempt = Attempt(asked)
        for node in around:
            self.latest_in[node] = attempt
            node.note_usage()
        return attempt

    def end(self, attempt: Attempt, response: Event, end_ns: int) -> None:
        attempt.evidence = twins.with_response(attempt.evidence._replace(end_ns=end_ns), response)
        attempt.may_be_retried = "error" in response and "time_to_first_chunk_ms" not in response
        self._recent.append(attempt.evidence)

    def include(self, call: TracedCall) -> bool:
        """Whether a span's call was recorded as one or more attempts."""
        if attempt := self.latest_in.get(call.node):
            # It was made inside this very span, which may have named the session only afterwards.
            inner = attempt.evidence._replace(session=None, user=None, ending=None)
            if twins.proof(call.evidence, inner, nested=True):
                return True
        if not self._recent:
            return False
        theirs = call.evidence
        overlapping = takewhile(lambda own: own.end_ns >= theirs.start_ns, reversed(self._recent))
        return any(twins.proof(theirs, own) and twins.may_move(theirs, own) for own in overlapping)
