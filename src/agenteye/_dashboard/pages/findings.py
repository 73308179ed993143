"""What went wrong and what it cost: a row for each cause, or the findings of one cause."""

from itertools import islice

from agenteye._analysis.findings.finding import Diagnosis, Finding, by_cause
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import Page, filter_choices, paged, recent_period, window_end
from agenteye._explorer import Explorer


def findings(reader: Explorer, address: Address) -> Page:
    period, (found, sessions) = _diagnosis(reader, address)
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
        choices=filter_choices(reader, address),
    )


def _diagnosis(reader: Explorer, address: Address) -> tuple[Address, Diagnosis]:
    """With its period. A search keeps the findings that say a text, and those of sessions that hold it."""
    if text := address.get("search"):
        period = recent_period(reader, Address(address.path, address.kept("search"), address.zone))
        found, sessions = reader.findings.diagnosis(**period.filters)
        if any(_says(finding, text) for finding in found):
            holders = {row.session_id for row in reader.iter_sessions(**period.filters | {"search": text})}
            kept = [finding for finding in found if _says(finding, text) or finding.session_id in holders]
            return period, Diagnosis(kept, sessions)
    period = recent_period(reader, address)
    return period, reader.findings.diagnosis(**period.filters)


def _says(finding: Finding, text: str) -> bool:
    words = f"{finding.kind}\n{finding.summary}\n{finding.fix}"
    return text.strip().casefold().replace("-", " ") in words.casefold().replace("-", " ")
