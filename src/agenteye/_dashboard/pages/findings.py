"""What went wrong and what it cost: a row for each cause, or the findings of one cause."""

from itertools import islice

from agenteye._analysis.findings.finding import by_cause
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import PAGE_SIZE, Page, filter_choices, page_number, paged, recent_period
from agenteye._explorer import Explorer


def findings(reader: Explorer, address: Address) -> Page:
    period = recent_period(reader, address)
    found, sessions = reader.diagnosis(**period.filters)
    rows = by_cause(found)
    count = sum(row.sessions for row in rows if address.get("cause") in ("", row.cause))
    if cause := address.get("cause"):
        members = (finding for finding in found if finding.cause == cause)
        up_to_page = islice(members, PAGE_SIZE * page_number(address) + 1)
        rows = [group for finding in up_to_page for group in by_cause([finding])]
    return Page(
        "findings.html",
        period=period,
        groups=paged(rows, address),
        costliest=max((row.wasted_usd or 0 for row in rows), default=0),
        count=count,
        sessions=sessions,
        choices=filter_choices(reader),
    )
