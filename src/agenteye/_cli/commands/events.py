"""The commands that print events."""

import sys
import time

from agenteye._cli.options import DEFAULT_LIMIT, AsCsv, AsJson, Home, Limit, Server, filtered
from agenteye._cli.output import format_of, note, note_cut
from agenteye._cli.reading import note_nothing, reading, report_problems
from agenteye._cli.views.event_view import EventPrinter
from agenteye.read import FilterKeywords

_POLL_SECONDS = 0.1
_SERVER_POLL_SECONDS = 0.5
_EVENTS_AT_ONCE = 1000


@filtered
def events(
    filters: FilterKeywords,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
    server: Server = None,
) -> None:
    """Print the newest events, oldest first. With --json, the lines as recorded."""
    printer = EventPrinter(format_of(as_json, as_csv), filters.get("tz"))
    with reading(home, server) as reader:
        is_cut, _ = printer.print_newest(reader, filters, limit)
        if is_cut:
            note_cut(f"newest {limit:,}", "events")
        if not printer.count:
            note_nothing(reader, "events", filters)


@filtered
def tail(
    filters: FilterKeywords,
    limit: Limit = 10,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
    server: Server = None,
) -> None:
    """Print the newest events, then follow new ones until Ctrl-C."""
    printer = EventPrinter(format_of(as_json, as_csv), filters.get("tz"))
    with reading(home, server) as reader:
        cut, cursor = printer.print_newest(reader, filters, limit)
        note(f"Following {reader.location}" + (f" after its newest {limit:,} events." if cut else "."))
        while True:
            new, cursor = reader.log.ids_after(cursor, limit=_EVENTS_AT_ONCE, **filters)
            if new:
                printer.print(reader, new)
            sys.stdout.flush()
            if len(new) < _EVENTS_AT_ONCE:
                time.sleep(_POLL_SECONDS if reader.is_local else _SERVER_POLL_SECONDS)
                indexed = reader.refresh()
                if indexed.lines:
                    report_problems(indexed)
