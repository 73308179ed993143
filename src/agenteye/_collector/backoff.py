"""Wait between attempts to reach a server, and log each outage once."""

import logging
import random
import threading
import time

from agenteye._collector.reply import Reply

FIRST_DELAY = 0.25
MAX_DELAY = 30
MAX_HURRIED_DELAY = 2
MAX_RETRY_AFTER = 600

log = logging.getLogger("agenteye")


class Backoff:
    """Exponential back-off with jitter. `hurry` is for any thread, and the rest for the one that sends."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._delay = 0.0
        self._hurrying = threading.Event()
        self._logged_failure: str | None = None

    def wait(self, failure: Reply) -> None:
        """Return when it is time to try again."""
        # The end of a reason may hold a request id, which would make every failure a new one.
        if failure.reason[:20] != self._logged_failure:
            self._logged_failure = failure.reason[:20]
            message = "%s: %s. Waiting to try again; nothing is discarded."
            log.warning(message, self._name, failure.reason.rstrip("."))
        hurrying = self._hurrying.is_set()
        self._delay = min(2 * self._delay or FIRST_DELAY, MAX_HURRIED_DELAY if hurrying else MAX_DELAY)
        delay = self._delay * random.uniform(0.5, 1)
        if hurrying or failure.retry_after:
            time.sleep(max(delay, min(failure.retry_after, MAX_RETRY_AFTER)))
        else:
            self._hurrying.wait(delay)

    def shorten(self) -> None:
        """A request has passed, so the next wait is the shortest."""
        self._delay = 0

    def end_outage(self) -> None:
        self.shorten()
        if self._logged_failure is not None:
            self._logged_failure = None
            log.info("%s is taking deliveries again.", self._name)

    def hurry(self) -> None:
        """Time is short: try again now, unless the server named a time, and sooner from now on."""
        self._hurrying.set()
