"""A session's status and times, kept up as its turns and waits open and close."""

from dataclasses import dataclass, field

from agenteye._base.encoding import text_of
from agenteye._model.sessions.intervals import Coverage
from agenteye._model.sessions.steps import Fields
from agenteye._model.sessions.turns import TurnState
from agenteye._model.vocabulary import Event

MAX_GOAL_LENGTH = 1000


@dataclass(slots=True)
class OpenWait:
    started_at: int
    turn: int


@dataclass(slots=True)
class SessionState:
    """Times are in microseconds. Calls, tokens and cost are not here: the store adds those up from steps."""

    environment: str
    agent_id: str
    started_at: int
    last_at: int = 0
    goal: str | None = None
    fields: Fields = field(default_factory=dict)  # The first value of each custom field.
    events: int = 0
    turns: int = 0
    failed_turns: int = 0

    status: str = "success"  # The latest turn's; in a session without agents, the latest step's.
    first_turn: int = 0
    latest_turn: int = 0  # The one that started, or was resumed, last.
    paused_at: int = 0  # The time of a human_pause that nothing has followed yet.
    worked: int = 0  # In activities of turns that are over.
    waited: Coverage = field(default_factory=Coverage)
    outside_turns: Coverage = field(default_factory=Coverage)
    active_turns: dict[int, TurnState] = field(default_factory=dict)
    open_waits: dict[int, OpenWait] = field(default_factory=dict)  # By step.

    def offer_goal(self, turn: TurnState, agent_event: Event) -> None:
        """Take the session's goal from an agent's start or end. A framework may know it only at the end."""
        if turn.id == self.first_turn and self.goal is None and agent_event.get("goal") is not None:
            self.goal = text_of(agent_event["goal"])[:MAX_GOAL_LENGTH]

    def begin_work(self, turn: TurnState, at: int, *, is_new_run: bool) -> None:
        """Mark a turn as active.

        Only a new run takes the place of a latest turn that is still going; resumed work and an end without a
        start do not.
        """
        turn.begin_work(at)
        if is_new_run or self.latest_turn not in self.active_turns:
            self.latest_turn = turn.id
        self.active_turns[turn.id] = turn
        self._follow(turn)

    def end_work(self, turn: TurnState) -> None:
        self.worked += turn.end_work()
        if turn.activity is None:
            del self.active_turns[turn.id]
        self._follow(turn)

    def set_result(self, turn: TurnState, result: str) -> None:
        self.failed_turns += (result == "failed") - (turn.result == "failed")
        turn.result = result
        self._follow(turn)

    def _follow(self, turn: TurnState) -> None:
        if turn.id == self.latest_turn:
            self.status = turn.status

    def add_wait(self, start: int, end: int, *turn_ids: int) -> None:
        """Count a wait that is over, and take it off the turns in which it was asked and answered."""
        self.waited.add(start, end)
        for turn_id in turn_ids:
            turn = self.active_turns.get(turn_id)
            if turn and turn.activity:
                turn.last_at = end
                turn.activity.waited.add(start, end)
        if self.status == "waiting":
            self.status = "unfinished"  # Answered, and not yet acted on.

    def oldest_waits(self) -> dict[int, int]:
        """By turn, when its oldest open wait began."""
        starts: dict[int, int] = {}
        for wait in self.open_waits.values():
            starts[wait.turn] = min(wait.started_at, starts.get(wait.turn, wait.started_at))
        return starts

    def working_time(self) -> int:
        worked = self.worked + self.outside_turns.total
        if self.active_turns:
            waits = self.oldest_waits()
            worked += sum(turn.activity_time(waits.get(turn.id)) for turn in self.active_turns.values())
        return worked

    def waiting_time(self) -> int:
        """Up to the session's last event."""
        starts = self._open_wait_starts()
        return self.waited.total_with(min(starts) if starts else None, self.last_at)

    def waiting_since(self) -> int:
        """When the newest open wait began, or 0."""
        if starts := self._open_wait_starts():
            return max(starts)
        return self.last_at if self.status == "waiting" else 0

    def _open_wait_starts(self) -> list[int]:
        starts = [wait.started_at for wait in self.open_waits.values()] if self.open_waits else []
        return [*starts, self.paused_at] if self.paused_at else starts
