"""What went wrong and what it cost: a row for each cause, or the findings of one cause."""

from itertools import islice

from agenteye._analysis.findings.finding import by_cause
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import Page, filter_choices, paged, recent_period, window_end
from agenteye._explorer import Explorer


def findings(reader: Explorer, address: Address) -> Page:
    period = recent_period(reader, address)
    found, sessions = reader.findings.diagnosis(**period.filters)
    if cause := address.get("cause"):
        members = (finding for finding in found if finding.cause == cause)
        rows = [group for finding in islice(members, window_end(address)) for group in by_cause([finding])]
        count = len(rows) + sum(1 for _ in members)
    else:
        rows = by_cause(found)
        count = sum(row.sessions for row in rows)
    return Page(
        "findings.html",
        period=period,
        groups=paged(rows, address),
        costliest=max((row.wasted_usd or 0 for row in rows), default=0),
        count=count,
        sessions=sessions,
        choices=filter_choices(reader),
    )
