"""The steps that are open in this process, in bounded memory."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass

from opentelemetry.context import Context
from opentelemetry.trace import Span

from agenteye._model.sessions.pairing import Pairing, Step
from agenteye._model.vocabulary import Event
from agenteye._spans import outbound
from agenteye._spans.own_calls import Attempt, OwnRequest
from agenteye.otel._own_steps import OwnTool

Ids = dict[str, str]  # trace_id, span_id and perhaps parent_span_id.
Parent = tuple[Span, Context]  # The span to hang under, and the rest of the context to start in.

MOST_OPEN = 10_000
MOST_CONTENT = 256 * 1024 * 1024  # In characters, over all open steps.


@dataclass(slots=True, eq=False)
class Live:
    """A step's span in the making."""

    ids: Ids
    start_ns: int
    draft: outbound.SpanDraft | None
    span: Span | None = None
    parent: Parent | None = None  # Of a wait, whose span is started only as it ends.
    started_with: outbound.Attributes | None = None
    request: OwnRequest | None = None
    attempt: Attempt | None = None
    tool: OwnTool | None = None
    size: int = 0


class OpenSteps:
    """The caller holds the lock."""

    def __init__(self) -> None:
        self._sessions: dict[str, Pairing] = {}
        self._steps: OrderedDict[Step, None] = OrderedDict()  # Oldest first.
        self._size = 0
        self.by_span: dict[str, Live] = {}

    def __iter__(self) -> Iterator[Step]:
        return iter(self._steps)

    def pair(self, event: Event) -> tuple[Step, list[Step]]:
        """Return the event's step, and the calls that it abandons."""
        session_id = event["session_id"]
        pairing = self._sessions.get(session_id)
        if pairing is None:
            pairing = self._sessions[session_id] = Pairing()
        step = pairing.add(event)
        if step.closer is None:
            return step, []
        self._remove(step)
        abandoned = pairing.abandon_calls(step) if step.calls else []
        for call in abandoned:
            self._remove(call)
        if not pairing.count and not pairing.abandoned:
            del self._sessions[session_id]
        return step, abandoned

    def add(self, step: Step, live: Live) -> list[Step]:
        """Keep a step that has been opened, and return those that had to make room."""
        self._steps[step] = None
        self.by_span[live.ids["span_id"]] = live
        if live.draft is not None and live.draft.content:
            live.size = sum(map(len, live.draft.content.values()))
            self._size += live.size
        evicted = []
        while len(self._steps) > MOST_OPEN or self._size > MOST_CONTENT:
            evicted.append(self._evict())
        if len(self._sessions) > 2 * MOST_OPEN:  # Those that only wait for late closers.
            self._sessions = {
                session_id: pairing for session_id, pairing in self._sessions.items() if pairing
            }
        return evicted

    def take_all(self) -> list[Step]:
        """Give up on every open step. The newest come first, so children end before their parents."""
        return [self._evict() for _ in range(len(self._steps))][::-1]

    def _evict(self) -> Step:
        step = next(iter(self._steps))
        self._remove(step)
        assert step.opener is not None
        session_id = step.opener["session_id"]
        pairing = self._sessions[session_id]
        pairing.forget(step)
        if not pairing:
            del self._sessions[session_id]
        return step

    def _remove(self, step: Step) -> None:
        if step in self._steps:
            del self._steps[step]
            self.by_span.pop(step.state.ids["span_id"], None)
            self._size -= step.state.size
