"""Put a replay in charge of the whole process, and refuse what its work goes on to do after the block."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.thread import _worker
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from http.client import HTTPConnection
from queue import Queue
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from agenteye._base.errors import Diverged
from agenteye._instrument.hooks.unseen import pass_by
from agenteye._instrument.switch import keep_hooks
from agenteye._model.vocabulary import Event
from agenteye._record import recorder
from agenteye._record.listener import Interceptor

_model_path = re.compile(r"/chat/completions\b|/v1/(responses|messages|embeddings)\b").search

_holders: list[tuple[Interceptor, Interceptor]] = []  # Each with the guard of the work that outlives it.
_guard: ContextVar[Interceptor | None] = ContextVar("agenteye-guard", default=None)  # Tasks copy it.
guarded_threads: WeakKeyDictionary[threading.Thread, Interceptor] = WeakKeyDictionary()


def refusing(reason: str, relabel: Callable[[Event], Event] = lambda event: event) -> Interceptor:
    def refuse_tool(name: str, function: object = None) -> NoReturn:
        raise Diverged(f"The tool {name} was not run, since it was called {reason}.")

    def refuse_call(call: object) -> NoReturn:
        raise Diverged(f"A model call was not sent, since it was made {reason}.")

    return Interceptor(refuse_tool, refuse_tool, refuse_call, relabel)


@contextmanager
def holding(interceptor: Interceptor, guard: Interceptor) -> Iterator[None]:
    """The threads, tasks and jobs that begin meanwhile are left to `guard`, and so are those they begin."""
    _hold(interceptor, guard)
    token = _guard.set(guard)
    try:
        yield
    finally:
        _holders.pop()
        _guard.reset(token)


def refusing_all(reason: str) -> AbstractContextManager[None]:
    return holding(refusing(reason), refusing(f"by work that began {reason}"))


def refuse_from_now_on(reason: str) -> None:
    _hold(refusing(reason), refusing(reason))


def busy_threads(but: Iterable[threading.Thread] = ()) -> list[threading.Thread]:
    """Not ours, and not workers that wait for a job, which may come from anyone."""
    time.sleep(0.001)  # Lets a worker take up the job that it has just been given.
    frames = sys._current_frames()

    def is_idle(thread: threading.Thread) -> bool:
        frame = frames.get(thread.ident or 0)
        if frame is not None and frame.f_code is threading.Condition.wait.__code__:
            frame = frame.f_back
        return frame is None or frame.f_code in (_worker.__code__, Queue.get.__code__)

    threads = set(threading.enumerate()).difference(but)
    return [thread for thread in threads if not thread.name.startswith("agenteye") and not is_idle(thread)]


def can_be_guarded(thread: threading.Thread) -> bool:
    """A pool's worker serves everyone, so each of its jobs has a guard of its own."""
    return not thread.name.startswith("agenteye") and getattr(thread, "_target", None) is not _worker


def _hold(interceptor: Interceptor, guard: Interceptor) -> None:
    keep_hooks()
    _patch_standard_library()
    recorder.find_interceptor = lambda: _in_charge()[0]
    _holders.append((interceptor, guard))


def _in_charge() -> tuple[Interceptor | None, Interceptor | None]:
    """Here and now, and of the work that is begun here."""
    guard = _guard.get() or guarded_threads.get(threading.current_thread())
    return next(reversed(_holders), (guard, guard))


def _under(guard: Interceptor, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = _guard.set(guard)
    try:
        return work(*args, **kwargs)
    finally:
        _guard.reset(token)


@cache
def _patch_standard_library() -> None:
    """Threads and jobs inherit no context. `requests` and `urllib` pass the hooks of `instrument()` by."""
    start, submit, putrequest = threading.Thread.start, ThreadPoolExecutor.submit, HTTPConnection.putrequest

    def start_guarded(thread: Any) -> None:
        if (guard := _in_charge()[1]) and can_be_guarded(thread):
            thread.run = partial(_under, guard, thread.run)
        start(thread)

    def submit_guarded(pool: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        guard = _in_charge()[1]
        return submit(pool, partial(_under, guard, work) if guard else work, *args, **kwargs)

    def ask_first(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        if method == "POST" and recorder.interceptor() and (found := _model_path(url)):
            # A live turn lets a whole URL go, and embeddings ask for no tool.
            pass_by(f"http://{connection.host}{found[0]}" if found[1] == "embeddings" else found[0])
        putrequest(connection, method, url, *args, **kwargs)

    threading.Thread.start = start_guarded  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_guarded  # type: ignore[method-assign]
    HTTPConnection.putrequest = ask_first  # type: ignore[method-assign, assignment]
