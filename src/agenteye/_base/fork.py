"""Start afresh in a forked child."""

import os
import sys
from collections.abc import Callable

# uWSGI forks without telling Python. Only there is it worth a system call for each event to find out.
UNANNOUNCED_FORKS = "uwsgi" in sys.modules

_pid = os.getpid()
_resets: list[Callable[[], object]] = []


def in_child(reset: Callable[[], object]) -> None:
    """Have `reset` called in every forked child."""
    _resets.append(reset)


def notice_fork() -> None:
    if _pid != os.getpid():
        _run_resets()


def _run_resets() -> None:
    global _pid
    _pid = os.getpid()
    for reset in _resets:
        reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_run_resets)
