"""Check exported sessions against the seals, with no store."""

from pathlib import Path

from agenteye._audit import chain
from agenteye._audit.report import Report, session_name
from agenteye._audit.seal_file import Fingerprint, line_hash
from agenteye._base.errors import UserError
from agenteye._base.text_file import lines_of
from agenteye._model.lines import BadLine, parse_event
from agenteye._store.deletion.records import digest


def verify_exports(paths: list[Path], folder: Path, key_file: Path) -> Report:
    """The files must hold every sealed event of the sessions that they name, and no other of that time."""
    report = Report()
    names: dict[int, str] = {}
    exported: dict[int, set[Fingerprint]] = {}
    for path in paths:
        for session_id, event in _events_in(path):
            names[event[0]] = session_name(event[0], session_id)
            exported.setdefault(event[0], set()).add(event)
    sealed: dict[int, set[Fingerprint]] = {session: set() for session in exported}
    for seal, events in chain.follow(folder, key_file, report):
        theirs = [event for event in events if event[0] in sealed and event not in sealed[event[0]]]
        for event in theirs:
            sealed[event[0]].add(event)
        report.count_proven(seal, [event for event in theirs if event in exported[event[0]]])
    for session, name in names.items():
        extra = exported[session] - sealed[session]
        if not sealed[session]:
            report.fault(f"{name} is in no seal")
            continue
        newer = {event for event in extra if event[1] > report.last_sealed_at}
        report.unsealed += len(newer)
        report.unequal(name, lacking=sealed[session] - exported[session], extra=extra - newer)
    return report


def _events_in(path: Path) -> list[tuple[str, Fingerprint]]:
    events = []
    for number, line in enumerate(lines_of(path), 1):
        if line.strip():
            try:
                at, event = parse_event(line)
            except BadLine as error:
                raise UserError(f"Line {number} of {path} is not an exported event: {error}.") from None
            events.append((event["session_id"], (digest(event["session_id"]), at, line_hash(line))))
    if not events:
        raise UserError(f"{path} holds no events.")
    return events
