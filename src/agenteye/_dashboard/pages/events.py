"""The stream of events."""

from collections import Counter
from typing import Any

from agenteye._analysis.gist import summary_line
from agenteye._base.wording import count_text
from agenteye._dashboard import charts
from agenteye._dashboard.address import Address
from agenteye._dashboard.captions import FAMILIES, family_of
from agenteye._dashboard.markup import without_colours
from agenteye._dashboard.pages.page import PAGE_SIZE, NotFound, Page, filter_choices
from agenteye._dashboard.pages.step import step_panel
from agenteye._explorer import Explorer
from agenteye._model.failure import is_failure
from agenteye._model.rows import Histogram
from agenteye.read import EventRow


def stream(reader: Explorer, address: Address) -> Page:
    before = address.number("before")
    rows = reader.iter_events(limit=PAGE_SIZE + 1, before=before, **address.filters)
    found = [_summary(row) for row in rows][::-1]
    is_all = len(found) <= PAGE_SIZE and before is None
    matches = [event["id"] for event in found] if is_all else None
    counts = reader.log.histogram(buckets=120, matches=matches, **address.filters)
    return Page(
        "events.html",
        events=found,
        chart=_chart(counts, address),
        total=sum(sum(bucket.values()) for bucket in counts.buckets),
        complete=counts.complete,
        choices=filter_choices(reader),
    )


def panel(reader: Explorer, address: Address) -> Page | None:
    if (event_id := address.number("event")) is None:
        return None
    if not (stored := next(reader.log.rows([event_id]), None)):
        raise NotFound(f"There is no event {event_id}. It may have been pruned.")
    return step_panel(reader, address, stored.session_id, event_id)


def _summary(stored: EventRow) -> dict[str, Any]:
    event = stored.parse()
    return {name: event[name] for name in ("type", "session_id", "agent_id", "environment")} | {
        "id": stored.id,
        "at": stored.at,
        "line": without_colours(summary_line(event)),
        "failed": is_failure(event),
        "withheld": "content_withheld" in event,
    }


def _chart(counts: Histogram, address: Address) -> charts.Chart:
    by_family: dict[str, Counter[int]] = {family: Counter() for family in FAMILIES}
    # Where only the newest events are counted, the oldest bucket holds just a part of its own.
    whole = counts.buckets if counts.complete or len(counts.buckets) == 1 else [{}, *counts.buckets[1:]]
    for place, bucket in enumerate(whole):
        for type_, count in bucket.items():
            by_family[family_of(type_)][place] += count
    return charts.stacked(
        "Events",
        charts.Period(counts.start, counts.width, len(counts.buckets)),
        [charts.Series(family, family, values) for family, values in by_family.items() if values],
        count_text,
        lambda start, end: address.but(**address.narrowed(start, end)),
    )
