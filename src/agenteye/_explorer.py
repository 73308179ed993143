"""The queries that commands, pages, alerts and MCP tools need beside the public ones in `read.py`.

They are private, and may change in any release. What is slow to import is imported when it is asked for.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Unpack

from agenteye._analysis.findings.context_rows import Context, ContextShare
from agenteye._analysis.findings.finding import Batch, Diagnosis, Finding
from agenteye._analysis.transcript.entry import PlacedEvent
from agenteye._base.buckets import Buckets
from agenteye._model.filters import FilterKeywords, Filters
from agenteye._model.rows import SessionRow
from agenteye._sources.asking import Subject, query, query_of
from agenteye._store.database import Store
from agenteye._store.ingest import health
from agenteye._store.ingest.indexing import Progress
from agenteye._store.queries import events, labels, placing, sessions, spans, spool, timeline, turns, waits
from agenteye._store.queries.conditions import unknown_names
from agenteye._store.queries.events import Histogram
from agenteye._store.queries.stats import BUCKET, Breakdown, CallSums, OtherThan, dimension, field_dimension
from agenteye.read import Group, Reader

__all__ = ["BUCKET", "CallSums", "Explorer", "Histogram", "OtherThan", "dimension", "field_dimension"]


class Explorer(Reader):
    """A `Reader` with further queries, by subject."""

    def __init__(
        self, home: str | os.PathLike[str] | None = None, *, key: str | None = None, live: bool = True
    ) -> None:
        super().__init__(home, key=key, live=live)
        self.names = Names(self._source)
        self.find = Find(self._source)
        self.timeline = Timeline(self._source)
        self.log = Log(self._source)
        self.findings = Findings(self._source)
        self.figures = Figures(self._source)
        self.health = Health(self._source)

    def snapshot(self) -> AbstractContextManager[None]:
        """Let several queries see the store as it was at one moment. Only for a folder."""
        return self._store.snapshot()

    @contextmanager
    def redacted_copy(self, session_id: str, *, mask: bool, content: bool) -> Iterator["Explorer"]:
        """A scratch store that has never held anything but a session's shared lines."""
        from tempfile import TemporaryDirectory

        from agenteye._store.queries.sharing import copy_session

        with TemporaryDirectory(prefix="agenteye-export-") as folder:
            with Store(Path(folder)) as copy:
                copy_session(self._store, session_id, copy, mask=mask, content=content)
            with Explorer(folder, live=False) as reader:
                reader.refresh()
                yield reader


class Names(Subject):
    """The names and values that occur in the store."""

    fields = query_of(labels.field_names)
    scores = query_of(labels.score_names)
    values = query_of(labels.label_values)
    values_by_age = query_of(labels.values_by_age)

    @query
    def unknown(self, **filters: Unpack[FilterKeywords]) -> dict[str, str | None]:
        """Those that the filters name and the store lacks, each with the nearest that it has."""
        return unknown_names(self._store, Filters.parse(**filters))


class Find(Subject):
    """One thing, by its whole id."""

    session = query_of(sessions.find_session)
    turn = query_of(turns.find_turn)
    step = query_of(spans.find_step)

    @query
    def score_target(self, session_id: str, step: int | str) -> str:
        """The `span_id` with which to score a step."""
        return spans.score_target(self._store, spans.named_step(self._store, session_id, step))

    @query
    def title(self, session: SessionRow) -> str:
        """Its goal, or else what its user first said, or else its id."""
        return sessions.title_of(self._store, session.session_id, session.goal)


class Timeline(Subject):
    """One session, a part at a time. A part is a range of places among its events, in time order."""

    count_events = query_of(timeline.count_events)
    place_of = query_of(timeline.place_of)
    period = query_of(timeline.period_of_part)
    tree = query_of(timeline.tree_of_part)
    start_of_past = query_of(timeline.start_of_past)
    calls_around = query_of(timeline.calls_around)
    failed_steps = query_of(timeline.failures)
    matching_steps = query_of(timeline.matches)

    @query
    def events(self, session_id: str, part: range | None = None) -> Iterator[PlacedEvent]:
        return placing.placed_events(self._store, session_id, part=part)


class Log(Subject):
    """Events, by their ids."""

    rows = query_of(events.events_by_id)
    last_erasure = query_of(events.last_erasure)
    failed_among = query_of(events.failed_among)

    @query
    def ids_after(
        self, event_id: int, *, limit: int, **filters: Unpack[FilterKeywords]
    ) -> tuple[Sequence[int], int]:
        """The next events that were stored after this one, and the id to pass next time."""
        return events.event_ids_after(self._store, Filters.parse(**filters), event_id, limit=limit)

    @query
    def shared_lines(self, session_id: str, *, mask: bool, content: bool) -> Iterator[bytes]:
        """A session's events as JSON lines, with secrets masked or content withheld if that is asked for."""
        from agenteye._store.queries.sharing import shared_lines

        return shared_lines(self._store, session_id, mask=mask, content=content)

    @query
    def histogram(
        self,
        *,
        about: int = 60,
        is_bounded: bool = True,
        matches: list[int] | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> Histogram:
        chosen = Filters.parse(**filters)
        return events.histogram(self._store, chosen, about=about, is_bounded=is_bounded, matches=matches)


class Findings(Subject):
    """What `diagnose` finds."""

    def diagnosis(self, *, progress: Progress | None = None, **filters: Unpack[FilterKeywords]) -> Diagnosis:
        """They are ranked here, so that a server can send them as it finds them."""
        from agenteye._store.queries.ranked_findings import RankedFindings

        ranked = RankedFindings(self.batches(**filters), progress)
        return Diagnosis(ranked, ranked.sessions)

    @query
    def batches(self, **filters: Unpack[FilterKeywords]) -> Iterator[Batch]:
        from agenteye._store.queries.findings import diagnose_batches

        return diagnose_batches(self._store, Filters.parse(**filters))

    @query
    def last_known(self, session_id: str) -> list[Finding]:
        """Those of its last diagnosis, if it has had one. This reads no event."""
        from agenteye._store.queries.findings import last_known

        return last_known(self._store, session_id)

    @query
    def within_time(
        self, session_ids: Sequence[str], *, seconds: float, seconds_beside_writer: float
    ) -> dict[str, list[Finding]]:
        """Each session's. Those that there is no time to diagnose are as they were last known."""
        from agenteye._store.queries.findings import within_time

        return within_time(
            self._store, session_ids, seconds=seconds, seconds_beside_writer=seconds_beside_writer
        )

    @query
    def context_shares(self, session_id: str) -> list[ContextShare]:
        """`context().shares`, in bounded memory."""
        from agenteye._store.queries.findings import context_shares

        return context_shares(self._store, sessions.named_session(self._store, session_id))

    @query
    def context_of_part(self, session_id: str, part: range) -> Context:
        from agenteye._analysis.findings.context import context_of
        from agenteye._store.queries.findings import evidence_of

        return context_of(evidence_of(self._store, session_id, part=part))


class Figures(Subject):
    """Counts and sums."""

    count_waiting = query_of(waits.count_waiting)

    @query
    def count_sessions(self, **filters: Unpack[FilterKeywords]) -> int:
        return sessions.count_sessions(self._store, Filters.parse(**filters))

    @query
    def count_spans(
        self, *, group: Group | None, error_group: str | None, **filters: Unpack[FilterKeywords]
    ) -> int:
        return spans.count_spans(self._store, Filters.parse(**filters), group=group, error_group=error_group)

    @query
    def turn_means(self, **filters: Unpack[FilterKeywords]) -> dict[str, float]:
        """The metrics of `compare`, over the turns that pass the filters."""
        from agenteye._store.queries.comparing import turn_means

        return turn_means(self._store, Filters.parse(**filters))

    @query
    def start_of_newest(
        self, count: int, *, errors: bool = False, **filters: Unpack[FilterKeywords]
    ) -> int | None:
        """When the period began that holds the newest so many steps, or errors. None if there are no more."""
        return spans.start_of_newest(self._store, Filters.parse(**filters), count, errors=errors)

    @query
    def buckets(self, *, about: int, **filters: Unpack[FilterKeywords]) -> Buckets:
        """The filters' period, cut into about so many."""
        return events.buckets_of_period(self._store, Filters.parse(**filters), about=about)

    def breakdown(
        self, by: Sequence[str], *, edges: Sequence[int] = (), **filters: Unpack[FilterKeywords]
    ) -> Breakdown:
        """`stats`, read once and summed up in several ways. Only for one thread's reader of a folder."""
        return Breakdown(self._store, Filters.parse(**filters), by, edges=edges)


class Health(Subject):
    """The state of the folder."""

    is_empty = query_of(labels.is_empty)
    count_rejected = query_of(health.rejected_count)
    rejected_lines = query_of(health.rejected_lines)
    spool_advice = query_of(spool.spool_advice)
