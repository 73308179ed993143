"""Print events one line at a time, so that they can stream."""

import sys
from collections.abc import Sequence
from datetime import tzinfo

from agenteye._analysis.gist import summary_line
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
from agenteye._cli.views.tables import Clock
from agenteye._explorer import Explorer
from agenteye._model.failure import is_failure
from agenteye._model.filters import kind_of
from agenteye._model.vocabulary import ENVELOPE, Event
from agenteye.read import FilterKeywords

_TYPE_WIDTH = 15
_MAX_ID_WIDTH = 36
_MEASURED_EVENTS = 200  # The first ones set the widths of the columns.


class EventPrinter:
    def __init__(self, format_: Format, tz: str | tzinfo | None) -> None:
        self._clock = Clock(tz)
        self.count = 0
        self._format = format_
        self._print_csv = CsvPrinter()
        self._room = terminal_width()
        self._widths = {"session_id": 0, "agent_id": 0}  # They only grow, so columns stay put.

    def print_newest(self, reader: Explorer, filters: FilterKeywords, limit: int) -> bool:
        """Return whether there are older ones."""
        ids = reader.log.ids(limit=one_more(limit), **filters)
        newest = ids[-limit:]
        if self._format == "table":
            for _, event in reader.log.parsed(newest[:_MEASURED_EVENTS]):
                self._widen(event)
        self.print(reader, newest)
        return len(ids) > len(newest)

    def print(self, reader: Explorer, ids: Sequence[int]) -> None:
        self.count += len(ids)
        if self._format == "json":
            sys.stdout.buffer.writelines(line + b"\n" for line in reader.log.lines(ids))
        elif self._format == "csv":
            for row in reader.log.rows(ids):
                event = row.parse()
                envelope = {name: event[name] for name in ENVELOPE}
                self._print_csv(envelope | {"summary": summary_line(event), "fields": row.fields})
        else:
            for at, event in reader.log.parsed(ids):
                print(self._line(at, event))

    def _widen(self, event: Event) -> None:
        for name, known in self._widths.items():
            width = max(known, width_of(printable(event[name])))
            self._widths[name] = min(width, _MAX_ID_WIDTH, max(8, self._room // 10)) if self._room else width

    def _line(self, at: int, event: Event) -> str:
        self._widen(event)
        time = self._clock.precise(format_timestamp(at))
        ids = " ".join(fit(printable(event[name]), width) for name, width in self._widths.items())
        type_ = printable(event["type"]).ljust(_TYPE_WIDTH)
        text = printable(summary_line(event))
        if self._room:
            text = fit(text, max(20, self._room - width_of(f"{time} {ids} {type_} ")))
        colour = "red" if is_failure(event) else KIND_COLOURS.get(kind_of(event["type"]))
        return f"{paint(time, 'bright_black')} {ids} {paint(type_, colour)} {text}".rstrip()
