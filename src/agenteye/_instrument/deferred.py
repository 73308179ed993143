"""Closers that are held back in case more follows. They keep their time, so waiting changes no figure."""

import atexit
import math
import sys
import time
from collections.abc import Callable

from agenteye._base import fork
from agenteye._base.threads import start_thread
from agenteye._instrument.faults import contained
from agenteye._record.durations import MOST_OPEN

UNTIL_EXIT = math.inf

_held: dict[object, tuple[float, Callable[[], object]]] = {}  # By its owner, each with its deadline.
_is_watched = False


def hold(owner: object, seconds: float, write: Callable[[], object]) -> None:
    """Call `write` after so many seconds, at a flush, or at the exit, unless it is cancelled before."""
    _held[owner] = time.monotonic() + seconds, write
    if len(_held) > MOST_OPEN:
        release(list(_held)[0])  # noqa: RUF015  Another thread may change it under an iterator.
    if not _is_watched:
        _start_watching()


def cancel(owner: object) -> bool:
    """Return whether anything was still held."""
    return _held.pop(owner, None) is not None


@contained
def release(owner: object) -> None:
    if held := _held.pop(owner, None):
        held[1]()


def flush(due_before: float = UNTIL_EXIT) -> None:
    for owner, (deadline, _) in _held.copy().items():
        if deadline < due_before:
            release(owner)


def release_all() -> None:
    for _ in range(2):  # Ending a call may hold its turn's closer.
        for owner in list(_held):
            release(owner)


def _start_watching() -> None:
    global _is_watched
    _is_watched = True
    atexit.register(release_all)
    if multiprocessing := sys.modules.get("multiprocessing.util"):  # Its workers skip atexit.
        multiprocessing.Finalize(None, release_all, exitpriority=-40)
    if not fork.is_uwsgi_master():
        start_thread(_watch, "agenteye-instrument")


def _watch() -> None:
    while True:
        time.sleep(1)
        flush(due_before=time.monotonic())


def _forget_parent() -> None:
    global _is_watched
    _held.clear()
    _is_watched = False


fork.in_child(_forget_parent)
