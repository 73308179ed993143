"""The stream of events."""

from collections import Counter
from typing import Any

from agenteye._analysis.gist import telling_line
from agenteye._base.clock import format_timestamp
from agenteye._base.wording import count_text
from agenteye._dashboard import charts
from agenteye._dashboard.address import Address
from agenteye._dashboard.captions import FAMILIES, family_of
from agenteye._dashboard.pages.page import PAGE_SIZE, NotFound, Page, filter_choices
from agenteye._dashboard.pages.step import step_panel
from agenteye._model.failure import is_failure
from agenteye._store.database import Store
from agenteye._store.queries.events import Histogram, StoredEvent, events_by_id, histogram, newest_events
from agenteye._store.queries.spans import session_tree


def stream(store: Store, address: Address) -> Page:
    found = newest_events(store, address.filters, limit=PAGE_SIZE + 1, before_id=address.number("before"))
    is_all = len(found) <= PAGE_SIZE and address.number("before") is None
    matches = [stored.id for stored in found] if is_all else None
    counts = histogram(store, address.filters, buckets=120, matches=matches)
    return Page(
        "events.html",
        events=[_summary(stored) for stored in found],
        chart=_chart(counts, address),
        total=sum(sum(bucket.values()) for bucket in counts.buckets),
        complete=counts.complete,
        choices=filter_choices(store),
    )


def panel(store: Store, address: Address) -> Page | None:
    if (event_id := address.number("event")) is None:
        return None
    if not (stored := events_by_id(store, [event_id]).get(event_id)):
        raise NotFound(f"There is no event {event_id}. It may have been pruned.")
    return step_panel(store, address, session_tree(store, stored.parse()["session_id"]), event_id)


def _summary(stored: StoredEvent) -> dict[str, Any]:
    event = stored.parse()
    return {name: event[name] for name in ("type", "session_id", "agent_id", "environment")} | {
        "id": stored.id,
        "at": stored.at,
        "line": telling_line(event),
        "failed": is_failure(event),
        "withheld": "content_withheld" in event,
    }


def _chart(counts: Histogram, address: Address) -> charts.Chart:
    by_family: dict[str, Counter[int]] = {family: Counter() for family in FAMILIES}
    for place, bucket in enumerate(counts.buckets):
        for type_, count in bucket.items():
            by_family[family_of(type_)][place] += count
    return charts.stacked(
        "Events",
        charts.Period(counts.start, counts.width, len(counts.buckets)),
        [charts.Series(family, family, values) for family, values in by_family.items() if values],
        count_text,
        lambda start, end: address.but(since=format_timestamp(start), until=format_timestamp(end)),
    )
