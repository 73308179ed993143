"""The text of the lines. Nothing outside this package knows how it is stored."""

from agenteye._store.text.reading import read_events, read_lines
from agenteye._store.text.searching import has_field, mentions

__all__ = ["has_field", "mentions", "read_events", "read_lines"]
