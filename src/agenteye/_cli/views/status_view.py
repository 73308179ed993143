"""Print a folder's status."""

from agenteye._base.inert import printable
from agenteye._base.wording import duration_text, one_line, plural, size_text
from agenteye._cli.output import Row, paint
from agenteye._store.destinations.cursors import FEEDS


def print_status(report: Row) -> None:
    _say("Folder", report["folder"])
    _say(
        "Backlog",
        f"{plural(report['backlog_files'], 'file')} in the spool, {size_text(report['backlog_bytes'])}",
    )
    held = f"{plural(report['events'], 'event')} in {plural(report['sessions'], 'session')}"
    period = (
        f", {report['first_event_at'][:19]}Z to {report['last_event_at'][:19]}Z" if report["events"] else ""
    )
    _say("Store", f"{size_text(report['store_bytes'])}, {held}{period}")
    _say("Rejected", plural(report["rejected_lines"], "line"))
    for line in report["rejected"]:
        _say("", f"{line['source']}:{line['line_number']}: {line['reason']}: {one_line(line['line'], 60)}")
    if report["refused_as_erased"]:
        _say("Refused", f"{plural(report['refused_as_erased'], 'event')} of erased sessions")
    for destination in report["destinations"]:
        _say("Destination", f"{destination['name']}: {_progress(destination)}")
        if destination["last_error"]:
            _say("", f"last error: {destination['last_error']}")
    if not report["destinations"]:
        _say("Destination", "none")


def _progress(destination: Row) -> str:
    states = []
    if destination["behind"]:
        states.append(f"{plural(destination['behind'], FEEDS[destination['kind']].unit)} behind")
        if destination["lag_ms"] is not None:
            states.append(f"lag {duration_text(destination['lag_ms'])}")
    if destination["pending_erasures"]:
        states.append(f"{plural(destination['pending_erasures'], 'erasure')} pending")
    text = ", ".join(states) or "up to date"
    return text + (f", {destination['set_aside']:,} set aside" if destination["set_aside"] else "")


def _say(label: str, text: str) -> None:
    print(paint(f"{label:12}", bold=True) + printable(text))
