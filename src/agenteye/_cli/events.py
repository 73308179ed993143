"""The commands that print events."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

from agenteye._cli.options import DEFAULT_LIMIT, AsCsv, AsJson, Home, Limit, filtered

if TYPE_CHECKING:
    from agenteye._store.queries.filters import Filters

_POLL_SECONDS = 0.1
_EVENTS_AT_ONCE = 1000


@filtered
def events(
    filters: Filters,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """Print the newest events, oldest first. With --json, the lines as recorded."""
    from agenteye._cli.event_view import EventPrinter
    from agenteye._cli.output import format_of, note_cut
    from agenteye._cli.reading import note_nothing, reading

    printer = EventPrinter(format_of(as_json, as_csv))
    with reading(home) as store:
        if printer.print_newest(store, filters, limit):
            note_cut(f"newest {limit:,}", "events")
        if not printer.count:
            note_nothing(store, "events")


@filtered
def tail(
    filters: Filters,
    limit: Limit = 10,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """Print the newest events, then follow new ones until Ctrl-C."""
    from agenteye._cli.event_view import EventPrinter
    from agenteye._cli.output import format_of, note
    from agenteye._cli.reading import reading, report_problems
    from agenteye._store.indexing import Indexer
    from agenteye._store.queries.events import events_after, last_event_id

    printer = EventPrinter(format_of(as_json, as_csv))
    with reading(home, create=True) as store:
        with store.snapshot():
            cursor = last_event_id(store)
            cut = printer.print_newest(store, filters, limit)
        note(f"Following {store.base_dir}" + (f" after its newest {limit:,} events." if cut else "."))
        indexer = Indexer(store)
        while True:
            new, cursor = events_after(store, filters, cursor, limit=_EVENTS_AT_ONCE)
            printer.print(new)
            sys.stdout.flush()
            if len(new) < _EVENTS_AT_ONCE:
                time.sleep(_POLL_SECONDS)
                indexed = indexer.refresh()
                if indexed.lines:
                    report_problems(indexed)
