"""Start afresh in a forked child."""

import os
from collections.abc import Callable

pid = os.getpid()
_resets: list[Callable[[], object]] = []


def in_child(reset: Callable[[], object]) -> None:
    """Have `reset` called in every forked child."""
    _resets.append(reset)


def forked() -> None:
    """Run the resets. The recorder also calls this on a new pid: uWSGI forks without telling Python."""
    global pid
    pid = os.getpid()
    for reset in _resets:
        reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forked)
