"""What went wrong and what it cost: a row for each cause, or the findings of one cause."""

from agenteye._analysis.findings.finding import CauseGroup, by_cause
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import Page, filter_choices, paged, recent_period
from agenteye._explorer import Explorer


def findings(reader: Explorer, address: Address) -> Page:
    period = recent_period(reader, address)
    found, sessions = reader.diagnosis(**period.filters)
    rows: list[CauseGroup]
    if cause := address.get("cause"):
        found = [finding for finding in found if finding.cause == cause]
        rows = [group for finding in found for group in by_cause([finding])]
    else:
        rows = by_cause(found)
    return Page(
        "findings.html",
        period=period,
        groups=paged(rows, address),
        costliest=max((row.wasted_usd or 0 for row in rows), default=0),
        count=len(found),
        sessions=sessions,
        choices=filter_choices(reader),
    )
