"""The list of sessions."""

from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.columns import extra_columns
from agenteye._dashboard.pages.page import PAGE_SIZE, Page, filter_choices, ordering, window
from agenteye._explorer import Explorer
from agenteye.read import Finding, SessionRow

# The list diagnoses no session with more events than this, so that one giant cannot hold it up.
_MOST_EVENTS = 20_000
_MOST_EVENTS_WHILE_RUNNING = 1_000
_DIAGNOSIS_SECONDS = 0.3
_DIAGNOSIS_SECONDS_BESIDE_WRITER = 0.003


def sessions(reader: Explorer, address: Address) -> Page:
    rows = reader.sessions(**ordering(address), **window(address), **address.filters)
    return Page(
        "sessions.html",
        sessions=rows,
        title_of=reader.find.title,
        findings=_findings(reader, rows[:PAGE_SIZE]),
        columns=extra_columns(reader, address, rows),
        choices=filter_choices(reader, address),
    )


def _findings(reader: Explorer, rows: list[SessionRow]) -> dict[str, list[Finding]]:
    """By session, costliest first.

    What there is no time for comes soon: keeping a diagnosis changes the store, as does a writer's commit,
    and that refreshes the page.
    """
    found = reader.findings.within_time(
        [row.session_id for row in rows if _is_quickly_diagnosed(row)],
        seconds=_DIAGNOSIS_SECONDS,
        seconds_beside_writer=_DIAGNOSIS_SECONDS_BESIDE_WRITER,
    )
    others = (row.session_id for row in rows if row.session_id not in found)
    return found | {session_id: reader.findings.last_known(session_id) for session_id in others}


def _is_quickly_diagnosed(row: SessionRow) -> bool:
    return row.events <= (_MOST_EVENTS_WHILE_RUNNING if row.status == "running" else _MOST_EVENTS)
