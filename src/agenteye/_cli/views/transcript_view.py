"""Print a session's transcript."""

import textwrap
from collections.abc import Iterable

from agenteye._analysis.transcript.entry import Entry
from agenteye._base.inert import printable
from agenteye._base.wording import one_line
from agenteye._cli.output import Format, Row, paint, print_rows
from agenteye._model.rows import as_dict

_MAX_TOOL_TEXT = 2000
_MAX_OPEN_CALLS = 100


def print_entries(entries: Iterable[Entry], format_: Format) -> None:
    if format_ != "table":
        print_rows(map(_row, entries), format_, [])
        return
    agent_id = None
    calls: dict[int, Entry] = {}  # The newest that have no result yet, by number.
    for entry in entries:
        if entry.agent_id != agent_id:
            agent_id = entry.agent_id
            print(paint(f"[{printable(agent_id)}]", "blue"))
        label = _label(entry, calls)
        text = textwrap.indent(printable(_cut(entry).strip(), keep="\n\t"), "  ").lstrip()
        print(paint(printable(label) + ":", bold=True), text)


def _label(entry: Entry, calls: dict[int, Entry]) -> str:
    """A result that might be taken for another call's repeats its own. This keeps `calls` up to date."""
    if entry.kind == "call":
        calls[entry.number] = entry
        if len(calls) > _MAX_OPEN_CALLS:
            del calls[next(iter(calls))]
    elif entry.kind == "result" and entry.answers in calls:
        call = calls.pop(entry.answers)
        if any(other.name == call.name for other in calls.values()):
            return f"{entry.label} [{one_line(call.text, 80)}]"
    return f"{entry.label} (changed lines)" if entry.kind == "system_change" else entry.label


def _row(entry: Entry) -> Row:
    row = as_dict(entry) | {"text": _cut(entry)}
    del row["value"]  # It holds the whole of a text that was cut.
    return row


def _cut(entry: Entry) -> str:
    if entry.kind not in ("call", "result") or len(entry.text) <= _MAX_TOOL_TEXT:
        return entry.text
    return f"{entry.text[:_MAX_TOOL_TEXT]}… ({len(entry.text):,} characters in all)"
