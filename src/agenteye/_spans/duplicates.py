"""Hold a model call back while another span that may be of the same call is open, and merge the two."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap, takewhile

from agenteye._model.vocabulary import Event
from agenteye._spans import twins
from agenteye._spans.dialects.dialect import TOLD_LATER
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.placing import named_session, named_user
from agenteye._spans.tree import Node
from agenteye._spans.twins import Evidence, Proof
from agenteye._spans.writing import Opener

# The spans of one call end moments apart, but some instrumentors never end the span of a stream that failed.
MAX_HOLD_NS = 60 * 10**9
_MOST_OUTLASTED = 1000


@dataclass(eq=False)
class TracedCall:
    """A model span that has ended, or several that were merged."""

    node: Node
    request: Event
    response: Event
    libraries: set[str]
    opener: Opener | None

    @cached_property
    def evidence(self) -> Evidence:
        node, span, reading = self.node, self.node.span, self.node.reading
        session_id = None if node.scope else reading.facts.get("session")
        label = (dict(reading.layout.identity).get("session", ""), session_id) if session_id else None
        whose = named_session(node), named_user(node), label
        where = span.trace_id, span.parent_span_id is None, span.library, span.process
        asked = Evidence(*where, *whose, span.start_ns, span.end_ns, self.request.get("model"))
        return twins.with_response(asked, self.response)


class Duplicates:
    def __init__(self) -> None:
        self.watched: set[Node] = set()  # The open spans that may be model calls.
        self._by_library: dict[str, dict[str, set[Node]]] = {}  # The same, by library and trace.
        self.held: dict[TracedCall, set[Node]] = {}  # Each with the spans that it waits for.
        self._released: set[TracedCall] = set()  # Those that are held, but were written at a flush.
        # By response id, the calls that ended while another library had a span open.
        self._outlasted: OrderedDict[str, Evidence] = OrderedDict()

    def watch(self, node: Node) -> None:
        self.watched.add(node)
        self._by_library.setdefault(node.span.library, {}).setdefault(node.span.trace_id, set()).add(node)

    def awaits(self, node: Node) -> bool:
        return any(node in awaited for awaited in self.held.values())

    def is_shown_by_another(self, node: Node) -> bool:
        """Whether the opener of an open call may have been written for another span of it."""
        others = self._possible_twins(node, {node.span.library})
        return self.awaits(node) or any(other.opener or other.kind == "workflow" for other in others)

    def end(self, node: Node, call: TracedCall | None = None) -> list[TracedCall]:
        """Note that a span has ended as `call`, or is no model call. Return the calls to write now."""
        if node in self.watched:
            self._unwatch(node)
        if call is not None and self._outlasted and self._is_written(call):
            call = None
        if not self.held:
            return [] if call is None or self._hold(call) else [call]
        if call is not None:
            call = self._merge_held(call)
        too_old_ns = node.span.end_ns - MAX_HOLD_NS
        settled = dict.fromkeys(takewhile(lambda held: held.node.span.end_ns < too_old_ns, self.held))
        for held, awaited in self.held.items():
            awaited.discard(node)
            if not awaited:
                settled[held] = None
        for held in settled:
            del self.held[held]
        if call is not None and not self._hold(call):
            settled[call] = None
        unwritten = [each for each in settled if each not in self._released]
        self._released.difference_update(settled)
        return unwritten

    def drain(self) -> list[TracedCall]:
        calls = [call for call in self.held if call not in self._released]
        self._released.update(calls)
        return calls

    def _merge_held(self, call: TracedCall) -> TracedCall:
        """The call, merged with its twin if that is held."""
        # One that waits only for ended spans was told to expect a later one.
        candidates = [
            held
            for held, awaited in self.held.items()
            if call.node in awaited or all(node.ended for node in awaited)
        ]
        # Among equals the latest, as earlier ones were attempts that were retried.
        proofs = [(self._proof(call, held), place) for place, held in enumerate(candidates)]
        proof, place = max(proofs, default=(Proof.NONE, 0))
        if not proof:
            return call
        twin = candidates[place]
        del self.held[twin]
        merged = _merged(*_outer_first(call, twin), proof)
        if twin in self._released:
            self._released.remove(twin)
            self._released.add(merged)
        return merged

    def _proof(self, call: TracedCall, held: TracedCall) -> Proof:
        outer, inner = _outer_first(call, held)
        if (outer.opener and inner.opener) or not twins.may_move(inner.evidence, outer.evidence):
            return Proof.NONE  # Each opener needs its closer.
        proof = twins.proof(outer.evidence, inner.evidence, nested=outer.node in inner.node.ancestors())
        if Proof.NONE < proof < Proof.NESTING:  # Two users' calls can be that much alike.
            has_rivals = len(self.held[held]) > 1 and not twins.end_together(call.evidence, held.evidence)
            pairs = (call.node, held.node.span), (held.node, call.node.span)
            is_doubtful = has_rivals or any(starmap(_may_have_a_nearer_twin, pairs))
            if is_doubtful or twins.ask_differently(call.request, held.request):
                return Proof.NONE
        return proof

    def _is_written(self, call: TracedCall) -> bool:
        """A client's span in a trace of its own is not waited for, but it may outlast its twin."""
        twin = None if call.opener else self._outlasted.get(call.response.get("response_id", ""))
        if twin is None or call.evidence.session is not None:
            return False
        return twins.may_move(call.evidence, twin) and bool(twins.proof(twin, call.evidence))

    def _hold(self, call: TracedCall) -> bool:
        if awaited := self._possible_twins(call.node, call.libraries):
            self.held[call] = awaited
        elif "response_id" in call.response and not call.libraries.issuperset(self._by_library):
            self._outlasted[call.response["response_id"]] = call.evidence
            if len(self._outlasted) > _MOST_OUTLASTED:
                self._outlasted.popitem(last=False)
        return bool(awaited)

    def _unwatch(self, node: Node) -> None:
        self.watched.remove(node)
        traces = self._by_library[node.span.library]
        traces[node.span.trace_id].remove(node)
        if not traces[node.span.trace_id]:
            del traces[node.span.trace_id]
        if not traces:
            del self._by_library[node.span.library]

    def _possible_twins(self, node: Node, libraries: set[str]) -> set[Node]:
        """The open spans that may be of the same call as a span that these libraries have traced."""
        above = node.above
        while above is not None and above.kind in (None, "model"):
            if above.kind == "model" and not above.ended:
                return {above}
            if above.ended and above.reading.kind == TOLD_LATER and above.span.library not in libraries:
                return {above}
            above = above.above
        span = node.span
        found: set[Node] = set()
        for library, traces in self._by_library.items():
            if library not in libraries or not library:
                groups = (
                    traces.values() if span.parent_span_id is None else [traces.get(span.trace_id, set())]
                )
                found.update(other for group in groups for other in group if _related(node, other))
        found.discard(node)
        return found


def _related(ended: Node, other: Node) -> bool:
    mine, theirs = ended.span, other.span
    if theirs.start_ns <= mine.start_ns:
        # An instrumentor that works by callbacks leaves the client's span to start a trace of its own.
        return mine.parent_span_id is None or mine.trace_id == theirs.trace_id
    siblings = mine.trace_id == theirs.trace_id and mine.parent_span_id == theirs.parent_span_id
    return siblings or ended in other.ancestors()


def _may_have_a_nearer_twin(node: Node, other: ForeignSpan) -> bool:
    """Whether a span is inside a call of the other's library, or may be, as its parent has not come."""
    span = node.span
    if node.parent is None and span.parent_span_id is not None:
        return span.trace_id == other.trace_id and span.parent_span_id != other.parent_span_id
    return any(above.kind == "model" and above.span.library == other.library for above in node.ancestors())


def _outer_first(one: TracedCall, other: TracedCall) -> tuple[TracedCall, TracedCall]:
    a, b = one.node.span, other.node.span
    return (one, other) if (a.start_ns, -a.end_ns) <= (b.start_ns, -b.end_ns) else (other, one)


def _merged(outer: TracedCall, inner: TracedCall, proof: Proof) -> TracedCall:
    # Two users' calls can fail in one moment, so that is too little to move a prompt to another trace.
    is_doubtful = proof == Proof.ONE_FAILURE and outer.node.span.trace_id != inner.node.span.trace_id
    return TracedCall(
        outer.node,
        outer.request if is_doubtful else twins.merged_request(outer.request, inner.request),
        outer.response if is_doubtful else twins.merged_response(outer.response, inner.response),
        outer.libraries | inner.libraries,
        outer.opener or inner.opener,
    )
