"""Queries for steps: lists of them, a session's tree, and their events."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, tee

from agenteye._base.errors import UserError
from agenteye._model.filters import Filters
from agenteye._model.rows import SpanRow, StepEvents, TreeRow, column_names
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.derived import has_span_id
from agenteye._store.queries.conditions import IS_ITS_STEP, SCORES_OF_SPAN
from agenteye._store.queries.errors import for_errors, restrict_to_error_group
from agenteye._store.queries.filters import for_spans, narrowed
from agenteye._store.queries.sorting import Sortable, order_by
from agenteye._store.queries.stats import Group, restrict_to_group
from agenteye._store.queries.where import ROWS_AT_ONCE, Where, row_maker, select_by_id
from agenteye._store.text import read_events

_SORTABLE = Sortable(
    figures={
        "started": "p.started_at",
        "duration": "nullif(p.duration_ms, -1)",
        "cost": "p.cost",
        "tokens": "(SELECT input_tokens + output_tokens FROM spans WHERE id = p.id)",
    },
    fields="p.fields",
    scores=SCORES_OF_SPAN,
)
_make_row = row_maker(SpanRow)
_make_tree_row = row_maker(TreeRow)


def list_spans(
    store: Store,
    filters: Filters,
    *,
    group: Group | None = None,
    error_group: str | None = None,
    sort: str | None = None,
    reverse: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Iterator[SpanRow]:
    where = _chosen(store, filters, group, error_group, limit)
    order = order_by(where, _SORTABLE, sort or "started", reverse if sort else not reverse)
    ids = where.ids(f"SELECT id FROM span_rows p WHERE {where} ORDER BY {order}, id", limit, offset)
    return spans_by_id(store, ids)


def count_spans(store: Store, filters: Filters, *, group: Group | None, error_group: str | None) -> int:
    where = _chosen(store, filters, group, error_group, limit=None)
    return int(next(where.fetch(f"SELECT count(*) FROM span_rows p WHERE {where}"))[0])


def _chosen(
    store: Store, filters: Filters, group: Group | None, error_group: str | None, limit: int | None
) -> Where:
    if error_group is None:
        where = for_spans(store, narrowed(store, filters, limit))
    else:
        where = for_errors(store, filters)
        restrict_to_error_group(where, error_group)
    if group is not None:
        restrict_to_group(where, filters, group)
    return where


def start_of_newest(store: Store, filters: Filters, count: int, *, errors: bool) -> int | None:
    """When the period began that holds the newest so many steps, or errors. None if there are no more."""
    where = for_errors(store, filters) if errors else for_spans(store, filters)
    where.add("p.ended_at > 0")
    times = where.ids(f"SELECT ended_at FROM span_rows p WHERE {where} ORDER BY ended_at DESC", 1, count)
    return times[0] if times else None


def spans_by_id(store: Store, ids: Sequence[int]) -> Iterator[SpanRow]:
    return map(_make_row, select_by_id(store, column_names(SpanRow), "spans", ids))


def find_step(store: Store, session_id: str, step: int | str) -> SpanRow | None:
    """A session's step, by its `span_id` or by the id of one of its events."""
    session, text = (
        store.value("SELECT key FROM session_rows WHERE session_id = ?", session_id),
        str(step).lower(),
    )
    by_span_id = f"SELECT id FROM span_rows p WHERE p.session = ?1 AND {has_span_id('?2')}"
    by_turn = "SELECT id FROM turn_rows WHERE session = ? AND span_id = ?"
    id_ = store.value(by_span_id, session, text) or store.value(by_turn, session, text)
    if id_ is None and text.isdecimal() and len(text) < 19:
        by_event = f"""
            SELECT p.id FROM event_rows e JOIN span_rows p ON {IS_ITS_STEP}
            WHERE e.session = ? AND e.id = ?"""
        id_ = store.value(by_event, session, int(text))
    return None if id_ is None else next(spans_by_id(store, [id_]), None)


def named_step(store: Store, session_id: str, step: int | str) -> SpanRow:
    span = find_step(store, session_id, step)
    if span is None:
        raise UserError(f"There is no step {step} in session {session_id!r}.")
    return span


def score_target(store: Store, span: SpanRow) -> str:
    """The `span_id` by which a score names a step. A turn always has one."""
    span_id = store.value("SELECT span_id FROM turn_rows WHERE id = ?", span.id) or span.span_id
    if not span_id:
        raise UserError(f"Step {span.id} was recorded without a span id. Score its turn or its session.")
    return str(span_id)


def with_events(store: Store, spans: Iterable[SpanRow]) -> Iterator[StepEvents]:
    """One step at a time, since an event may be megabytes."""
    spans, ahead = tee(spans)
    events = read_events(store, (id_ for span in ahead for id_ in (span.opener_id, span.closer_id) if id_))
    upcoming = next(events, None)

    def take(id_: int | None) -> Event | None:
        """None also for one that has just been deleted."""
        nonlocal upcoming
        if upcoming is None or upcoming[0] != id_:
            return None
        event, upcoming = upcoming[2], next(events, None)
        return event

    for span in spans:
        yield StepEvents(span, take(span.opener_id), take(span.closer_id))


def session_tree(
    store: Store, session_id: str, *, limit: int | None = None, offset: int = 0
) -> Iterator[TreeRow]:
    """A session's steps, each before its children. Time and memory follow the part that is read."""
    session = store.value("SELECT key FROM session_rows WHERE session_id = ?", session_id)
    places = islice(_walk(store, session), offset, None if limit is None else min(offset + limit, 2**62))
    while some := {id_: place for id_, *place in islice(places, ROWS_AT_ONCE)}:
        for values in select_by_id(store, column_names(SpanRow), "spans", list(some)):
            yield _make_tree_row([*values, *some[values[0]]])


def _walk(store: Store, session: int) -> Iterator[tuple[int, int, bool]]:
    """Each step's id, its depth, and whether it is its parent's last child."""
    path = [_children(store, session, 0)]
    while path:
        child = next(path[-1], None)
        if child is None:
            path.pop()
            continue
        id_, has_children, is_last = child
        yield id_, len(path) - 1, is_last
        if has_children:
            path.append(_children(store, session, id_))


def _children(store: Store, session: int, parent: int) -> Iterator[tuple[int, bool, bool]]:
    query = f"""
        SELECT started_at, id, EXISTS (SELECT 1 FROM span_rows WHERE session = p.session AND parent = p.id)
        FROM span_rows p WHERE session = ? AND parent = ? AND (started_at, id) >= (?, ?)
        ORDER BY started_at, id LIMIT {ROWS_AT_ONCE + 1}"""
    first = (0, 0)
    while True:
        page = store.db.execute(query, (session, parent, *first)).fetchall()
        for place, (_, id_, has_children) in enumerate(page[:ROWS_AT_ONCE], 1):
            yield id_, has_children, place == len(page)
        if len(page) <= ROWS_AT_ONCE:
            return
        first = page[-1][:2]
