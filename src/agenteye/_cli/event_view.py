"""Print events one line at a time, so that they can stream."""

from collections.abc import Iterable

import orjson

from agenteye._analysis.gist import telling_line
from agenteye._base.clock import format_timestamp
from agenteye._cli.output import (
    KIND_COLOURS,
    CsvPrinter,
    Format,
    fit,
    one_more,
    paint,
    terminal_width,
    width_of,
)
from agenteye._cli.text import printable
from agenteye._model.failure import is_failure
from agenteye._model.vocabulary import ENVELOPE, Event
from agenteye._store.database import Store
from agenteye._store.queries.events import StoredEvent, all_events, newest_events
from agenteye._store.queries.filters import Filters, kinds_of

_TYPE_WIDTH = 15
_MAX_ID_WIDTH = 36


class EventPrinter:
    def __init__(self, format_: Format) -> None:
        self.count = 0
        self._format = format_
        self._print_csv = CsvPrinter()
        self._room = terminal_width()
        self._widths = {"session_id": 0, "agent_id": 0}  # They only grow, so columns stay put.

    def print_newest(self, store: Store, filters: Filters, limit: int) -> bool:
        """Return whether there are older ones."""
        if not limit:
            self.print(all_events(store, filters))
            return False
        newest = newest_events(store, filters, limit=one_more(limit))
        if self._format == "table":
            for stored in newest[:limit]:
                self._widen(stored.parse())
        self.print(reversed(newest[:limit]))
        return len(newest) > limit

    def print(self, events: Iterable[StoredEvent]) -> None:
        for stored in events:
            self.count += 1
            if self._format == "json":
                print(stored.line)
            elif self._format == "csv":
                event = stored.parse()
                rest = {
                    name: value for name, value in orjson.loads(stored.line).items() if name not in ENVELOPE
                }
                self._print_csv(
                    {name: event[name] for name in ENVELOPE}
                    | {"summary": telling_line(event), "fields": rest}
                )
            else:
                print(self._line(stored.at, stored.parse()))

    def _widen(self, event: Event) -> None:
        for name, known in self._widths.items():
            width = max(known, width_of(printable(event[name])))
            self._widths[name] = min(width, _MAX_ID_WIDTH, max(8, self._room // 10)) if self._room else width

    def _line(self, at: int, event: Event) -> str:
        self._widen(event)
        time = format_timestamp(at)[5:23].replace("T", " ")
        ids = " ".join(fit(printable(event[name]), width) for name, width in self._widths.items())
        type_ = printable(event["type"]).ljust(_TYPE_WIDTH)
        text = printable(telling_line(event))
        if self._room:
            text = fit(text, max(20, self._room - width_of(f"{time} {ids} {type_} ")))
        colour = "red" if is_failure(event) else KIND_COLOURS.get(kinds_of([event["type"]])[0])
        return f"{paint(time, 'bright_black')} {ids} {paint(type_, colour)} {text}".rstrip()
