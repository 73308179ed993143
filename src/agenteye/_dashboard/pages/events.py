"""The stream of events."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from agenteye._analysis.gist import summary_line
from agenteye._base.clock import format_timestamp
from agenteye._base.quantities import parse_time
from agenteye._base.wording import count_text
from agenteye._dashboard import charts
from agenteye._dashboard.address import Address
from agenteye._dashboard.captions import FAMILIES, family_of
from agenteye._dashboard.markup import without_colours
from agenteye._dashboard.pages.page import PAGE_SIZE, NotFound, Page, filter_choices
from agenteye._dashboard.pages.step import step_panel
from agenteye._explorer import Explorer, Histogram
from agenteye.read import EventRow


def stream(reader: Explorer, address: Address) -> Page:
    before = address.number("before")
    rows = _older(reader, address, before)
    found = [_summary(row) for row in rows][::-1]
    is_all = len(found) <= PAGE_SIZE and before is None
    ids = [event["id"] for event in found]
    counts = reader.log.histogram(
        about=120, is_bounded=not address.get("since"), matches=ids if is_all else None, **address.filters
    )
    return Page(
        "events.html",
        events=found,
        chart=_chart(counts, address),
        failed=set(reader.log.failed_among(ids)),
        counts=counts,
        total=sum(sum(tally.values()) for tally in counts.tallies) + counts.misdated,
        choices=filter_choices(reader, address),
    )


def panel(reader: Explorer, address: Address) -> Page | None:
    if (event_id := address.number("event")) is None:
        return None
    if not (stored := next(reader.log.rows([event_id]), None)):
        raise NotFound(f"There is no event {event_id}. It may have been pruned.")
    return step_panel(reader, address, stored.session_id, event_id)


def _older(reader: Explorer, address: Address, before: int | None) -> Iterator[EventRow]:
    """The link to older events also holds the time of the last one, which may be pruned by now."""
    filters, time = address.filters, address.get("before_time")
    if time and before is not None and not any(reader.log.rows([before])):
        filters["until"], before = format_timestamp(parse_time(time) + 1), None
    return reader.iter_events(limit=PAGE_SIZE + 1, before=before, **filters)


def _summary(stored: EventRow) -> dict[str, Any]:
    event = stored.parse()
    return {name: event[name] for name in ("type", "session_id", "agent_id", "environment")} | {
        "id": stored.id,
        "at": stored.at,
        "line": without_colours(summary_line(event)),
        "timestamp": stored.timestamp,
        "withheld": "content_withheld" in event,
    }


def _chart(counts: Histogram, address: Address) -> charts.Chart:
    by_family: dict[str, Counter[int]] = {family: Counter() for family in FAMILIES}
    # Where only the newest events are counted, the oldest bucket holds just a part of its own.
    whole = counts.tallies if counts.is_complete or len(counts.tallies) == 1 else [{}, *counts.tallies[1:]]
    for place, bucket in enumerate(whole):
        for type_, count in bucket.items():
            by_family[family_of(type_)][place] += count
    return charts.stacked(
        "Events",
        counts.buckets,
        [charts.Series(family, family, values) for family, values in by_family.items() if values],
        count_text,
        lambda start, end: address.but(**address.narrowed(start, end)),
    )
