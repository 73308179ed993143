"""The queries that commands, pages, alerts and MCP tools need beside the public ones in `read.py`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from agenteye._analysis.findings.finding import Finding
from agenteye._base.quantities import bucket_width
from agenteye._model.filters import FilterKeywords, Filters
from agenteye._model.rows import EventRow, Histogram, SessionRow, SpanRow, SqlRow, TreeRow, TurnRow
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.ingest import health
from agenteye._store.queries import events, labels, sessions, spans, spool, timeline, turns, waits
from agenteye._store.queries.conditions import unknown_names
from agenteye._store.queries.sql import run_query
from agenteye._store.queries.stats import BUCKET, Breakdown, CallSums, OtherThan, dimension, field_dimension
from agenteye._store.text import read_events, read_lines
from agenteye.read import Reader

if TYPE_CHECKING:
    from agenteye._analysis.findings.context import ContextShare

__all__ = ["BUCKET", "CallSums", "Explorer", "OtherThan", "dimension", "field_dimension"]


class Explorer(Reader):
    """A `Reader` with more methods. They are private, and may change in any release."""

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

    def unknown_names(self, **filters: Unpack[FilterKeywords]) -> dict[str, str | None]:
        return unknown_names(self._store, Filters.parse(**filters))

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
        from agenteye._store.queries.sharing import shared_lines

        return shared_lines(self._store, session_id, mask=mask, content=content)

    @contextmanager
    def redacted_copy(self, session_id: str, *, mask: bool, content: bool) -> Iterator["Explorer"]:
        """A scratch store that has never held anything but those lines."""
        from tempfile import TemporaryDirectory

        from agenteye._store.queries.sharing import copy_session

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

    def findings_within_time(
        self, session_ids: Sequence[str], *, seconds: float, seconds_beside_writer: float
    ) -> dict[str, list[Finding]]:
        """Each session's. Those that there is no time to diagnose are as they were last known."""
        from agenteye._store.queries.findings import within_time

        return within_time(
            self._store, session_ids, seconds=seconds, seconds_beside_writer=seconds_beside_writer
        )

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
        """`stats`, which can be read once and summed up in several ways."""
        return Breakdown(self._store, Filters.parse(**filters), by, bucket=bucket)

    def turn_means(self, **filters: Unpack[FilterKeywords]) -> dict[str, float]:
        """The metrics of `compare`, over the turns that pass the filters."""
        from agenteye._store.queries.comparing import turn_means

        return turn_means(self._store, Filters.parse(**filters))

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
