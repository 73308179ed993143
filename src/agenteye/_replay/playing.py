"""Replay cases through an app's function, each in a process of its own."""

import asyncio
import inspect
import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agenteye._base.errors import Diverged, UserError
from agenteye._base.loading import error_text, load_function
from agenteye._base.platforms import system
from agenteye._record import recorder, settings
from agenteye._record.configure import configure
from agenteye._replay.case import read_case
from agenteye._replay.holding import refuse_from_now_on, refusing_all
from agenteye._replay.options import Options
from agenteye._replay.run import Replay

Verdict = Literal["passed", "diverged", "raised", "refused", "stopped"]
StopReason = Callable[[], str | None]  # Asked before each live call.

_MAY_I_SPEND = "may I spend"  # All that a process sends, until its result.
# A fork saves importing the app again, but is safe only on Linux.
_processes: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


class Job(NamedTuple):
    name: str
    source: Path | list[bytes]  # A file, or the lines of a stored session.


class Result(NamedTuple):
    name: str
    verdict: Verdict
    detail: str = ""
    session_id: str | None = None  # Of the replay, if it began.
    tools: tuple[str, ...] = ()


@dataclass(frozen=True)
class Player:
    """Functions go by their names, so that it can be sent to a new process."""

    function: str
    fakes: dict[str, str]
    options: Options

    def load_app(self) -> tuple[Callable[..., Any], dict[str, Callable[..., Any]]]:
        """Importing the app may configure another folder, or even set it to work."""
        home = settings.current().base_dir
        with refusing_all("while the app was imported. Put such code under `if __name__ == '__main__'`"):
            functions = load_function(self.function), {k: load_function(v) for k, v in self.fakes.items()}
        configure(base_dir=home, enabled=True, spool=True)
        return functions

    def play(self, job: Job, stop_reason: StopReason) -> Result:
        answer, fakes = self.load_app()
        try:
            run = Replay(read_case(*job), self.options, fakes)
        except UserError as error:
            return Result(job.name, "refused", str(error).removeprefix(f"{job.name} "))
        run._models.stop_reason = stop_reason
        verdict: Verdict = "passed"
        detail = ""
        try:
            with run:
                _answer_turns(run, answer)
        except Diverged as error:
            verdict, detail = "stopped" if run._progress.was_stopped else "diverged", str(error)
        except (Exception, SystemExit) as error:
            verdict, detail = "raised", error_text(error)
        return Result(job.name, verdict, detail, run.session_id, tuple(each.name for each in run.tool_calls))


def _answer_turns(run: Replay, answer: Callable[..., Any]) -> None:
    """A turn that failed in the recording too may be history that later turns build on."""
    first_error = None
    with asyncio.Runner() as loop:  # One for all turns, since an async client is bound to its loop.
        for turn in run.turns:
            try:
                result = answer(run.session_id, turn.input)
                if inspect.isawaitable(result) or inspect.isasyncgen(result):
                    result = loop.run(_awaited(result))
                if inspect.isgenerator(result):
                    deque(result, maxlen=0)
            except Exception as error:
                if not turn.failed or isinstance(error, Diverged):
                    raise
                if turn.number >= (run._progress.first_live_turn or 0):
                    first_error = first_error or error
        if tasks := asyncio.all_tasks(loop.get_loop()):  # Jobs in the background, which closing would cancel.
            loop.run(asyncio.to_thread(run._wait_for_missing, lambda: not all(task.done() for task in tasks)))
    if first_error:
        raise first_error


async def _awaited(result: Any) -> Any:
    result = await result if inspect.isawaitable(result) else result
    return [item async for item in result] if inspect.isasyncgen(result) else result


def play_all(player: Player, jobs: Iterable[Job], at_once: int, stop_reason: StopReason) -> Iterator[Result]:
    """Each result as it comes. A process that dies costs its own case only."""
    running: dict[Connection, tuple[Job, Any]] = {}
    waiting = iter(jobs)
    at_once = min(at_once, system.MOST_AWAITED // 2)  # Each has a pipe and a process.
    try:
        while True:
            while len(running) < at_once and (job := next(waiting, None)):
                ours, theirs = _processes.Pipe()
                process = _processes.Process(target=_work, args=(player, job, theirs, at_once == 1))
                process.start()
                theirs.close()
                running[ours] = job, process
            if not running:
                return
            ready = wait([*running, *(process.sentinel for _, process in running.values())])
            for pipe, (job, process) in list(running.items()):
                if pipe not in ready and process.sentinel not in ready:
                    continue
                if (message := _next_message(pipe)) == _MAY_I_SPEND:
                    pipe.send(stop_reason())
                    continue
                process.join()
                del running[pipe]
                pipe.close()
                yield message or Result(job.name, "raised", f"Its process exited with {process.exitcode}.")
    finally:
        for _, process in running.values():
            process.kill()


def _next_message(pipe: Connection) -> Any:
    with suppress(EOFError, OSError):
        return pipe.recv() if pipe.poll() else None
    return None


def _work(player: Player, job: Job, pipe: Connection, has_terminal: bool) -> None:
    if has_terminal:
        with suppress(OSError):
            sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115  For `breakpoint()`.
    lock = threading.Lock()

    def stop_reason() -> str | None:
        recorder.flush()
        with lock:
            pipe.send(_MAY_I_SPEND)
            reason: str | None = pipe.recv()
        return reason

    refuse_from_now_on("after the end of its replay")
    with suppress(KeyboardInterrupt):
        result = player.play(job, stop_reason)
        recorder.flush()
        with lock:
            pipe.send(result)
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)
