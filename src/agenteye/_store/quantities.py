"""Moved to `_base.quantities`."""

from agenteye._base.quantities import now, parse_age, parse_size, parse_time

__all__ = ["now", "parse_age", "parse_size", "parse_time"]
