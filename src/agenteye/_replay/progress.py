"""How far a replay has come: its turn, whether that is live, and the difference that ended it."""

import threading
from collections.abc import Iterator
from typing import NoReturn

from agenteye._base.errors import Diverged
from agenteye._replay.recording import RecordedCall, RecordedTool
from agenteye._replay.turns import Turn

_MOST_REFUSALS = 100


class GivenUp(BaseException):
    """Leaves an app that catches every exception and tries again for ever."""


class Turns(list[Turn]):
    """While a loop goes through it, it knows which turn the app is in."""

    current: int | None = None

    def __iter__(self) -> Iterator[Turn]:
        try:
            for turn in super().__iter__():
                self.current = turn.number
                yield turn
        finally:
            self.current = None


class Progress:
    def __init__(self, turns: Turns, first_live_turn: int | None, live_tools: set[str]) -> None:
        self.turns, self.first_live_turn, self.live_tools = turns, first_live_turn, live_tools
        self.has_gone_live = self.was_stopped = False
        self.divergence: Diverged | None = None
        self.lock = threading.RLock()  # For all of a replay's state.
        self._refusals = 0

    @property
    def is_live(self) -> bool:
        turn = self.turns.current
        return self.is_live_in(turn) if turn else self.has_gone_live or self.is_live_in(1)

    def is_live_in(self, turn: int) -> bool:
        return self.first_live_turn is not None and turn >= self.first_live_turn

    def expects(self, step: RecordedCall | RecordedTool) -> bool:
        """Whether the app is to make a recorded call. It cannot, inside a tool that does not run."""
        return not self.is_live_in(step.turn) and self.live_tools.issuperset(step.tools_around)

    def diverge(self, message: str) -> NoReturn:
        __tracebackhide__ = True  # For pytest.
        self.divergence = Diverged(message)
        raise self.divergence

    def refuse_if_diverged(self) -> None:
        """Clients try again, and frameworks fall back. Nothing after the first difference may happen."""
        if self.divergence is not None:
            self._refusals += 1
            raise (Diverged if self._refusals < _MOST_REFUSALS else GivenUp)(str(self.divergence))
