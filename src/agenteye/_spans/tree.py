"""Keep spans in their trees, and know what kind of step each is."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from agenteye._spans import dialects
from agenteye._spans.dialects.dialect import Revealed
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.reading import Reading

if TYPE_CHECKING:
    from agenteye._spans.notes import Notes
    from agenteye._spans.own_calls import OwnRequest
    from agenteye._spans.placing import Placement
    from agenteye._spans.writing import Opener

AGENTS = ("agent", "workflow")  # A workflow is an agent too, once a step has happened inside it.
CONTAINERS = (*AGENTS, "tool")  # The kinds that steps hang under.
_STEPS = frozenset((*CONTAINERS, "model", "score"))


class EnclosingScope(Protocol):
    """The agenteye scope in which a span was started."""

    @property
    def session_id(self) -> str: ...
    @property
    def agent_id(self) -> str | None: ...
    @property
    def trace_id(self) -> str | None: ...
    @property
    def span_id(self) -> str | None: ...
    @property
    def fields(self) -> Mapping[str, Any]: ...


class Origin(NamedTuple):
    """What surrounded a span as it started."""

    scope: EnclosingScope | None = None
    # Our own steps that were open, of which it may be a second record.
    own_requests: tuple[OwnRequest, ...] = ()
    own_tools: tuple[str, ...] = ()  # Their names.
    session: str | None = None  # One that the tracing context named.


NO_ORIGIN = Origin()


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A span in its tree. Only this module writes its fields, but for the last three."""

    span: ForeignSpan
    origin: Origin
    scope: EnclosingScope | None  # Its origin's, or else its parent's.
    parent: Node | None
    above: Node | None  # Its parent, unless a scope of ours comes between the two.
    attributes_now: Callable[[], Mapping[str, Any]] | None  # Of a span that is open in this process.

    reading: Reading = field(init=False)
    kind: str | None = None  # The step that it gives. It is settled once anything of it is written.
    revealed: Revealed | None = None
    usage_below: bool = False
    ended: bool = False

    # Each belongs to the module of its type.
    notes: Notes | None = None
    placement: Placement | None = None
    opener: Opener | None = None

    def ancestors(self) -> Iterator[Node]:
        node = self.parent
        while node is not None:
            yield node
            node = node.parent

    def container(self) -> Node | None:
        """The nearest agent or tool above it, within its scope."""
        node = self.above
        while node is not None and node.kind not in CONTAINERS:
            node = node.above
        return node

    def agent_name(self) -> str | None:
        return (self.revealed and self.revealed.name) or self.reading.dialect.agent_name(self.reading)

    def read(self) -> None:
        """Take in what an open span has said since it was last read."""
        if self.attributes_now is not None:
            self.span.attributes = self.attributes_now()
        if not self.ended:
            self._classify()

    def read_ancestors(self) -> None:
        """Up to one whose place is settled."""
        above = self.above
        while above is not None and above.placement is None:
            if above.attributes_now is not None or above.revealed is not None:
                above.read()
            above = above.above

    def assume(self, reading: Reading) -> None:
        """Take an open span for what its dialect foresees."""
        self.reading, self.kind = reading, reading.kind

    def give_no_step(self) -> None:
        self.kind = None

    def note_usage(self) -> None:
        """Tokens were counted here, so any on the spans above are only sums."""
        node: Node | None = self
        while node is not None and not node.usage_below:
            node.usage_below = True
            node = node.parent

    def _classify(self) -> None:
        span, parent = self.span, self.parent
        self.reading = reading = dialects.read(span, parent is None or parent.span.library != span.library)
        if self.placement is None and self.opener is None:
            self.kind = reading.kind if reading.kind in _STEPS else self.revealed and self.revealed.kind


class Tree:
    """It keeps `capacity` open spans, and as many ended ones, whose children may yet start."""

    def __init__(self, capacity: int) -> None:
        self.open: OrderedDict[tuple[str, str], Node] = OrderedDict()  # By trace id and span id.
        self._ended: OrderedDict[tuple[str, str], Node] = OrderedDict()
        self._capacity = capacity

    def find(self, trace_id: str, span_id: str) -> Node | None:
        key = trace_id, span_id
        return self.open.get(key) or self._ended.get(key)

    def link(
        self, span: ForeignSpan, origin: Origin, attributes_now: Callable[[], Mapping[str, Any]] | None
    ) -> Node:
        parent = self.find(span.trace_id, span.parent_span_id) if span.parent_span_id else None
        if parent and (origin.scope is None or same_scope(parent.scope, origin.scope)):
            return Node(span, origin, origin.scope or parent.scope, parent, parent, attributes_now)
        return Node(span, origin, origin.scope, parent, None, attributes_now)

    def start(self, node: Node) -> Node | None:
        """Return a span that had to make room."""
        node._classify()
        self.open[node.span.trace_id, node.span.span_id] = node
        return self.open.popitem(last=False)[1] if len(self.open) > self._capacity else None

    def end(self, node: Node, span: ForeignSpan) -> None:
        key = span.trace_id, span.span_id
        was_read = self.open.pop(key, None) and span is node.span and not (node.attributes_now or span.events)
        node.span = dialects.with_event_attributes(span) if span.events else span
        node.attributes_now, node.ended = None, True
        self._ended[key] = node
        if len(self._ended) > self._capacity:
            self._ended.popitem(last=False)
        if not was_read:
            node._classify()
        reading = node.reading
        if node.kind == "model":
            node.span = reading.dialect.whole_call(node.span)
        if node.parent and not node.parent.placement:
            revealed = reading.dialect.reveals(reading, (above.reading for above in node.ancestors()))
            for above in node.ancestors() if revealed else ():
                above.revealed = above.revealed or revealed.get(above.reading)


def same_scope(one: EnclosingScope | None, other: EnclosingScope | None) -> bool:
    if one is other:
        return True
    if one is None or other is None:
        return False
    return (one.session_id, one.span_id) == (other.session_id, other.span_id)
