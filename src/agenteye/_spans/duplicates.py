"""One model call often has two spans: a framework's or an instrumentor's, and the client's own."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import takewhile

from agenteye._model.vocabulary import TOKEN_COUNTS, Event
from agenteye._spans import twins
from agenteye._spans.tree import EnclosingScope, Node, Position, same_scope

# The spans of one call end moments apart, but some instrumentors never end the span of a stream that failed.
MAX_HOLD_NS = 60 * 10**9
RETRIES_NS = 600 * 10**9  # For how long after a request the client may still be making attempts at it.


@dataclass(slots=True, eq=False)
class TracedCall:
    """A model span that has ended, or several that were merged."""

    node: Node
    request: Event
    response: Event
    libraries: set[str]
    awaited: set[Node] = field(init=False)  # Once it is held, the open spans that may be of the same call.
    released: bool = False  # It was written while they were still open.


@dataclass(slots=True, eq=False)
class OwnRequest:
    """A `model_request` of our own, which the client's span for the same call must not double."""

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


class Duplicates:
    """Holds a model call back for as long as another span that may be of the same call is open."""

    def __init__(self) -> None:
        self._open: dict[str, dict[str, set[Node]]] = {}  # By library and trace, what may be model calls.
        self.held: dict[TracedCall, None] = {}

    def watch(self, node: Node) -> None:
        node.watched = True
        self._open.setdefault(node.span.library, {}).setdefault(node.span.trace_id, set()).add(node)

    def awaits(self, node: Node) -> bool:
        return any(node in held.awaited for held in self.held)

    def is_shown_by_another(self, node: Node) -> bool:
        """Whether the opener of an open call may have been written for another span of it."""
        others = self._possible_duplicates(node, {node.span.library})
        return self.awaits(node) or any(
            other.opener is not None or other.kind == "workflow" for other in others
        )

    def end(self, node: Node, call: TracedCall | None = None) -> list[TracedCall]:
        """Note that a span has ended as `call`, or is no model call. Return the calls to write now."""
        if node.watched:
            self._unwatch(node)
        if not self.held:
            return [] if call is None or self._hold(call) else [call]
        if call is not None:
            self._recognize(call)
        waiting = [held for held in self.held if node in held.awaited]
        match = _best_match(call, waiting) if call else None
        if call and match:
            waiting.remove(match)
            del self.held[match]
            call = _merged(*_outer_first(call, match))
        settled = self._expired(node.span.end_ns)
        for held in waiting:
            held.awaited.remove(node)
            if not held.awaited and held in self.held:
                del self.held[held]
                settled.append(held)
        if call is not None and not self._hold(call):
            settled.append(call)
        return [call for call in settled if not call.released]

    def drain(self) -> list[TracedCall]:
        calls = [call for call in self.held if not call.released]
        for call in calls:
            call.released = True
        return calls

    def _recognize(self, call: TracedCall) -> None:
        """If this is the later span that a held call was told to expect, let that wait for it."""
        for held in self.held:
            if _agree(held.response, call.response, "response_id") and all(it.ended for it in held.awaited):
                held.awaited = {call.node}

    def _hold(self, call: TracedCall) -> bool:
        call.awaited = self._possible_duplicates(call.node, call.libraries)
        if call.awaited:
            self.held[call] = None
        return bool(call.awaited)

    def _unwatch(self, node: Node) -> None:
        node.watched = False
        traces = self._open.get(node.span.library, {})
        if nodes := traces.get(node.span.trace_id):
            nodes.discard(node)
            if not nodes:
                del traces[node.span.trace_id]

    def _expired(self, now_ns: int) -> list[TracedCall]:
        expired = list(takewhile(lambda call: call.node.span.end_ns < now_ns - MAX_HOLD_NS, self.held))
        for call in expired:
            del self.held[call]
        return expired

    def _possible_duplicates(self, node: Node, libraries: set[str]) -> set[Node]:
        """The open spans that may be of the same call as a span that these libraries have traced."""
        above = node.above
        while above is not None and above.kind in (None, "model"):
            if above.kind == "model" and not above.ended:
                return {above}
            if above.told_later and above.span.library not in libraries:
                return {above}
            above = above.above
        span = node.span
        found: set[Node] = set()
        for library, traces in self._open.items():
            if library not in libraries or not library:
                groups = (
                    traces.values() if span.parent_span_id is None else [traces.get(span.trace_id, set())]
                )
                found.update(other for group in groups for other in group if _related(node, other))
        found.discard(node)
        return found


def describe_same_call(outer: Event, inner: Event) -> bool:
    """Whether a response may be that of a call made inside it. A failure before an answer is a retry."""
    answered = not outer.get("error") and any(map(outer.get, ("output_tokens", "stop_reason", "content")))
    return not (inner.get("error") and answered)


def complete(response: Event, inner: Event) -> None:
    """Fill a response of our own in from the client's span. What the caller passed is kept."""
    # A caller who counts cached tokens into the input must not get them a second time.
    counts_agree = response.get("input_tokens", inner.get("input_tokens")) == inner.get("input_tokens")
    for name, value in inner.items():
        if counts_agree or name not in TOKEN_COUNTS:
            response.setdefault(name, value)


def _related(ended: Node, other: Node) -> bool:
    mine, theirs = ended.span, other.span
    if theirs.start_ns <= mine.start_ns:
        # An instrumentor that works by callbacks leaves the client's span to start a trace of its own.
        return mine.parent_span_id is None or mine.trace_id == theirs.trace_id
    siblings = mine.trace_id == theirs.trace_id and mine.parent_span_id == theirs.parent_span_id
    return siblings or ended in other.ancestors()


def _outer_first(one: TracedCall, other: TracedCall) -> tuple[TracedCall, TracedCall]:
    a, b = one.node.span, other.node.span
    return (one, other) if (a.start_ns, -a.end_ns) <= (b.start_ns, -b.end_ns) else (other, one)


def evidence_of(call: TracedCall) -> twins.Evidence:
    node, response, span = call.node, call.response, call.node.span
    lineage = [each.facts for each in (node, *node.ancestors())]
    sessions: list[str | None] = [facts["session"] for facts in lineage if "session" in facts]
    key = dict(node.layout.identity).get("session", "")
    return twins.Evidence(
        span.trace_id,
        span.parent_span_id is None,
        span.library,
        span.process,
        node.scope.session_id if node.scope else (sessions or [node.ambient_session])[-1],
        next((facts["user_id"] for facts in lineage if "user_id" in facts), None),
        (key, node.facts["session"]) if "session" in node.facts and not node.scope else None,
        span.start_ns,
        span.end_ns,
        call.request.get("model"),
        response.get("response_id"),
        twins.whole_input(response),
        response.get("output_tokens"),
        twins.ending_of(response),
    )


def _best_match(call: TracedCall, candidates: list[TracedCall]) -> TracedCall | None:
    # A shortcut, so that many parallel calls need no scoring.
    if response_id := call.response.get("response_id"):
        candidates = [it for it in candidates if it.response.get("response_id") == response_id] or candidates
    # Among equals the latest, as earlier ones were attempts that were retried.
    scored = [(_likeness(*_outer_first(call, other)), place) for place, other in enumerate(candidates)]
    score, place = max(scored, default=(0, 0))
    return candidates[place] if score else None


def _likeness(outer: TracedCall, inner: TracedCall) -> int:
    if outer.node.opener is not None and inner.node.opener is not None:
        return 0  # Each needs a closer.
    host, guest = evidence_of(outer), evidence_of(inner)
    nested = outer.node in inner.node.ancestors()
    return twins.proof(host, guest, nested=nested) if twins.may_move(guest, host) else 0


def _agree(one: Event, other: Event, name: str) -> bool | None:
    return bool(one[name] == other[name]) if name in one and name in other else None


def _merged(outer: TracedCall, inner: TracedCall) -> TracedCall:
    if inner.node.opener is not None and outer.node.opener is None:
        outer.node.opener, outer.node.shown_as = inner.node.opener, inner.node.shown_as or inner.node
    return TracedCall(
        outer.node,
        twins.merged_request(outer.request, inner.request),
        twins.merged_response(outer.response, inner.response),
        outer.libraries | inner.libraries,
        released=outer.released or inner.released,
    )
