"""The list of sessions."""

from collections import defaultdict

from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import PAGE_SIZE, Page, extra_columns, filter_choices, ordering, window
from agenteye.read import Explorer, Finding, SessionRow

# The list diagnoses no session with more events than this, so that one giant cannot hold it up.
_MOST_EVENTS = 20_000
_MOST_EVENTS_WHILE_RUNNING = 1_000


def sessions(reader: Explorer, address: Address) -> Page:
    rows = reader.sessions(**ordering(address), **window(address), **address.filters)
    return Page(
        "sessions.html",
        sessions=rows,
        title_of=reader.title,
        findings=_findings(reader, rows[:PAGE_SIZE]),
        columns=extra_columns(reader, address, rows),
        choices=filter_choices(reader),
    )


def _findings(reader: Explorer, rows: list[SessionRow]) -> dict[str, list[Finding]]:
    """By session, dearest first."""
    found: dict[str, list[Finding]] = defaultdict(list)
    small = []
    for row in rows:
        if row.events <= (_MOST_EVENTS_WHILE_RUNNING if row.status == "running" else _MOST_EVENTS):
            small.append(row.session_id)
        else:
            found[row.session_id] = reader.last_known_findings(row.session_id)
    for finding in reader.diagnose(session=small):
        found[finding.session_id].append(finding)
    return found
