"""The states of a received trace, and how long it stays in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from agenteye._base.quantities import HOUR, MINUTE, SECOND
from agenteye._spans import dialects
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.runs import usage_span_id
from agenteye._store.traces.draft import Draft


class State(StrEnum):
    """In the first three, the trace's new events are provisional. Those that were final before stay so."""

    RUNNING = "running"  # Its root has not come, or the calls that a span sums up.
    CALLED = "called"  # Its root is in another process, which may not send to us.
    SETTLING = "settling"  # Its root has come, but an exporter's next batch may well change it.
    FINAL = "final"  # Its spans are still held, for those that are late or outlast their root.
    RELEASED = "released"  # It holds no spans, and only knows a resend.


Patience = dict[State, int]  # For how long a silent trace stays in a state.


def patience(unfinished_after: int) -> Patience:
    return {
        State.RUNNING: unfinished_after,
        State.CALLED: min(MINUTE, unfinished_after),
        State.SETTLING: min(6 * SECOND, unfinished_after),  # Exporters send every five.
        State.FINAL: HOUR,
    }


@dataclass(slots=True)
class Trace:
    """A row of `traces`. Times are microseconds, by this machine's clock."""

    id: int
    trace_id: str
    state: str = State.RUNNING
    has_root: bool = False
    merged_into: int | None = None  # The trace that holds its spans, if the two tell of one call.
    held_spans: int = 0
    held_bytes: int = 0
    shown_spans: int = 0  # How many of those its events show.
    earlier_session: str | None = None  # That of the spans that it no longer holds.
    ended_at: int = 0  # When its last span did, by its sender's clock.
    received_at: int = 0
    rests_until: int = 0  # It is not converted again before then.
    wake_at: int | None = None  # When there will be something to do for it.
    span_keys: bytes = b""  # One for each span that it has ever had.
    final_events: bytes = b"{}"  # Those that its held spans have given. See `Draft.leave_out`.

    def is_stale(self) -> bool:
        return self.shown_spans != self.held_spans


def state_of(trace: Trace, spans: Sequence[ForeignSpan], draft: Draft) -> State:
    """By what its spans show, and the events that they give."""
    ids = {span.span_id for span in spans}
    loose = [span for span in spans if span.parent_span_id and span.parent_span_id not in ids]
    if not trace.has_root:
        return State.CALLED if loose and all(span.remote_parent for span in loose) else State.RUNNING
    calls = {line.span_id for line in draft.lines if line.type == "model_response"}
    with_usage = [span for span in spans if usage_span_id(span.span_id) in calls]
    if with_usage and (loose or any(dialects.read(span).dialect.sums_up_calls for span in with_usage)):
        return State.RUNNING
    types = {line.type for line in draft.lines}
    # Without a session or an agent, it may be the client's span of a call in a framework's trace.
    may_be_twin = "agent_start" not in types and trace.trace_id in draft.sessions()
    # An agent's span may tell of its calls, or lack its session, when it comes before its children.
    lacks_children = (
        len(spans) == 1 and "agent_start" in types and (len(types) > 2 or trace.trace_id in draft.sessions())
    )
    has_guest = any(span.trace_id != trace.trace_id for span in spans)  # A better host may come.
    is_in_doubt = loose or with_usage or may_be_twin or lacks_children or has_guest
    return State.SETTLING if is_in_doubt or trace.state == State.SETTLING else State.FINAL
