"""Read what was recorded: `agenteye.open()`, and the rows that it gives.

The commands and the dashboard read through this module too.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from agenteye._analysis.comparison import ComparisonRow
from agenteye._analysis.findings.finding import Diagnosis, Finding
from agenteye._analysis.transcript.entry import Entry, PlacedEvent
from agenteye._base.errors import UserError
from agenteye._base.quantities import Moment, bucket_width
from agenteye._model.filters import FilterKeywords, Filters, Names, split_names
from agenteye._model.rows import (
    ErrorGroup,
    EventRow,
    Histogram,
    ScoreRow,
    SessionRow,
    SpanRow,
    SqlRow,
    StatsRow,
    StepEvents,
    TreeRow,
    TurnRow,
    WaitRow,
)
from agenteye._model.vocabulary import Event
from agenteye._record import recorder, settings
from agenteye._record.stats import counts
from agenteye._store import health
from agenteye._store.database import Store
from agenteye._store.indexing import Indexed, Indexer, Progress
from agenteye._store.queries import (
    comparing,
    errors,
    events,
    labels,
    placing,
    scores,
    sessions,
    spans,
    spool,
    timeline,
    turns,
    waits,
)
from agenteye._store.queries.sql import SqlParameters, run_query
from agenteye._store.queries.stats import BUCKET, Breakdown, Group, OtherThan, dimension, field_dimension
from agenteye._store.text import read_events, read_lines

if TYPE_CHECKING:
    from agenteye._analysis.findings.context import Context, ContextShare

__all__ = [
    "BUCKET",
    "Breakdown",
    "ComparisonRow",
    "Entry",
    "ErrorGroup",
    "EventRow",
    "Explorer",
    "FilterKeywords",
    "Finding",
    "Group",
    "OtherThan",
    "Reader",
    "ScoreRow",
    "SessionRow",
    "SpanRow",
    "SqlRow",
    "StatsRow",
    "StepEvents",
    "TreeRow",
    "TurnRow",
    "UserError",
    "WaitRow",
    "dimension",
    "field_dimension",
]

_P = ParamSpec("_P")
_Row = TypeVar("_Row")


def _as_list(
    method: Callable[Concatenate["Reader", _P], Iterator[_Row]],
) -> Callable[Concatenate["Reader", _P], list[_Row]]:
    """Make `sessions` from `iter_sessions`, and so on."""

    @functools.wraps(method, assigned=["__module__", "__doc__"])
    def as_list(reader: "Reader", /, *arguments: _P.args, **keywords: _P.kwargs) -> list[_Row]:
        with reader._lock:
            rows = method(reader, *arguments, **keywords)
            with reader._store.explained():
                return list(rows)

    as_list.__name__ = as_list.__qualname__ = method.__name__.removeprefix("iter_")
    return as_list


class Reader:
    """A folder of recorded events. Each call first takes in what is new, unless `live` is False.

    Lists take the commands' filters as keywords, and have no limit by default. Each `iter_` method gives
    the same rows as its list, a few at a time. A mistake, or a store that cannot be used, raises UserError.
    """

    def __init__(self, home: str | os.PathLike[str] | None = None, *, live: bool = True) -> None:
        self.home: Path = settings.resolve_base_dir(settings.named.get("base_dir") if home is None else home)
        self._live = live
        self._lock = threading.RLock()
        self._connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._store.__exit__(*exception)

    def __repr__(self) -> str:
        return f"agenteye.open({str(self.home)!r})"

    def close(self) -> None:
        self._store.close()

    def refresh(self, progress: Progress | None = None) -> Indexed:
        """Take in the spool's new files, with what this process has just recorded. Nothing is removed."""
        if counts.recorded > counts.published:
            recorder.flush()
        with self._lock, self._store.explained():
            if self._store_file() != self._opened_file:  # It has appeared, or was deleted or replaced.
                self._store.close()
                self._connect()
            return self._indexer.refresh(progress)

    def iter_sessions(
        self,
        *,
        sort: str = "started",
        reverse: bool = False,
        limit: int | None = None,
        offset: int = 0,
        **filters: Unpack[FilterKeywords],
    ) -> Iterator[SessionRow]:
        """Sessions, newest first, or largest first by `sort`: a figure, a score or a custom field."""
        with self._reading() as store:
            chosen = Filters.parse(**filters)
            return sessions.list_sessions(
                store, chosen, sort=sort, reverse=reverse, limit=limit, offset=offset
            )

    def iter_turns(
        self,
        *,
        sort: str = "started",
        reverse: bool = False,
        whole_text: bool = True,
        limit: int | None = None,
        offset: int = 0,
        **filters: Unpack[FilterKeywords],
    ) -> Iterator[TurnRow]:
        """Turns, sorted like sessions. `whole_text=False` cuts a long input or output, and is faster."""
        with self._reading() as store:
            chosen = Filters.parse(**filters)
            return turns.list_turns(
                store, chosen, sort=sort, reverse=reverse, whole_text=whole_text, limit=limit, offset=offset
            )

    def iter_spans(
        self,
        *,
        group: Group | None = None,
        error_group: str | None = None,
        sort: str | None = None,
        reverse: bool = False,
        limit: int | None = None,
        offset: int = 0,
        **filters: Unpack[FilterKeywords],
    ) -> Iterator[SpanRow]:
        """Steps, in the order in which they started, or largest first by `sort`.

        `group` keeps to the calls behind a row of `stats`, and `error_group` to those of a row of `errors`.
        """
        with self._reading() as store:
            return spans.list_spans(
                store,
                Filters.parse(**filters),
                group=group,
                error_group=error_group,
                sort=sort,
                reverse=reverse,
                limit=limit,
                offset=offset,
            )

    def iter_events(
        self, *, limit: int | None = None, before: int | None = None, **filters: Unpack[FilterKeywords]
    ) -> Iterator[EventRow]:
        """Events, oldest first. `limit` keeps the newest, and `before` those before the event of that id."""
        with self._reading() as store:
            ids = events.event_ids(store, Filters.parse(**filters), limit=limit, before=before)
            return events.events_by_id(store, ids)

    def iter_waiting(
        self,
        *,
        answered: bool = False,
        limit: int | None = None,
        offset: int = 0,
        **filters: Unpack[FilterKeywords],
    ) -> Iterator[WaitRow]:
        """Open questions and pauses, oldest first, then the expired. Or the answered ones, newest first."""
        with self._reading() as store:
            chosen = Filters.parse(**filters)
            return waits.list_waits(store, chosen, answered=answered, limit=limit, offset=offset)

    def iter_scores(
        self,
        name: Names | None = None,
        *,
        source: Names | None = None,
        limit: int | None = None,
        offset: int = 0,
        **filters: Unpack[FilterKeywords],
    ) -> Iterator[ScoreRow]:
        """Scores, newest first. A period goes by when they were given, other filters by their target."""
        with self._reading() as store:
            chosen, names, sources = Filters.parse(**filters), split_names(name), split_names(source)
            return scores.list_scores(store, chosen, names=names, sources=sources, limit=limit, offset=offset)

    def iter_tree(self, session_id: str, *, limit: int | None = None, offset: int = 0) -> Iterator[TreeRow]:
        """A session's steps, each before its children."""
        session_id = self.session(session_id).session_id
        return spans.session_tree(self._store, session_id, limit=limit, offset=offset)

    def iter_transcript(self, session_id: str) -> Iterator[Entry]:
        """What was said in a session, each message once."""
        from agenteye._analysis.transcript.telling import transcript

        return transcript(self._session_events(session_id))

    sessions = _as_list(iter_sessions)
    turns = _as_list(iter_turns)
    scores = _as_list(iter_scores)
    spans = _as_list(iter_spans)
    events = _as_list(iter_events)
    waiting = _as_list(iter_waiting)
    tree = _as_list(iter_tree)
    transcript = _as_list(iter_transcript)

    def session(self, session_id: str) -> SessionRow:
        """One session, by its id, by the start of its id, or as "last"."""
        with self._reading() as store:
            return sessions.named_session(store, str(session_id))

    def step(self, session_id: str, step: int | str) -> StepEvents:
        """One step with its events, by its `id` or its `span_id`."""
        session_id = self.session(session_id).session_id
        with self._reading() as store:
            span = spans.find_step(store, session_id, step)
            if span is None:
                raise UserError(f"There is no step {step} in session {session_id!r}.")
            return next(spans.with_events(store, [span]))

    def with_events(self, steps: Iterable[SpanRow]) -> Iterator[StepEvents]:
        """Steps with their events. The events may share parts, so copy one before you change it."""
        return spans.with_events(self._store, steps)

    def stats(
        self, by: Names = ("kind", "name"), *, limit: int | None = None, **filters: Unpack[FilterKeywords]
    ) -> list[StatsRow]:
        """Calls and scores by model, tool, hook, agent, environment, session, hour, day or a field.

        Most calls first, or in order of time. With `by=[]` there is one row for everything.
        """
        with self._reading() as store:
            breakdown = Breakdown(store, Filters.parse(**filters), split_names(by) or ())
            return breakdown.rows(with_scores=True)[:limit]

    def errors(self, *, limit: int | None = None, **filters: Unpack[FilterKeywords]) -> list[ErrorGroup]:
        """Failures by cause, largest group first. `spans(error_group=row.group)` gives every member."""
        with self._reading() as store:
            return errors.error_groups(store, Filters.parse(**filters))[:limit]

    def diagnose(
        self, session_id: str | None = None, *, limit: int | None = None, **filters: Unpack[FilterKeywords]
    ) -> list[Finding]:
        """What went wrong in one session, or in those that match: one row for each cause, dearest first."""
        if session_id is not None:
            filters["session"] = self.session(session_id).session_id
        return self._diagnosis(**filters).findings[:limit]

    def context(self, session_id: str) -> "Context":
        """What filled a session's requests, and how each differs from the one before."""
        return self._context(self.session(session_id).session_id)

    def compare(
        self,
        field: str | None = None,
        a: object = None,
        b: object = None,
        *,
        at: Moment | None = None,
        pair_by: str | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> list[ComparisonRow]:
        """Compare the turns where `field` is `a` with those where it is `b`, or before `at` with after.

        There is a row for each score and figure. With `pair_by`, each value of that field is one case.
        """
        with self._reading() as store:
            chosen = Filters.parse(**filters)
            if at is not None and field is None:
                before, after = comparing.split_by_time(chosen, at)
            elif at is None and field is not None and a is not None and b is not None:
                before, after = comparing.split_by_field(store, chosen, field, a, b)
            else:
                raise UserError("Compare either two values of a field, like `release v1 v2`, or at a time.")
            return comparing.compare(store, before, after, pair_by)

    def sql(self, query: str, parameters: SqlParameters = ()) -> list[SqlRow]:
        """One read-only statement over the views `events`, `spans`, `turns`, `sessions` and `scores`."""
        with self._reading() as store, run_query(store, query, parameters) as (_, rows):
            return list(rows)

    def _session_events(self, session_id: str, part: range | None = None) -> Iterator[PlacedEvent]:
        session_id = self.session(session_id).session_id
        return placing.placed_events(self._store, session_id, part=part)

    def _context(self, session_id: str, part: range | None = None) -> "Context":
        from agenteye._analysis.findings.context import context_of
        from agenteye._store.queries.findings import evidence_of

        with self._reading() as store:
            return context_of(evidence_of(store, session_id, part=part))

    def _diagnosis(self, *, progress: Progress | None = None, **filters: Unpack[FilterKeywords]) -> Diagnosis:
        from agenteye._store.queries.findings import diagnosis

        with self._reading() as store:
            return diagnosis(store, Filters.parse(**filters), progress)

    @contextmanager
    def _reading(self) -> Iterator[Store]:
        with self._lock:
            if self._live:
                self.refresh()
            with self._store.explained():
                yield self._store

    def _connect(self) -> None:
        self._store = Store(self.home, create=False)
        self._indexer = Indexer(self._store)
        self._opened_file = self._store_file()

    def _store_file(self) -> int | bool:
        """The store's inode, or else whether there is a spool to make one from."""
        with suppress(FileNotFoundError):
            return self._store.path.stat().st_ino
        return self._store.events_dir.exists()


class Explorer(Reader):
    """A reader with the further queries that commands and pages need. These may change in any release."""

    context_of_part = Reader._context
    diagnosis = Reader._diagnosis
    session_events = Reader._session_events

    def query(self, query: str) -> AbstractContextManager[tuple[list[str], Iterator[SqlRow]]]:
        """`sql`, with the names of its columns, and its rows as they are needed."""
        return run_query(self._store, query)

    def snapshot(self) -> AbstractContextManager[None]:
        """Let several queries see the store as it was at one moment."""
        return self._store.snapshot()

    def is_empty(self) -> bool:
        return labels.is_empty(self._store)

    def field_names(self) -> list[str]:
        return labels.field_names(self._store)

    def score_names(self) -> list[str]:
        return labels.score_names(self._store)

    def target_of(self, session_id: str, step: int | str) -> str:
        """The `span_id` with which to score a step."""
        return spans.score_target(self._store, self.step(session_id, step).span)

    def label_values(self, name: str, *, limit: int = 100) -> list[str]:
        """The values of `environment`, `agent_id` or a custom field; for `type`, only the uncommon ones."""
        return labels.label_values(self._store, name, limit=limit)

    def find_session(self, session_id: str) -> SessionRow | None:
        """By its whole id only."""
        return sessions.find_session(self._store, session_id)

    def find_turn(self, turn_id: int) -> TurnRow | None:
        return turns.find_turn(self._store, turn_id)

    def find_step(self, session_id: str, step: int | str) -> SpanRow | None:
        """By its `span_id`, or by the id of one of its events."""
        return spans.find_step(self._store, session_id, step)

    def count_events(self, session_id: str) -> int:
        """A part of a session is a range of places among so many events, in time order."""
        return timeline.count_events(self._store, session_id)

    def place_of(self, session_id: str, event_id: int) -> int:
        return timeline.place_of(self._store, session_id, event_id)

    def period_of_part(self, session_id: str, part: range) -> tuple[int | None, int | None]:
        return timeline.period_of_part(self._store, session_id, part)

    def tree_of_part(self, session_id: str, part: range) -> list[TreeRow]:
        return timeline.tree_of_part(self._store, session_id, part)

    def calls_around(self, step: SpanRow, *, reach: int) -> list[SpanRow]:
        return timeline.calls_around(self._store, step, reach)

    def failed_steps(self, session_id: str) -> Sequence[int]:
        return timeline.failures(self._store, session_id)

    def matching_steps(self, session_id: str, text: str, *, after: SpanRow | None = None) -> Sequence[int]:
        return timeline.matches(self._store, session_id, text, after)

    def shared_lines(self, session_id: str, *, mask: bool, content: bool) -> Iterator[bytes]:
        """A session's events as JSON lines, with secrets masked or content withheld if that is asked for."""
        from agenteye._store.sharing import shared_lines

        return shared_lines(self._store, session_id, mask=mask, content=content)

    @contextmanager
    def redacted_copy(self, session_id: str, *, mask: bool, content: bool) -> Iterator["Explorer"]:
        """A scratch store that has never held anything but those lines."""
        from tempfile import TemporaryDirectory

        from agenteye._store.sharing import copy_session

        with TemporaryDirectory(prefix="agenteye-export-") as folder:
            with Store(Path(folder)) as copy:
                copy_session(self._store, session_id, copy, mask=mask, content=content)
            with Explorer(folder) as reader:
                yield reader

    def title(self, session: SessionRow) -> str:
        """Its goal, or else what its user first said, or else its id."""
        return session.goal or turns.first_message(self._store, session.session_id) or session.session_id

    def context_shares(self, session_id: str) -> "list[ContextShare]":
        """`context().shares`, in bounded memory."""
        from agenteye._store.queries.findings import context_shares

        return context_shares(self._store, self.session(session_id))

    def last_known_findings(self, session_id: str) -> list[Finding]:
        """Those of its last diagnosis, if it has had one. This reads no event."""
        from agenteye._store.queries.findings import last_known

        return last_known(self._store, session_id)

    def start_of_newest(
        self, count: int, *, errors: bool = False, **filters: Unpack[FilterKeywords]
    ) -> int | None:
        """When the period began that holds the newest so many steps, or errors. None if there are no more."""
        return spans.start_of_newest(self._store, Filters.parse(**filters), count, errors=errors)

    def events_by_id(self, ids: Sequence[int]) -> Iterator[EventRow]:
        return events.events_by_id(self._store, ids)

    def parsed_events(self, ids: Sequence[int]) -> Iterator[tuple[int, Event]]:
        """Each one's time and fields. What requests repeat is parsed once, and shared."""
        return ((at, event) for _, at, event in read_events(self._store, ids))

    def lines(self, ids: Sequence[int]) -> Iterator[bytes]:
        """The events as they were recorded, and nothing else."""
        return (line for _, line in read_lines(self._store, ids))

    def event_ids(self, *, limit: int | None = None, **filters: Unpack[FilterKeywords]) -> Sequence[int]:
        return events.event_ids(self._store, Filters.parse(**filters), limit=limit)

    def last_event_id(self) -> int:
        return events.last_event_id(self._store)

    def event_ids_after(
        self, event_id: int, *, limit: int, **filters: Unpack[FilterKeywords]
    ) -> tuple[Sequence[int], int]:
        """The next events that were stored after this one, and the id to pass next time."""
        return events.event_ids_after(self._store, Filters.parse(**filters), event_id, limit=limit)

    def histogram(
        self, *, buckets: int = 60, matches: list[int] | None = None, **filters: Unpack[FilterKeywords]
    ) -> Histogram:
        return events.histogram(self._store, Filters.parse(**filters), buckets=buckets, matches=matches)

    def chart_bucket(self, *, buckets: int, **filters: Unpack[FilterKeywords]) -> int:
        """A round number of microseconds that cuts the filters' period into about so many buckets."""
        return bucket_width(events.period_of(self._store, Filters.parse(**filters)), buckets)

    def breakdown(
        self, by: Sequence[str], *, bucket: int | None = None, **filters: Unpack[FilterKeywords]
    ) -> Breakdown:
        """`stats`, read once to be summed up in several ways."""
        return Breakdown(self._store, Filters.parse(**filters), by, bucket=bucket)

    def turn_means(self, **filters: Unpack[FilterKeywords]) -> dict[str, float]:
        """The metrics of `compare`, over the turns that pass the filters."""
        return comparing.turn_means(self._store, Filters.parse(**filters))

    def count_sessions(self, **filters: Unpack[FilterKeywords]) -> int:
        return sessions.count_sessions(self._store, Filters.parse(**filters))

    def count_waiting(self) -> int:
        return waits.count_waiting(self._store)

    def count_rejected(self) -> int:
        return health.rejected_count(self._store)

    def rejected_lines(self, *, limit: int, offset: int, most_bytes: int) -> list[dict[str, Any]]:
        return health.rejected_lines(self._store, limit=limit, offset=offset, most_bytes=most_bytes)

    def spool_advice(self) -> str | None:
        """What to tell the user if the spool is large, and no collector empties it."""
        return spool.spool_advice(self._store)
