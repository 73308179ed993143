"""Queries for scores: one by one, and summed up by the groups of `stats`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from agenteye._model.filters import Filters
from agenteye._model.rows import ScoreRow, column_names
from agenteye._store.database import Store
from agenteye._store.queries.filters import for_sessions, for_spans, for_turns
from agenteye._store.queries.labels import session_ids
from agenteye._store.queries.where import Where, as_keys, row_maker, select_by_id

_make_row = row_maker(ScoreRow)


def list_scores(
    store: Store,
    filters: Filters,
    *,
    names: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Iterator[ScoreRow]:
    """Newest first. The period is about when a score was given, and the other filters about its target."""
    where = Where(store)
    where.among("c.name", names)
    where.among("c.source", sources)
    where.within("c.at", filters.since, filters.until)
    if (ids := session_ids(store, filters.session)) is not None:
        where.add(f"c.session IN (SELECT key FROM session_rows WHERE session_id IN {where.bind_all(ids)})")
    about_target = replace(filters, session=None, since=None, until=None)
    if about_target != Filters(zone=filters.zone):
        where.add(_target_passes(where, about_target))
    chosen = where.ids(f"SELECT id FROM score_rows c WHERE {where} ORDER BY at DESC, id DESC", limit, offset)
    return map(_make_row, select_by_id(store, column_names(ScoreRow), "scores", chosen))


def _target_passes(where: Where, filters: Filters) -> str:
    session, turn, span = (each(where.store, filters, where) for each in (for_sessions, for_turns, for_spans))
    return f"""CASE c.span
        WHEN 0 THEN c.session IN (SELECT key FROM session_rows s WHERE {session})
        WHEN c.turn THEN c.turn IN (SELECT id FROM turn_rows t WHERE {turn})
        ELSE c.span IN (SELECT id FROM span_rows p WHERE {span}) END"""


@dataclass
class ScoreSummary:
    """The columns of a StatsRow that are about scores."""

    scores: dict[str, float] = field(default_factory=dict)
    score_counts: dict[str, int] = field(default_factory=dict)
    categories: dict[str, dict[str, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Iterable[tuple[str, str | None, int, float]]) -> Self:
        """From one group's rows of `summaries_query`."""
        summary = cls()
        for name, category, count, mean in sorted(rows, key=lambda row: (row[0], row[1] or "")):
            summary.score_counts[name] = summary.score_counts.get(name, 0) + count
            if category is None:
                summary.scores[name] = mean
            else:
                summary.categories.setdefault(name, {})[category] = count
        return summary


def summaries_query(steps: str, keys: Sequence[str], *, by_callee: bool) -> str:
    """Scores by name and category, and by the values of some expressions over the steps `p` that pass a term.

    A turn's score counts once in each group that has a step of the turn. A session's counts in one group at
    most: that of its first step, or if the groups are models or tools, its only one.
    """
    key = "".join(f"key{place}, " for place in range(len(keys)))
    return f"""
        WITH steps AS (
            SELECT {as_keys(keys)} p.session, p.turn, iif(p.id != p.turn AND p.span_id != '', (
                SELECT span_id FROM score_rows WHERE session = p.session AND span_id = p.span_id
            ), NULL) AS scored_span, min(p.started_at) AS at
            FROM span_rows p WHERE {steps} AND EXISTS (SELECT 1 FROM score_rows WHERE session = p.session)
            GROUP BY {key} p.session, p.turn, scored_span
        ), of_session AS (
            SELECT {key} session, min(at) FROM (
                SELECT {key} session, min(at) AS at FROM steps GROUP BY {key} session
            ) GROUP BY session HAVING {"count(*) = 1" if by_callee else "1"}
        )
        SELECT {key} name, category, count(*) AS count, avg(value) AS mean FROM (
            SELECT {key} c.* FROM of_session step
            CROSS JOIN score_rows c ON c.session = step.session AND c.span_id = ''
            UNION ALL SELECT {key} c.* FROM (SELECT DISTINCT {key} turn FROM steps WHERE turn) step
            CROSS JOIN score_rows c ON c.turn = step.turn AND c.span = c.turn
            UNION ALL SELECT {key} c.* FROM steps step
            CROSS JOIN score_rows c ON c.session = step.session AND c.span_id = step.scored_span
        ) GROUP BY {key} name, category"""
