"""Derive a session's spans and summary from its events, one event at a time."""

from collections.abc import Callable
from itertools import filterfalse
from typing import Any

from agenteye._base.encoding import text_of
from agenteye._model.sessions.echoes import Failure, is_echo
from agenteye._model.sessions.pairing import Pairing, Step
from agenteye._model.sessions.span import (
    NAME_FIELD,
    REPLAY,
    Span,
    Usage,
    count_of,
    failure_text,
    result_of,
    usage_of,
)
from agenteye._model.sessions.summary import Summary
from agenteye._model.vocabulary import (
    ANNOTATIONS,
    CLOSES,
    ENVELOPE,
    OPENS,
    PAIR_ID,
    STANDARD_FIELDS,
    WAITS,
    Event,
)

# From a model, its provider, a time and a usage to dollars, or to a negative number if the price is unknown.
Price = Callable[[str, str, int, Usage], float]

MAX_FIELD_LENGTH = 256  # Of a custom field's text, for it to be grouped by.
MAX_CLOCK_SKEW = 60_000_000  # How long before its opener another machine may have stamped a closer.
_REMEMBERED = 20
# The bridge adds a goal to an agent's end, and a response_id to each model call. Nobody groups by those.
NOT_CUSTOM = {type_: names | {"goal", "response_id"} for type_, names in STANDARD_FIELDS.items()}
_NEVER_CUSTOM = frozenset((*ENVELOPE, *ANNOTATIONS))
_RESUMING = frozenset((*OPENS, "agent_resume", "human_input", "human_interrupt"))
_NO_FIELDS: dict[str, Any] = {}


def in_order(entries: dict[bytes, tuple[int, Event]]) -> list[tuple[int, bytes, Event]]:
    """Sort parsed lines by time, in a way that does not depend on the order in which they came."""
    ordered = [(at, line, event) for line, (at, event) in entries.items()]
    if len({entry[0] for entry in ordered}) == len(ordered):
        ordered.sort()
    else:
        ordered.sort(key=lambda entry: (entry[0], _tie_rank(entry[2]), entry[1]))
    return ordered


def _tie_rank(event: Event) -> int:
    """The order of events that share a timestamp: from the outside in, then out again."""
    type_ = event["type"]
    nested = "parent_span_id" in event or "parent_id" in event
    if type_ == "agent_start":
        return 1 if nested else 0
    if type_ == "agent_end":
        return 5 if nested else 6
    return 2 if type_ in OPENS else 4 if type_ in CLOSES else 3


class Session:
    """Give it the events in time order. What they changed collects in `spans` and `labels`."""

    __slots__ = ("_price", "labels", "pairing", "recent", "spans", "summary", "unechoed")

    def __init__(self, summary: Summary, price: Price) -> None:
        self.summary = summary
        self.pairing = Pairing()
        # Answered waits and closers without an opener, by kind and id: what a later event may belong to.
        self.recent: dict[tuple[str, str], Span] = {}
        self.unechoed: list[Failure] = []  # Failures that have been reported only once.
        self.spans: dict[int, Span] = {}
        self.labels: set[tuple[str, str]] = set()  # The name and text of each custom field.
        self._price = price

    def add(self, id_: int, at: int, event: Event) -> None:
        summary = self.summary
        summary.events += 1
        summary.last_at = at
        step = self.pairing.add(event)
        span: Span | None = step.state
        if span is None:
            span = step.state = self._begin(step, id_, at, event)
        standard = NOT_CUSTOM.get(event["type"], _NEVER_CUSTOM)
        if "user_id" in standard and "user_id" in event:
            self.labels.add(("user_id", text_of(event["user_id"])))  # Who acted: to be found, but no field.
        for name in filterfalse(standard.__contains__, event):
            if span.fields.get(name) != event[name]:
                self._add_field(span, name, event[name])
        if turn := summary.open_turns.get(span.turn):
            turn.last_at = at
        if summary.paused_at and _resumes(event):
            summary.add_wait(summary.paused_at, at, span.turn)
            summary.paused_at = 0
        if span.kind != REPLAY:
            self.spans[span.id] = span
            if step.closer is event:
                self._end(step, span, id_, at, event)

    def status(self) -> str:
        """The status apart from open waits, and from how long ago all this was."""
        summary = self.summary
        going = summary.status == "waiting" or (
            not summary.turns and summary.status != "interrupted" and (self.pairing or summary.paused_at)
        )
        return "running" if going else summary.status

    def _begin(self, step: Step, id_: int, at: int, event: Event) -> Span:
        kind, summary = step.kind, self.summary
        parent: Span | None = step.parent.state if step.parent else None
        if self.recent and (earlier := self.recent.get(key := (kind, event.get(PAIR_ID.get(kind, ""), "")))):
            if step.opener and earlier.duration_ms < 0 and at - earlier.ended_at <= MAX_CLOCK_SKEW:
                self.pairing.forget(step)
                del self.recent[key]
                earlier.opener, earlier.duration_ms = id_, 0
                return earlier
            if step.opener and kind in WAITS and event.get("span_id") == earlier.span_id:
                kind = REPLAY
            elif not step.opener and kind in WAITS and not earlier.ended_at < _measured_start(at, event) < at:
                kind, parent = event["type"], earlier  # A second answer is kept, and is no second wait.

        name = event.get(NAME_FIELD.get(kind, ""))
        if type(name) is not str:
            name = "" if name is None else text_of(name)
        parent_id, turn, fields = (parent.id, parent.turn, parent.fields) if parent else (0, 0, _NO_FIELDS)
        opener = id_ if step.opener else 0
        agent_id, environment = event["agent_id"], event["environment"]
        span = Span(
            id_,
            summary.events,
            kind,
            name,
            agent_id,
            environment,
            parent_id,
            turn,
            fields,
            at,
            opener,
            event.get("span_id", ""),
            event.get("parent_span_id", ""),
        )
        if not opener and kind in PAIR_ID:
            span.started_at = _measured_start(at, event)

        if kind == "model":
            summary.model_calls += 1
        elif kind == "tool":
            summary.tool_calls += 1
        elif kind == "agent" and not parent:
            span.turn = id_
            summary.start_turn(span, event)
        elif kind in WAITS:
            summary.open_waits[id_] = at, turn
        return span

    def _end(self, step: Step, span: Span, id_: int, at: int, event: Event) -> None:
        kind, summary = span.kind, self.summary
        span.closer, span.ended_at = id_, at
        measured = count_of(event.get("duration_ms"))
        if measured is not None:
            span.duration_ms = measured
        elif span.opener:
            span.duration_ms = (at - span.started_at) / 1000

        status = result_of(event) if "error" in event or "outcome" in event or kind == "error" else "success"
        if status == "failed":
            self._fail(step, span, event)
        elif span.status != "interrupted":
            span.status = status

        if kind == "model":
            self._end_model_call(span, event)
        elif kind == "agent":
            self._end_agent(step, span, event)
        elif kind in WAITS:
            self._end_wait(span, event, measured)
        elif kind == "human_pause":
            summary.paused_at = summary.paused_at or at
        elif kind == "human_interrupt":
            self._interrupt(step)
        if kind in PAIR_ID and kind != "agent":
            if kind in WAITS or not span.opener:
                self._remember(span, event)
            if not (span.turn or summary.open_turns or kind in WAITS):
                summary.outside_turns.add(span.started_at, at)
        if not (summary.turns or span.parent) and (kind in PAIR_ID or kind == "error"):
            summary.status = status

    def _fail(self, step: Step, span: Span, event: Event) -> None:
        span.status, span.error = "failed", failure_text(event)
        if not is_echo(self.unechoed, span, event) and not span.has_failed_child:
            span.counted = 1
            self.summary.errors += 1
        if step.parent:
            step.parent.state.has_failed_child = True

    def _end_model_call(self, span: Span, response: Event) -> None:
        if model := response.get("model"):
            span.name = text_of(model)
        span.usage = usage_of(response)
        if span.usage:
            span.provider = text_of(span.fields.get("provider", ""))
            span.cost = self._price(span.name, span.provider, span.started_at, span.usage)
            self.summary.add_usage(span)

    def _end_agent(self, step: Step, span: Span, event: Event) -> None:
        for call in self.pairing.abandon_calls(step):
            left: Span = call.state
            left.status, left.ended_at = "unfinished", span.ended_at
            self.spans[left.id] = left
        if self.unechoed:
            self.unechoed = [failure for failure in self.unechoed if failure.parent != span.id]
        if span.turn == span.id:
            self.summary.end_turn(span, event)

    def _end_wait(self, span: Span, answer: Event, measured: int | None) -> None:
        # A process that replays the step measures only from its own repeat of the question. One that never
        # saw the answer to an earlier question of this id measures from that question.
        if span.opener:
            waited = (span.ended_at - span.started_at) / 1000
            earlier = self.recent.get((span.kind, answer.get(PAIR_ID[span.kind], "")))
            asked_at = _measured_start(span.ended_at, answer)
            if measured and measured > waited + 1 and asked_at >= (earlier.ended_at if earlier else 0):
                span.started_at = asked_at
            else:
                span.duration_ms = waited
        del self.summary.open_waits[span.id]
        answering = self.pairing.enclosing(answer)
        self.summary.add_wait(
            span.started_at, span.ended_at, span.turn, answering.state.turn if answering else 0
        )

    def _interrupt(self, step: Step) -> None:
        agent = step.parent if step.parent is None or step.parent.kind == "agent" else step.parent.agent
        if agent:
            agent.state.status = "interrupted"
            self.spans[agent.state.id] = agent.state
        if not agent or agent.state.id == self.summary.latest_turn:
            self.summary.status = "interrupted"

    def _remember(self, span: Span, closer: Event) -> None:
        if pair_id := closer.get(PAIR_ID[span.kind]):
            self.recent.pop((span.kind, pair_id), None)  # So that it counts as the newest.
            self.recent[span.kind, pair_id] = span
            if len(self.recent) > _REMEMBERED:
                del self.recent[next(iter(self.recent))]

    def _add_field(self, span: Span, name: str, value: object) -> None:
        if not isinstance(value, list | dict) and len(text := text_of(value)) <= MAX_FIELD_LENGTH:
            span.fields = span.fields | {name: value}
            if span.kind != "model" or span.order == 1:  # A temperature says nothing about the session.
                self.summary.fields.setdefault(name, value)
            self.labels.add((name, text))


def _measured_start(at: int, closer: Event) -> int:
    return max(0, at - 1000 * (count_of(closer.get("duration_ms")) or 0))


def _resumes(event: Event) -> bool:
    """Whether an event shows that a suspended agent went on. Calls already under way may still end."""
    return event["type"] in _RESUMING or (event["type"] == "agent_end" and result_of(event) != "waiting")
