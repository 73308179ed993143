"""The one lock on the bridge's tables, and the work that must wait until it is free."""

import threading
from collections import deque
from collections.abc import Callable


class _Postponed(deque[Callable[[], object]]):
    running = False


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.postponed = _Postponed()  # One attribute, since each costs a search for the thread.


class BridgeGuard:
    """The bridge's one lock. With two, finalizers could take them in either order, and deadlock."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        # True for a signal handler or a finalizer that has interrupted a change to the tables.
        self.is_inside: Callable[[], bool] = self.lock._is_owned  # type: ignore[attr-defined]
        self._thread = _PerThread()

    def postpone(self, work: Callable[[], object]) -> None:
        self._thread.postponed.append(work)

    def catch_up(self) -> None:
        """Do this thread's postponed work, in order."""
        postponed = self._thread.postponed
        while postponed and not postponed.running and not self.is_inside():
            postponed.running = True
            try:
                if postponed:  # Unless a signal handler has just done it.
                    postponed.popleft()()
            finally:
                postponed.running = False
