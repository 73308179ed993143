"""Print events one line at a time, so that they can stream."""

import sys
from collections.abc import Sequence
from datetime import tzinfo
from functools import lru_cache
from itertools import starmap

from agenteye._analysis.gist import summary_line
from agenteye._base.inert import CsvPrinter, printable
from agenteye._cli.output import KIND_COLOURS, Format, fit, one_more, paint, terminal_width, width_of
from agenteye._cli.views.tables import Clock
from agenteye._explorer import Explorer
from agenteye._model.filters import kind_of
from agenteye._model.vocabulary import ENVELOPE
from agenteye._reports import events as report
from agenteye.read import FilterKeywords

_TYPE_WIDTH = 15
_MAX_ID_WIDTH = 36
_EVENTS_AT_ONCE = 100_000  # Their ids fit into a request to a server.
_MEASURED_EVENTS = 200  # The first ones set the widths of the columns.


class EventPrinter:
    def __init__(self, format_: Format, tz: str | tzinfo | None) -> None:
        self._clock = Clock(tz)
        self.count = 0
        self._format = format_
        self._print_csv = CsvPrinter(sys.stdout)
        self._room = terminal_width()
        self._widths = [0, 0]  # Of the session and the agent. They only grow, so columns stay put.
        self._id_columns = lru_cache(_MEASURED_EVENTS)(self._lay_out_ids)  # Neighbours mostly share them.

    def print_newest(self, reader: Explorer, filters: FilterKeywords, limit: int) -> tuple[bool, int]:
        """Return whether there are older ones, and the id after which newer ones will come."""
        ids, last_id = report.newest(reader, one_more(limit), **filters)
        newest = ids[-limit:]
        if self._format == "table":
            for _, session_id, agent_id, *_ in report.summaries(reader, newest[:_MEASURED_EVENTS]):
                self._id_columns(session_id, agent_id)
        for start in range(0, len(newest), _EVENTS_AT_ONCE):
            self.print(reader, newest[start : start + _EVENTS_AT_ONCE])
        return len(ids) > len(newest), last_id

    def print(self, reader: Explorer, ids: Sequence[int]) -> None:
        self.count += len(ids)
        if self._format == "json":
            sys.stdout.buffer.writelines(report.lines(reader, ids))
        elif self._format == "csv":
            for row in reader.log.rows(ids):
                event = row.parse()
                envelope = {name: event[name] for name in ENVELOPE}
                self._print_csv(envelope | {"summary": summary_line(event), "fields": row.fields})
        else:
            sys.stdout.writelines(starmap(self._line, report.summaries(reader, ids)))

    def _lay_out_ids(self, *ids: str) -> str:
        texts = list(map(printable, ids))
        most = min(_MAX_ID_WIDTH, max(8, self._room // 10)) if self._room else sys.maxsize
        widths = [
            min(most, max(known, width_of(text))) for known, text in zip(self._widths, texts, strict=True)
        ]
        if widths != self._widths:
            self._widths = widths
            self._id_columns.cache_clear()
        return " ".join(map(fit, texts, widths))

    def _line(self, at: int, session_id: str, agent_id: str, type_: str, gist: str, failed: bool) -> str:
        time, ids = self._clock.precise(at), self._id_columns(session_id, agent_id)
        colour = "red" if failed else KIND_COLOURS.get(kind_of(type_))
        type_, text = printable(type_).ljust(_TYPE_WIDTH), printable(gist)
        if self._room:
            text = fit(text, max(20, self._room - width_of(f"{time} {ids} {type_} ")))
        return f"{paint(time, 'bright_black')} {ids} {paint(type_, colour)} {text}".rstrip() + "\n"
