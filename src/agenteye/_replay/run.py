"""`agenteye.replay()`: take over the process's model calls, tools and events for the length of a block."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Self

from agenteye._base.errors import Diverged, UserError
from agenteye._base.ids import new_trace_id
from agenteye._base.wording import plural
from agenteye._instrument import deferred
from agenteye._instrument.switch import Instrumentation
from agenteye._model.vocabulary import DEFAULT_AGENT, FIELDS, REPLAY, REPLAY_OF, Event
from agenteye._record import recorder
from agenteye._record.listener import Interceptor
from agenteye._record.scopes.session import session
from agenteye._record.workers import call_in_workers
from agenteye._replay import holding
from agenteye._replay.case import Case
from agenteye._replay.matching import Matcher
from agenteye._replay.model_calls import ModelCalls
from agenteye._replay.options import Options
from agenteye._replay.progress import GivenUp, Progress, Turns
from agenteye._replay.recording import read_recording
from agenteye._replay.tool_calls import AskedTool, ToolCalls
from agenteye._replay.tool_use import Function
from agenteye._replay.turns import Turn

_running = threading.Lock()

# How long the end of the block waits for work in the background, and if that may yet make a recorded call.
_GRACE_SECONDS, _PATIENCE_SECONDS = 1, 5


class Replay:
    """What `agenteye.replay()` returns, for a `with` block."""

    session_id: str
    """The new session, as which this replay is recorded."""
    replay_of: str
    """The recorded session."""
    turns: list[Turn]
    """Each with the user's `input`, and the `answers` to its waits."""
    tool_calls: list[AskedTool]
    """Each with a `name` and an `input`. With `live_from`, only those of the live turns."""

    def __init__(self, case: Case, options: Options, tools: Mapping[str, Function]) -> None:
        if both := options.live_tools & tools.keys():
            raise UserError(f"The tool {min(both)} cannot both have a fake and be live.")
        recording = read_recording(case)
        self.session_id, self.replay_of = new_trace_id(), recording.session_id
        self.turns = turns = Turns(recording.turns)
        if (first := options.live_from) and first > len(turns):
            raise UserError(f"{case.name} has {plural(len(turns), 'turn')}, so turn {first} cannot be live.")
        if first and first < 0:
            first = max(1, len(turns) + 1 + first)
        self._progress = progress = Progress(turns, first, options.live_tools)
        if (turn := recording.unfinished_turn) and not progress.is_live_in(turn):
            raise UserError(
                f"{case.name} is cut: turn {turn} never ends. It may still be running, or its process died."
                f" To ask the real model from there on, pass live_from={turn}."
            )
        matcher = Matcher(options.ignore, self.replay_of, self.session_id)
        self._tools = ToolCalls(recording.tools, progress, matcher, tools)
        self._models = ModelCalls(recording.calls, progress, matcher, self._tools)
        self.tool_calls = self._tools.asked
        self._fields = options.fields
        self._has_recorded_divergence = False
        self._ending: ExitStack | None = None

    def __enter__(self) -> Self:
        if self._ending is not None or not _running.acquire(blocking=False):
            raise UserError(
                "A replay runs once, and holds for the whole process. End one, then make another."
            )
        self._ending = ending = ExitStack()
        ending.callback(_running.release)
        deferred.flush()  # What real work left open is no part of the replay.
        self._at_work = partial(holding.busy_threads, but=holding.busy_threads())  # For this replay.
        answering = Interceptor(self._tools.stand_in, self._tools.enter, self._models.respond, self._relabel)
        guard = holding.refusing("by work that outlived the block of its replay", self._relabel)
        ending.enter_context(holding.holding(answering, guard))
        ending.enter_context(Instrumentation())
        call_in_workers(_refuse_in_worker)
        ending.callback(self._stand_down, guard)
        ending.enter_context(session(self.session_id))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True  # For pytest.
        assert self._ending is not None
        with self._ending:
            _wait_while(lambda: any(not thread.daemon for thread in self._at_work()), _GRACE_SECONDS)
            if error is None:
                self._check_all_made()
            if (divergence := self._progress.divergence) and not self._has_recorded_divergence:
                event = recorder.begin("error", self.session_id, DEFAULT_AGENT)
                recorder.record(event, {"error_type": "Diverged", "message": str(divergence)})
        # The app may have swallowed it, or a client wrapped it. Ctrl-C goes on.
        is_replaceable = isinstance(error, Exception | GivenUp | SystemExit | None)
        if divergence and error is not divergence and is_replaceable:
            raise divergence from None

    def _stand_down(self, guard: Interceptor) -> None:
        deferred.release_all()
        # An older thread may have taken a job from a queue of the app's own.
        holding.guarded_threads.update(dict.fromkeys(filter(holding.can_be_guarded, self._at_work()), guard))
        call_in_workers(_refuse_in_worker, is_on=False)

    def _relabel(self, event: Event) -> Event:
        self._has_recorded_divergence |= event.get("error_type") == "Diverged"
        standard = FIELDS[event["type"]]
        event = event | {name: value for name, value in self._fields.items() if name not in standard}
        event.pop("given_in", None)  # All is one session here.
        return event | {"session_id": self.session_id, "environment": REPLAY, REPLAY_OF: self.replay_of}

    def _missing(self) -> list[str]:
        return [] if self._progress.divergence else self._models.missing() + self._tools.missing()

    def _wait_for_missing(self, is_working: Callable[[], object]) -> None:
        _wait_while(lambda: self._missing() and is_working(), _PATIENCE_SECONDS)

    def _check_all_made(self) -> None:
        self._wait_for_missing(self._at_work)
        if missing := self._missing():
            more = f", nor {plural(len(missing) - 1, 'other recorded call')}" if missing[1:] else ""
            self._progress.divergence = Diverged(f"The app did not make {missing[0]}{more}.")


def _refuse_in_worker() -> None:
    holding.refuse_from_now_on("in a worker process of a replay, where the recording is not")


def _wait_while(holds: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while holds() and time.monotonic() < deadline:
        time.sleep(0.01)
