"""Read what was recorded: `agenteye.open()`, and the rows that it gives.

The commands and the dashboard read through it too, by way of its subclass in `_explorer.py`.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar, Unpack

from agenteye._analysis.comparison_row import ChangeRow, ComparisonRow
from agenteye._analysis.findings.context_rows import Context
from agenteye._analysis.findings.finding import Finding
from agenteye._analysis.transcript.entry import Entry
from agenteye._base.errors import UserError
from agenteye._base.quantities import Moment
from agenteye._model.filters import FilterKeywords, Filters, Names, split_names
from agenteye._model.rows import (
    DecisionRow,
    ErrorGroup,
    EventRow,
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
from agenteye._sources.asking import Subject, query, source_at
from agenteye._sources.folder import Folder, SharedRows
from agenteye._store.ingest.indexing import Indexed, Progress
from agenteye._store.queries import errors, events, placing, scores, sessions, spans, turns, waits
from agenteye._store.queries.oversight import list_decisions
from agenteye._store.queries.sql import SqlParameters, run_query
from agenteye._store.queries.stats import Breakdown, Group

__all__ = [
    "ChangeRow",
    "ComparisonRow",
    "DecisionRow",
    "Entry",
    "ErrorGroup",
    "EventRow",
    "FilterKeywords",
    "Finding",
    "Group",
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
]

_STEPS_AT_ONCE = 500

_P = ParamSpec("_P")
_Row = TypeVar("_Row")


def _as_list(
    method: Callable[Concatenate["Reader", _P], Iterator[_Row]],
) -> Callable[Concatenate["Reader", _P], list[_Row]]:
    """Make `sessions` from `iter_sessions`, and so on."""

    @functools.wraps(method, assigned=["__module__", "__doc__"])
    def as_list(reader: "Reader", /, *arguments: _P.args, **keywords: _P.kwargs) -> list[_Row]:
        return list(method(reader, *arguments, **keywords))

    as_list.__name__ = as_list.__qualname__ = method.__name__.removeprefix("iter_")
    return as_list


class Reader(Subject):
    """A folder of recorded events, or a server. Each call sees what is new, unless `live` is False.

    Lists take the commands' filters as keywords, and have no limit by default. Each `iter_` method gives
    the same rows as its list, a few at a time. A mistake, or a store that cannot be used, raises UserError.
    Threads may share a reader, and its iterators.
    """

    def __init__(
        self, home: str | os.PathLike[str] | None = None, *, key: str | None = None, live: bool = True
    ) -> None:
        super().__init__(source_at(home, key, live=live))
        self.location = self._source.location  # The folder's path, or the server's URL.
        self.is_local = isinstance(self._source, Folder)

    @property
    def home(self) -> Path:
        if not isinstance(self._source, Folder):
            raise UserError(f"This needs a folder, and {self.location} is a server.")
        return self._source.home

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._source.close(error)

    def __repr__(self) -> str:
        return f"agenteye.open({self.location!r})"

    def close(self) -> None:
        self._source.close()

    def refresh(self, progress: Progress | None = None) -> Indexed:
        """Take in the spool's new files, with what this process has just recorded. Nothing is removed."""
        return self._source.refresh(progress)

    @query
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
        chosen = Filters.parse(**filters)
        return sessions.list_sessions(
            self._store, chosen, sort=sort, reverse=reverse, limit=limit, offset=offset
        )

    @query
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
        chosen = Filters.parse(**filters)
        return turns.list_turns(
            self._store, chosen, sort=sort, reverse=reverse, whole_text=whole_text, limit=limit, offset=offset
        )

    @query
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
        return spans.list_spans(
            self._store,
            Filters.parse(**filters),
            group=group,
            error_group=error_group,
            sort=sort,
            reverse=reverse,
            limit=limit,
            offset=offset,
        )

    @query
    def iter_events(
        self, *, limit: int | None = None, before: int | None = None, **filters: Unpack[FilterKeywords]
    ) -> Iterator[EventRow]:
        """Events, oldest first. `limit` keeps the newest, and `before` those before the event of that id."""
        ids = events.event_ids(self._store, Filters.parse(**filters), limit=limit, before=before)
        return events.events_by_id(self._store, ids)

    @query
    def iter_waiting(
        self,
        *,
        answered: bool = False,
        limit: int | None = None,
        offset: int = 0,
        **filters: Unpack[FilterKeywords],
    ) -> Iterator[WaitRow]:
        """Open questions and pauses, oldest first, then the expired. Or the answered ones, newest first."""
        chosen = Filters.parse(**filters)
        return waits.list_waits(self._store, chosen, answered=answered, limit=limit, offset=offset)

    @query
    def iter_oversight(
        self, *, limit: int | None = None, offset: int = 0, **filters: Unpack[FilterKeywords]
    ) -> Iterator[DecisionRow]:
        """Who decided what, newest first: questions, pauses, interrupts, and hooks that denied."""
        return list_decisions(self._store, Filters.parse(**filters), limit=limit, offset=offset)

    @query
    def iter_scores(
        self,
        name: Names | None = None,
        *,
        source: Names | None = None,
        limit: int | None = None,
        offset: int = 0,
        **filters: Unpack[FilterKeywords],
    ) -> Iterator[ScoreRow]:
        """Scores, newest first. `since` and `until` test a score's time, and other filters its target."""
        chosen, names, sources = Filters.parse(**filters), split_names(name), split_names(source)
        return scores.list_scores(
            self._store, chosen, names=names, sources=sources, limit=limit, offset=offset
        )

    @query
    def iter_tree(self, session_id: str, *, limit: int | None = None, offset: int = 0) -> Iterator[TreeRow]:
        """A session's steps, each before its children."""
        session_id = self.session(session_id).session_id
        return spans.session_tree(self._store, session_id, limit=limit, offset=offset)

    @query
    def iter_transcript(self, session_id: str) -> Iterator[Entry]:
        """What was said in a session, each message once."""
        from agenteye._analysis.transcript.telling import transcript

        return transcript(placing.placed_events(self._store, self.session(session_id).session_id))

    sessions = _as_list(iter_sessions)
    turns = _as_list(iter_turns)
    scores = _as_list(iter_scores)
    spans = _as_list(iter_spans)
    events = _as_list(iter_events)
    waiting = _as_list(iter_waiting)
    oversight = _as_list(iter_oversight)
    tree = _as_list(iter_tree)
    transcript = _as_list(iter_transcript)

    @query
    def session(self, session_id: str) -> SessionRow:
        """One session, by its id, by the start of a random id, or as "last"."""
        return sessions.named_session(self._store, str(session_id))

    @query
    def step(self, session_id: str, step: int | str) -> StepEvents:
        """One step with its events, by its `id` or its `span_id`."""
        span = spans.named_step(self._store, self.session(session_id).session_id, step)
        return next(spans.with_events(self._store, [span]))

    def with_events(self, steps: Iterable[SpanRow]) -> Iterator[StepEvents]:
        """Steps with their events. The events may share parts, so copy one before you change it."""
        steps = iter(steps)
        batches = iter(lambda: list(islice(steps, _STEPS_AT_ONCE)), [])
        return SharedRows(chain.from_iterable(map(self._with_events, batches)), threading.RLock())

    @query
    def _with_events(self, steps: list[SpanRow]) -> Iterator[StepEvents]:
        return spans.with_events(self._store, steps)

    @query
    def stats(
        self, by: Names = ("kind", "name"), *, limit: int | None = None, **filters: Unpack[FilterKeywords]
    ) -> list[StatsRow]:
        """Calls and scores by model, tool, hook, agent, environment, session, hour, day or a field.

        Most calls first, or in order of time. With `by=[]` there is one row for everything.
        """
        breakdown = Breakdown(self._store, Filters.parse(**filters), split_names(by) or ())
        return breakdown.rows(with_scores=True, limit=limit)

    @query
    def errors(self, *, limit: int | None = None, **filters: Unpack[FilterKeywords]) -> list[ErrorGroup]:
        """Failures by cause, largest group first. `spans(error_group=row.group)` gives every member."""
        return errors.error_groups(self._store, Filters.parse(**filters))[:limit]

    @query
    def diagnose(
        self, session_id: str | None = None, *, limit: int | None = None, **filters: Unpack[FilterKeywords]
    ) -> list[Finding]:
        """What went wrong in one session, or in those that match: one row for each cause, costliest first."""
        from agenteye._store.queries.findings import diagnose_batches
        from agenteye._store.queries.ranked_findings import RankedFindings

        if session_id is not None:
            filters["session"] = [self.session(session_id).session_id]
        return list(islice(RankedFindings(diagnose_batches(self._store, Filters.parse(**filters))), limit))

    @query
    def context(self, session_id: str) -> Context:
        """What filled a session's requests, and how each differs from the one before."""
        from agenteye._analysis.findings.context import context_of
        from agenteye._store.queries.findings import evidence_of

        return context_of(evidence_of(self._store, self.session(session_id).session_id))

    @query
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
        from agenteye._store.queries import comparing

        before, after = comparing.sides(self._store, Filters.parse(**filters), field, a, b, at)
        return comparing.compare(self._store, before, after, pair_by)

    @query
    def changes(
        self,
        field: str | None = None,
        a: object = None,
        b: object = None,
        *,
        at: Moment | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> list[ChangeRow]:
        """How the sides of `compare` differ in prompts, tools, models, parameters and findings."""
        from agenteye._store.queries import comparing, sampling

        before, after = comparing.sides(self._store, Filters.parse(**filters), field, a, b, at)
        return sampling.changes(self._store, before, after)

    @query
    def iter_sql(
        self, query: str, parameters: SqlParameters = (), *, limit: int | None = None
    ) -> Iterator[SqlRow]:
        """One read-only statement over the views `events`, `spans`, `turns`, `sessions` and `scores`."""
        return islice(run_query(self._store, query, parameters), limit and min(limit, sys.maxsize))

    sql = _as_list(iter_sql)
