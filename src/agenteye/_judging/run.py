"""Judge each finished turn that lacks a score, several at a time, until none is left or the money is."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from agenteye._base.wording import plural
from agenteye._explorer import Explorer
from agenteye._judging.judge import JUDGE_RUN, Judge, TranscriptOf, judge_turn
from agenteye._model.filters import split_names
from agenteye._model.vocabulary import JUDGE, JUDGE_OF
from agenteye.read import FilterKeywords, StatsRow, TurnRow

Outcome = Literal["scored", "skipped", "raised"]

_FINISHED = ("success", "failed", "cancelled", "interrupted")
_POLL_SECONDS = 0.5
_PUBLISH_SECONDS = 2  # So that a server gets the scores as they come, and a kill loses few.
_POLL_SHARE = 0.1  # Of the time, the most that following spends on looking for new turns.


class _Task(NamedTuple):
    judge: Judge
    turn_id: int
    session_id: str


@dataclass
class Run:
    reader: Explorer
    judges: Sequence[Judge]
    filters: FilterKeywords
    run_id: str
    publish: Callable[[], None]  # Makes what this process has recorded readable, and takes in what is new.
    on_error: Callable[[Judge, str, BaseException], None]  # Gets the id of the turn's session.
    on_progress: Callable[[int, int], None]
    share: float = 1.0
    jobs: int = 1
    max_cost: float | None = None

    outcomes: Counter[tuple[str, Outcome]] = field(default_factory=Counter)  # By judge.
    stopped: str | None = None  # Why turns were left.
    _tried: set[tuple[str, int]] = field(default_factory=set)
    _running: dict[Future[Outcome], _Task] = field(default_factory=dict)

    def go(self, *, follow: bool) -> None:
        """Turns that are under way are finished in any case, since they are being paid for."""
        with ThreadPoolExecutor(self.jobs, "agenteye-judge") as pool:
            try:
                while True:
                    started = time.monotonic()
                    tasks = list(self._new_tasks())
                    pause = max(_POLL_SECONDS, (time.monotonic() - started) / _POLL_SHARE)
                    self._start_each(pool, tasks)
                    if self.stopped or not follow:
                        break
                    time.sleep(pause)
                    self._collect(patience=0)
                    self.publish()
            finally:
                while self._running:
                    self._collect()
                self.publish()

    def spent(self) -> StatsRow | None:
        return spent_on(self.reader, JUDGE, f"{JUDGE_RUN}={self.run_id}")

    def _new_tasks(self) -> Iterator[_Task]:
        statuses = [
            each for each in split_names(self.filters.get("status")) or _FINISHED if each in _FINISHED
        ]
        for judge in self.judges:
            filters: FilterKeywords = {**self.filters, "status": statuses}
            filters["unscored"] = [judge.name, *(split_names(filters.get("unscored")) or ())]
            for turn in self.reader.iter_turns(whole_text=False, **filters):
                key = _key_of(turn)
                if (
                    not _is_a_judges(turn)
                    and key < self.share * 2**64
                    and (judge.name, key) not in self._tried
                ):
                    self._tried.add((judge.name, key))
                    yield _Task(judge, turn.id, turn.session_id)

    def _start_each(self, pool: ThreadPoolExecutor, tasks: Sequence[_Task]) -> None:
        # A session's turns come close together.
        transcript_of = lru_cache(self.jobs + 8)(self.reader.transcript)
        published_at = time.monotonic()
        for started, task in enumerate(tasks):
            if time.monotonic() > published_at + _PUBLISH_SECONDS:
                self.publish()
                published_at = time.monotonic()
            self._collect(patience=None if len(self._running) >= self.jobs else 0)
            if self.stopped:
                return
            self._running[pool.submit(self._judge, task, transcript_of)] = task
            self.on_progress(started, len(tasks))

    def _judge(self, task: _Task, transcript_of: TranscriptOf) -> Outcome:
        turn = self.reader.find.turn(task.turn_id)
        if turn is None or turn.session_id != task.session_id:  # It has been erased meanwhile.
            return "skipped"
        return "skipped" if judge_turn(task.judge, turn, transcript_of) is None else "scored"

    def _collect(self, patience: float | None = None) -> None:
        done, _ = wait(self._running, patience, FIRST_COMPLETED)
        for future in done:
            task = self._running.pop(future)
            if (error := future.exception()) is not None:
                self.on_error(task.judge, task.session_id, error)
            self.outcomes[task.judge.name, future.result() if error is None else "raised"] += 1
        if done and self.max_cost is not None and not self.stopped:
            self.publish()
            self.stopped = limit_reached(self.spent(), self.max_cost)


def _is_a_judges(turn: TurnRow) -> bool:
    return turn.environment == JUDGE or JUDGE_OF in turn.fields


def _key_of(turn: TurnRow) -> int:
    """Spread evenly over 64 bits, and the same in every run and store, so that a sample is stable."""
    name = f"{turn.session_id} {turn.span_id}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest())


def spent_on(reader: Explorer, environment: str, *conditions: str) -> StatsRow | None:
    """The sums of such model calls that have ended, if any have."""
    ended = [*conditions, "duration_ms>=0"]
    calls = reader.stats([], environment=environment, type="model_request", where=ended)
    return calls[0] if calls else None


def limit_reached(spent: StatsRow | None, max_cost: float) -> str | None:
    """A call of unknown cost could have been any amount. One that was refused has no usage, and no bill."""
    if spent is None:
        return None
    if unknown := spent.calls_without_price + max(0, spent.calls_without_usage - spent.failures):
        return f"the cost of {plural(unknown, 'model call')} is unknown, so --max-cost cannot be kept"
    return "--max-cost is reached" if (spent.cost_usd or 0) >= max_cost else None
