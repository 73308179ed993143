"""Print a session's transcript."""

import textwrap
from collections.abc import Iterable

from agenteye._analysis.transcript.entry import Entry
from agenteye._cli.output import Format, Row, paint, print_rows
from agenteye._cli.text import printable
from agenteye._model.rows import as_dict

_MAX_TOOL_TEXT = 2000


def print_entries(entries: Iterable[Entry], format_: Format) -> None:
    if format_ != "table":
        print_rows(map(_row, entries), format_, [])
        return
    agent_id = None
    for entry in entries:
        if entry.agent_id != agent_id:
            agent_id = entry.agent_id
            print(paint(f"[{printable(agent_id)}]", "blue"))
        label = f"{entry.label} (changed lines)" if entry.kind == "system_change" else entry.label
        text = textwrap.indent(printable(_cut(entry).strip(), keep="\n\t"), "  ").lstrip()
        print(paint(printable(label) + ":", bold=True), text)


def _row(entry: Entry) -> Row:
    row = as_dict(entry) | {"text": _cut(entry)}
    del row["value"]  # It holds the whole of a text that was cut.
    return row


def _cut(entry: Entry) -> str:
    if entry.kind not in ("call", "result") or len(entry.text) <= _MAX_TOOL_TEXT:
        return entry.text
    return f"{entry.text[:_MAX_TOOL_TEXT]}… ({len(entry.text):,} characters in all)"
