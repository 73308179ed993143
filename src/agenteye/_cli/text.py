"""Keep recorded text from acting on the terminal that shows it."""

from agenteye._base.inert import printable

__all__ = ["printable"]
