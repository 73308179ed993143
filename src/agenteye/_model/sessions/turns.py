"""A turn is an agent that starts outside any step, with all the work under it, also after a `resume()`."""

from dataclasses import dataclass, field

from agenteye._model.sessions.intervals import Coverage


@dataclass(slots=True)
class Activity:
    """A time during which a turn's agent, or work that resumed the turn, is open."""

    started_at: int
    waited: Coverage
    open_steps: int = 0


@dataclass(slots=True)
class TurnState:
    """Times are in microseconds."""

    id: int  # Its agent's step.
    started_at: int
    last_at: int
    result: str = "success"  # How its agent ended, or the resumed work that ended last.
    is_final: bool = False  # Its agent failed or was stopped, which no later work undoes.
    worked: int = 0  # In activities that are over.
    waited: Coverage = field(default_factory=Coverage)
    activity: Activity | None = None

    input: str | None = None
    input_event: int = 0
    output: str | None = None
    output_event: int = 0
    is_answered: bool = False  # Work that resumes it is then a job, which the user does not wait for.

    @property
    def status(self) -> str:
        """Apart from open waits, and from how long ago all this was."""
        return "running" if self.activity and self.result != "interrupted" else self.result

    def begin_work(self, at: int) -> None:
        if self.activity is None:
            self.last_at = max(at, self.last_at)
            self.activity = Activity(self.last_at, waited=Coverage(self.last_at))
        self.activity.open_steps += 1

    def end_work(self) -> int:
        """Return the working time of the activity if this ends it, and otherwise 0."""
        assert self.activity is not None
        self.activity.open_steps -= 1
        if self.activity.open_steps:
            return 0
        worked = self.activity_time()
        if not self.is_answered:
            self.worked += worked
        self.activity = None
        return worked

    def latency(self, waiting_since: int | None) -> int:
        """Its working time up to its answer."""
        return self.worked if self.is_answered else self.worked + self.activity_time(waiting_since)

    def activity_time(self, waiting_since: int | None = None) -> int:
        """Up to the turn's last event, so a turn that crashed does not go on counting."""
        if self.activity is None:
            return 0
        waited = self.activity.waited.total_with(waiting_since, self.last_at)
        return self.last_at - self.activity.started_at - waited
