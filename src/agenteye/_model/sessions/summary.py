"""A session's status, times and counts, kept up as its steps open and close."""

from dataclasses import dataclass, field
from typing import Any

from agenteye._base.encoding import text_of
from agenteye._model.sessions.intervals import Coverage
from agenteye._model.sessions.span import Span
from agenteye._model.vocabulary import Event

MAX_GOAL_LENGTH = 1000


@dataclass(slots=True)
class Turn:
    """A root agent that has not ended."""

    id: int
    started_at: int
    last_at: int
    waited: Coverage


@dataclass(slots=True)
class Summary:
    """Times are in microseconds."""

    environment: str
    agent_id: str
    started_at: int
    last_at: int = 0
    goal: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # The first value of each custom field.
    events: int = 0
    turns: int = 0
    failed_turns: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    errors: int = 0
    fresh_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    calls_with_usage: int = 0
    priced_calls: int = 0
    cost: float = 0.0

    status: str = "success"  # The latest turn's; in a session without agents, the latest step's.
    first_turn: int = 0
    latest_turn: int = 0
    paused_at: int = 0  # Of a human_pause that nothing has followed.
    worked: int = 0  # In turns that have ended.
    waited: Coverage = field(default_factory=Coverage)
    outside_turns: Coverage = field(default_factory=Coverage)
    open_turns: dict[int, Turn] = field(default_factory=dict)
    open_waits: dict[int, tuple[int, int]] = field(default_factory=dict)  # By span: its start and turn.

    def start_turn(self, span: Span, event: Event) -> None:
        if not self.turns:
            self.agent_id = span.agent_id
            self.first_turn = span.id
            self._take_goal(event)
        self.turns += 1
        # An end without a start says nothing about a turn that is still going.
        if span.opener or self.latest_turn not in self.open_turns:
            self.latest_turn, self.status = span.id, "running"
        self.open_turns[span.id] = Turn(span.id, span.started_at, span.started_at, Coverage(span.started_at))

    def end_turn(self, span: Span, event: Event) -> None:
        if span.id == self.first_turn:
            self._take_goal(event)  # A framework's agent starts before its prompt is known.
        turn = self.open_turns.pop(span.id)
        turn.last_at = span.ended_at
        self.worked += self._working_time(turn)
        self.failed_turns += span.status == "failed"
        if span.id == self.latest_turn:
            self.status = span.status

    def add_wait(self, start: int, end: int, *turn_ids: int) -> None:
        """Count a wait that is over, and take it off the turns in which it was asked and answered."""
        self.waited.add(start, end)
        for turn_id in turn_ids:
            if turn := self.open_turns.get(turn_id):
                turn.last_at = end
                turn.waited.add(start, end)
        if self.status == "waiting":
            self.status = "running"  # Answered, and not yet acted on.

    def add_usage(self, span: Span) -> None:
        assert span.usage is not None
        fresh, output, cache_read, cache_write = span.usage
        self.fresh_tokens += fresh
        self.output_tokens += output
        self.cache_read_tokens += cache_read
        self.cache_write_tokens += cache_write
        self.calls_with_usage += 1
        if span.cost >= 0:
            self.priced_calls += 1
            self.cost += span.cost

    def working_time(self) -> int:
        """Up to each open turn's last event, so a turn that crashed does not go on counting."""
        return self.worked + self.outside_turns.total + sum(map(self._working_time, self.open_turns.values()))

    def waiting_time(self) -> int:
        """Up to the session's last event."""
        starts = self._open_wait_starts()
        return self.waited.total_with(min(starts), self.last_at) if starts else self.waited.total

    def waiting_since(self) -> int:
        """When the newest open wait began, or 0."""
        return max(self._open_wait_starts(), default=self.last_at if self.status == "waiting" else 0)

    def _take_goal(self, event: Event) -> None:
        if self.goal is None and (goal := event.get("goal")) is not None:
            self.goal = text_of(goal)[:MAX_GOAL_LENGTH]

    def _open_wait_starts(self) -> list[int]:
        starts = [start for start, _ in self.open_waits.values()]
        return [*starts, self.paused_at] if self.paused_at else starts

    def _working_time(self, turn: Turn) -> int:
        starts = [start for start, turn_id in self.open_waits.values() if turn_id == turn.id]
        waited = turn.waited.total_with(min(starts), turn.last_at) if starts else turn.waited.total
        return turn.last_at - turn.started_at - waited
