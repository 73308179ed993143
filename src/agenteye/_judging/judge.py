"""Call a judge with one turn, and record what it says."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile
from typing import Any

import agenteye
from agenteye._base.ids import new_trace_id
from agenteye._model.rows import as_dict
from agenteye._model.vocabulary import JUDGE, JUDGE_OF, Direction
from agenteye._record import settings
from agenteye._record.scoring import record_score
from agenteye.read import Entry, TurnRow

JUDGE_RUN = "judge_run"  # A field on all that one run of judges records, by which its cost is added up.

TranscriptOf = Callable[[str], Sequence[Entry]]  # By a session's id.


class GradedTurn(TurnRow):
    """What a judge is called with."""

    def __init__(self, turn: TurnRow, transcript_of: TranscriptOf) -> None:
        super().__init__(**as_dict(turn))
        self._transcript_of = transcript_of

    @cached_property
    def transcript(self) -> list[Entry]:
        """What was said and done in this turn."""
        return [entry for entry in self._entries if entry.turn_id == self.id]

    @cached_property
    def history(self) -> list[Entry]:
        """What was said and done in the session before that."""
        return list(takewhile(lambda entry: entry.turn_id != self.id, self._entries))

    @cached_property
    def _entries(self) -> list[Entry]:
        """Without scores, which would sway a judge."""
        return [entry for entry in self._transcript_of(self.session_id) if entry.kind != "score"]


@dataclass(frozen=True)
class Judge:
    name: str  # Of its score.
    function: Callable[[GradedTurn], Any]
    better: Direction | None = None


def record_as_judge() -> str:
    """Make all that this process records a judge's, clients' calls included. Return the id of this run.

    Call it after the judges are imported, since that may configure agenteye as the app does.
    """
    run_id = new_trace_id()
    fields = {**settings.current().fields, JUDGE_RUN: run_id}
    agenteye.configure(environment=JUDGE, fields=fields, sample_rate=1)
    agenteye.instrument()
    _event_loop()  # Before several threads could each start one.
    return run_id


def judge_turn(judge: Judge, turn: TurnRow, transcript_of: TranscriptOf) -> float | str | None:
    """Return the value that was recorded, or None if the judge gave none. Raise what the judge raises.

    The judge's own calls go to a session that names the graded one, and is erased with it.
    """
    with agenteye.session(new_trace_id(), **{JUDGE_OF: turn.session_id}):
        result = judge.function(GradedTurn(turn, transcript_of))
        if inspect.isawaitable(result):
            result = asyncio.run_coroutine_threadsafe(_awaited(result), _event_loop()).result()
    value, comment = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if value is not None:
        record_score(
            judge.name,
            value,
            session_id=turn.session_id,
            agent_id=turn.agent_id,
            span_id=turn.span_id,
            source=JUDGE,
            comment=comment,
            better=judge.better,
            environment=turn.environment,
        )
    return value  # type: ignore[no-any-return]


async def _awaited(result: Awaitable[Any]) -> Any:
    try:
        return await result
    except SystemExit as error:  # It would stop the loop, and with it every other turn.
        raise RuntimeError(f"the judge exited with {error.code!r}") from error


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for all turns, since an async client is bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="agenteye-judge", daemon=True).start()
    return loop
