"""Start afresh in a forked child, also where Python is not told of the fork, as under uWSGI."""

import mmap
import os
import sys
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress

_MADV_WIPEONFORK = 18  # Linux 4.14 and later. Python has no name for it.

_pid = os.getpid()
_resets: list[Callable[[], object]] = []
_noticing = RLock()
_is_resetting = False  # For a signal handler that records in the middle of it.


def in_child(reset: Callable[[], object]) -> None:
    """Have `reset` called in every forked child."""
    _resets.append(reset)


def notice_fork() -> None:
    """Start afresh if this is a child that has not yet. Hot paths test `same_process[0]` first."""
    if _pid != os.getpid():
        with _noticing:  # A worker's threads may all find out at once, and none may go on with the old state.
            if _pid != os.getpid() and not _is_resetting:
                _start_afresh()


def _start_afresh() -> None:
    global _pid, _is_resetting
    _is_resetting = True
    try:
        for reset in _resets:
            reset()
        _pid = os.getpid()
        same_process[0] = "uwsgi" not in sys.modules
    finally:
        _is_resetting = False


def is_uwsgi_master() -> bool:
    """Whether this is the process that uWSGI forks, where a second thread can leave a worker hung."""
    uwsgi = sys.modules.get("uwsgi")
    return uwsgi is not None and hasattr(uwsgi, "worker_id") and uwsgi.worker_id() == 0 == uwsgi.mule_id()


def _flag_that_forks_clear() -> mmap.mmap | bytearray:
    """One byte, which the kernel zeroes in a child. Reading it is far cheaper than asking for the pid."""
    if sys.platform == "linux":
        with suppress(OSError):
            page = mmap.mmap(-1, 1, flags=mmap.MAP_PRIVATE)
            page.madvise(_MADV_WIPEONFORK)
            return page
    return bytearray(1)


same_process = _flag_that_forks_clear()
same_process[0] = "uwsgi" not in sys.modules  # It is sure to fork, so there we rely on no kernel's help.

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
