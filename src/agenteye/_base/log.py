"""Report our own problems on the `agenteye` logger, without flooding it."""

from contextlib import suppress
from time import monotonic

QUIET_SECONDS = 600

_reported_at: dict[str, float] = {}


def warn(key: str, message: str, *args: object) -> None:
    """Log a warning, unless one with this key was logged a short while ago."""
    now = monotonic()
    if key in _reported_at and now - _reported_at[key] < QUIET_SECONDS:
        return
    _reported_at[key] = now
    with suppress(Exception):  # A broken handler, or an interpreter too far into its exit.
        import logging  # Slow to import, and a healthy process never needs it.

        logging.getLogger("agenteye").warning("agenteye: " + message, *args)
