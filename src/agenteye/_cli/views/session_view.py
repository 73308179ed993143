"""Print one session."""

import shlex
from collections.abc import Iterable, Iterator

from agenteye._analysis import gist
from agenteye._analysis.transcript.entry import Entry
from agenteye._base import wording
from agenteye._base.inert import printable
from agenteye._cli.output import STATUS_COLOURS, Format, Limited, Row, note, one_more, paint, print_rows
from agenteye._cli.views import tables
from agenteye._cli.views.transcript_view import print_entries
from agenteye._explorer import Explorer
from agenteye._model.rows import as_dict
from agenteye._reports import session as report
from agenteye.read import SessionRow

_MAX_FIELDS_WIDTH = 400
_MAX_DIAGNOSED_EVENTS = 20_000  # Marking findings reads the whole session, however few steps are shown.


def print_tree(reader: Explorer, session: SessionRow, format_: Format, limit: int) -> None:
    settings: set[str] = set()
    marks = _finding_marks(reader, session, limit)
    if format_ == "table":
        spans = Limited(report.drawn_tree(reader, session.session_id, one_more(limit)), limit)
        rows = _marked(spans, marks, settings)
    else:
        spans = Limited(map(as_dict, reader.iter_tree(session.session_id, limit=one_more(limit))), limit)
        rows = (span | {"findings": marks.get(span["id"], [])} for span in spans)
    print_rows(rows, format_, tables.TREE)
    _say_withheld(settings, format_)
    spans.note("steps")
    if marks and format_ == "table":
        note(f"`agenteye diagnose {shlex.quote(session.session_id)}` explains the steps marked in brackets.")


def print_transcript(reader: Explorer, session: SessionRow, format_: Format, limit: int) -> None:
    settings: set[str] = set()

    def only_entries() -> Iterator[Entry]:
        for item in report.told(reader, session.session_id, one_more(limit)):
            if isinstance(item, str):
                settings.add(item)
            else:
                yield item

    entries = Limited(only_entries(), limit)
    print_entries(entries, format_)
    _say_withheld(settings, format_)
    entries.note("entries")


def print_heading(session: SessionRow, tz: str | None) -> None:
    status = paint(
        printable(tables.status_text(session.status, session.outcome)), STATUS_COLOURS[session.status]
    )
    print(
        paint(printable(session.session_id), bold=True),
        status,
        printable(session.environment),
        tables.Clock(tz).full(session.started_at),
        sep="  ",
    )
    facts = [
        wording.plural(session.turns, "turn"),
        f"worked {wording.duration_text(session.duration_ms)}",
    ]
    if waited := session.waiting_ms_to_now:
        facts.append(f"waited {wording.duration_text(waited)}")
    if session.model_calls > session.calls_without_usage:
        facts.append(f"tokens {wording.usage_text(as_dict(session))}")
    if session.model_calls:
        facts.append(wording.total_cost_text(as_dict(session)))
    if session.errors:
        facts.append(wording.plural(session.errors, "error"))
    print(" · ".join(facts))
    if session.scores:
        print(
            printable("scores: " + ", ".join(f"{name} {mean:.4g}" for name, mean in session.scores.items()))
        )
    if session.fields:
        print(printable(gist.in_brief(session.fields, _MAX_FIELDS_WIDTH)))
    print()


def _finding_marks(reader: Explorer, session: SessionRow, limit: int) -> dict[int, list[str]]:
    """By step, the kinds of finding that it shows."""
    if limit and session.events > _MAX_DIAGNOSED_EVENTS:
        note("So long a session is marked only as `agenteye diagnose` last found it, unless all is shown.")
        findings = reader.findings.last_known(session.session_id)
    else:
        findings = reader.diagnose(session.session_id)
    marks: dict[int, list[str]] = {}
    for finding in findings:
        for step_id in finding.step_ids:
            marks.setdefault(step_id, []).append(finding.kind)
    return marks


def _marked(rows: Iterable[Row], marks: dict[int, list[str]], settings: set[str]) -> Iterator[Row]:
    for row in rows:
        settings.update(row["withheld"])
        yield row | {"detail": "".join(f"[{kind}] " for kind in marks.get(row["id"], ())) + row["detail"]}


def _say_withheld(settings: set[str], format_: Format) -> None:
    if settings:
        message = f"Content was withheld by this setting: {', '.join(sorted(settings))}."
        if format_ == "table":
            print(f"\n{printable(message)}")
        else:
            note(message)
