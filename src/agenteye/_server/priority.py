"""Let pages go before the storing of what was received.

Python runs one thread at a time, and a page gives up its turn at every row that it reads. Beside a thread
that is always busy, it would take many times as long.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

HEAD_START = 0.5  # Seconds. A page that takes longer is a heavy query, and must hold up nobody.
WORK_SHARE = 0.4  # After giving way, the writer works for at least this share of the time that it waited.


class PagePriority:
    def __init__(self) -> None:
        # By the event that a page sets when it is done, when its head start ends.
        self._pages: dict[threading.Event, float] = {}
        self._working_until = 0.0

    @contextmanager
    def page(self) -> Iterator[None]:
        ended = threading.Event()
        self._pages[ended] = time.monotonic() + HEAD_START
        try:
            yield
        finally:
            del self._pages[ended]
            ended.set()

    def give_way(self) -> None:
        """Wait for the pages that are being made now. For the writer, between small pieces of its work."""
        if not self._pages or time.monotonic() < self._working_until:
            return
        started = time.monotonic()
        for ended, deadline in self._pages.copy().items():
            ended.wait(deadline - time.monotonic())
        resumed = time.monotonic()
        self._working_until = resumed + WORK_SHARE * (resumed - started)
