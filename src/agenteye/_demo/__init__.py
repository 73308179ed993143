"""Scripted agents that record through the SDK: some hours of history, and then runs in real time."""

import asyncio
import random
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import agenteye
from agenteye._demo import evaluation, mishaps, programming, runs, support
from agenteye._demo.clock import ENVIRONMENT, CatchingUpLoop
from agenteye._record.spool.writer import writer

HISTORY_SECONDS = 6 * 3600

# The runs that history must hold, by how many minutes ago they began.
_HIGHLIGHTS = {
    310: runs.invoice_batch,
    205: runs.database_cleanup,
    270: runs.large_refund,
    180: runs.large_refund,
    140: runs.large_refund,
    70: runs.large_refund,
    95: runs.follow_up_questions,
    48: runs.invoice_batch,
    26: runs.unanswered_refund,
    12: runs.incident,
}
# Those that have a name of their own, with how many minutes ago they began.
_SHOWCASES = {
    "flaky-test": (programming.flaky_test, 33),
    "gift-card-refund": (support.gift_card_refund, 40),
    "gift-card-replay": (support.gift_card_replay, 20),
    "busy-provider": (support.busy_provider, 85),
    "bulk-refund": (support.stopped_by_a_person, 125),
    "lost-order": (mishaps.search_loop, 58),
    "slow-build": (mishaps.whole_log, 115),
    "weekly-report": (mishaps.cut_report, 165),
}
_EVALUATION_MINUTES = 230
_LAST_RUN_BEFORE_RELEASE = 1050  # Compare takes the release that it saw first for the older.
_TRAFFIC = {runs.order_question: 10, runs.incident: 1, runs.database_cleanup: 1, runs.follow_up_questions: 1}
_TENANTS = ("tenant-eu-1", "tenant-eu-2", "tenant-us-1")


def record_history(base_dir: Path) -> "Traffic":
    """Take over this process's recorder, and fill a folder with the runs of the last hours."""
    agenteye.configure(base_dir=base_dir, enabled=True)
    traffic = Traffic()
    traffic.loop.run_until_complete(traffic.history())
    agenteye.flush()
    mishaps.killed_worker(base_dir)
    return traffic


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder with the history in it, to which runs keep coming until the block ends."""
    with TemporaryDirectory(prefix="agenteye-demo-", ignore_cleanup_errors=True) as folder:
        traffic = record_history(Path(folder))
        traffic.spawn(traffic.keep_running())
        player = threading.Thread(target=traffic.loop.run_forever, name="agenteye-demo", daemon=True)
        player.start()
        try:
            yield Path(folder)
        finally:
            traffic.loop.call_soon_threadsafe(traffic.stop)
            player.join()
            writer.close()  # Windows may not remove a folder in which our files are open.


class Traffic:
    def __init__(self) -> None:
        self.loop = CatchingUpLoop(HISTORY_SECONDS)
        self._random = random.Random(7)
        self._numbers = count(1041)
        self._tasks: set[asyncio.Task[None]] = set()  # A loop holds its tasks only weakly.

    async def history(self) -> None:
        for minutes, run in _HIGHLIGHTS.items():
            self.spawn(self._run(run, HISTORY_SECONDS - 60 * minutes, "prod"))
        for name, (run, minutes) in _SHOWCASES.items():
            self.spawn(self._showcase(name, run, HISTORY_SECONDS - 60 * minutes))
        self.spawn(self._evaluate(HISTORY_SECONDS - 60 * _EVALUATION_MINUTES))
        for _ in range(120):
            # Busier towards the present, and over before it.
            self.spawn(self._any_run((HISTORY_SECONDS - 900) * self._random.random() ** 0.7))
        await asyncio.sleep(HISTORY_SECONDS)

    async def keep_running(self) -> None:
        self.spawn(self._run(runs.incident, 0, "prod"))
        while True:
            self.spawn(self._any_run(self._random.uniform(0, 4)))
            await self._run(runs.order_question, 0, "prod")

    def spawn(self, work: Coroutine[None, None, None]) -> None:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        asyncio.gather(*self._tasks, return_exceptions=True).add_done_callback(lambda _: self.loop.stop())

    async def _showcase(self, name: str, run: runs.Run, delay: float) -> None:
        await asyncio.sleep(delay)
        ENVIRONMENT.set("prod")
        with agenteye.session(name, tenant=_TENANTS[0], release=evaluation.OLD_RELEASE):
            await run(random.Random(name))

    async def _evaluate(self, delay: float) -> None:
        await asyncio.sleep(delay)
        ENVIRONMENT.set("ci")
        await evaluation.evaluate_releases()

    async def _any_run(self, delay: float) -> None:
        [run] = self._random.choices(list(_TRAFFIC), list(_TRAFFIC.values()))
        await self._run(run, delay, "prod" if self._random.random() < 0.75 else "staging")

    async def _run(self, run: runs.Run, delay: float, environment: str) -> None:
        await asyncio.sleep(delay)
        ENVIRONMENT.set(environment)
        number = next(self._numbers)
        dice = random.Random(number)
        is_new = environment == "staging" and number > _LAST_RUN_BEFORE_RELEASE
        release = evaluation.NEW_RELEASE if is_new else evaluation.OLD_RELEASE
        session = agenteye.session(f"run-{number}", tenant=dice.choice(_TENANTS), release=release)
        with session, suppress(runs.RunFailed):
            await run(dice)
