"""The list of sessions."""

import time
from collections import defaultdict
from collections.abc import Iterator

from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.columns import extra_columns
from agenteye._dashboard.pages.page import PAGE_SIZE, Page, filter_choices, ordering, window
from agenteye._explorer import Explorer
from agenteye.read import Finding, SessionRow

# The list diagnoses no session with more events than this, so that one giant cannot hold it up.
_MOST_EVENTS = 20_000
_MOST_EVENTS_WHILE_RUNNING = 1_000
_EVENTS_AT_ONCE = 5_000
_DIAGNOSIS_SECONDS = 0.3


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
    """By session, costliest first.

    What there is no time for comes soon: keeping a diagnosis changes the store, and so refreshes the page.
    """
    found: dict[str, list[Finding]] = defaultdict(list)
    left = {row.session_id for row in rows}
    deadline = time.thread_time() + _DIAGNOSIS_SECONDS
    for session_ids in _batches(rows):
        for finding in reader.diagnose(session=session_ids):
            found[finding.session_id].append(finding)
        left.difference_update(session_ids)
        if time.thread_time() > deadline:
            break
    found.update({session_id: reader.last_known_findings(session_id) for session_id in left})
    return found


def _batches(rows: list[SessionRow]) -> Iterator[list[str]]:
    batch, events = [], 0
    for row in rows:
        if row.events <= (_MOST_EVENTS_WHILE_RUNNING if row.status == "running" else _MOST_EVENTS):
            batch.append(row.session_id)
            events += row.events
        if events >= _EVENTS_AT_ONCE:
            yield batch
            batch, events = [], 0
    yield batch
