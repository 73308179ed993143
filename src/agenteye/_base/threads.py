"""Start threads inside the host program, which never take a signal that is meant for it."""

import _thread
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from agenteye._base.interruptions import raise_if_interruption


def start_thread(work: Callable[[], object], name: str, *, native: bool = False) -> bool:
    """Run `work` in a daemon thread. False if none is to be had, or Python is exiting.

    Under gevent or eventlet the thread is green, like the host's own, unless it must be `native`.
    """
    try:
        with signals_blocked(native=native):
            if native:
                unpatched("_thread", "start_new_thread")(work, ())
            else:
                import_module("threading").Thread(target=work, name=name, daemon=True).start()
    except RuntimeError as error:
        raise_if_interruption(error)
        return False
    return True


@contextmanager
def signals_blocked(*, native: bool = False) -> Iterator[None]:
    """A thread that is started in here inherits the mask, and so never gets one of the host's signals.

    If it blocked them itself, one could come first, and uWSGI's handler would hang on exiting from it.
    """
    # A green thread has no mask of its own, and the host's other greenlets run while it starts.
    if (not native and _are_threads_green()) or not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def signals_blocked_also_at_fork() -> Iterator[None]:
    """For a library that starts a thread in here, and registers a hook to start it again in a child."""
    blocked = ExitStack()
    at_fork = getattr(os, "register_at_fork", lambda **hooks: None)
    at_fork(after_in_child=lambda: blocked.enter_context(signals_blocked()))
    try:
        with signals_blocked():
            yield
    finally:
        at_fork(after_in_child=blocked.close)  # Hooks run in the order of their registration.


def _are_threads_green() -> bool:
    return str(getattr(_thread.start_new_thread, "__module__", "")).startswith(("gevent", "eventlet"))


def unpatched(module: str, name: str) -> Any:
    """The operating system's version of a function, since a green thread would stall the host in fsync."""
    if gevent := sys.modules.get("gevent.monkey"):
        return gevent.get_original(module, name)
    if eventlet := sys.modules.get("eventlet.patcher"):
        return getattr(eventlet.original(module), name)
    return getattr(import_module(module), name)
