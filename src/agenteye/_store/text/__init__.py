"""The text of the lines. Nothing outside this package knows how it is stored.

An agent resends its history with every call, so a long request is cut into its system prompt, its tools and
its messages (`prompts`), and only what an earlier request of the session lacks is kept (`deltas`). Those
records, and all other lines as they are, go into the session's own compressed blocks (`blocks`).
Only a system prompt and tools that several sessions begin with are kept apart (`shared`).
"""

from agenteye._store.text import blocks, shared
from agenteye._store.text.prompts import Line
from agenteye._store.text.reading import read_cut_lines, read_events, read_lines, skim_session
from agenteye._store.text.searching import brings_in, events_with, few_sessions_with, has_field, mentions
from agenteye._store.text.writing import Addition, LineStore

TABLES = blocks.TABLE + shared.TABLE

__all__ = [
    "TABLES",
    "Addition",
    "Line",
    "LineStore",
    "brings_in",
    "events_with",
    "few_sessions_with",
    "has_field",
    "mentions",
    "read_cut_lines",
    "read_events",
    "read_lines",
    "skim_session",
]
