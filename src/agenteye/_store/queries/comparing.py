"""Read the two sides of a comparison: each session's sums, and each step's share of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any

from agenteye._analysis import comparison
from agenteye._analysis.comparison import FIGURES, ComparisonRow, Observations, Shares
from agenteye._base.clock import format_timestamp
from agenteye._base.encoding import text_of
from agenteye._base.errors import UserError
from agenteye._base.quantities import Moment, parse_time
from agenteye._base.wording import one_line
from agenteye._model.conditions import Condition
from agenteye._model.filters import Filters
from agenteye._store.database import Store
from agenteye._store.derived import SESSION_STATUS, SPAN_NAME, TURN_STATUS, TURN_TABLES
from agenteye._store.queries.errors import ERROR_GROUP
from agenteye._store.queries.filters import for_sessions, for_turns
from agenteye._store.queries.labels import field_names, is_field

# By case and session, how often each category was given.
_Tallies = dict[tuple[str | None, int], Counter[str]]

_MOST_CATEGORIES = 20  # Of one score. The rarer ones get no row.
_TOKENS = "{0}.fresh_tokens + {0}.cache_read_tokens + {0}.cache_write_tokens + {0}.output_tokens"
_HAS_USAGE = "({0}.calls_with_usage OR NOT {0}.model_calls)"

# Each figure of a turn or session `{0}`, or NULL if it is unknown.
_FIGURES = {
    "errors": "{0}.errors",
    "cost_usd": f"iif({_HAS_USAGE} AND {{0}}.priced_calls = {{0}}.calls_with_usage, {{0}}.cost, NULL)",
    "duration_ms": "{0}.duration_ms",
    "tokens": f"iif({_HAS_USAGE}, {_TOKENS}, NULL)",
    "model_calls": "{0}.model_calls",
    "tool_calls": "{0}.tool_calls",
}

# What a step `p` of the turn `chosen` adds to each figure. Failures are named by their error group.
_CALL_SHARES = {
    "cost_usd": "p.cost",
    "duration_ms": "max(p.duration_ms, 0)",
    "tokens": " + ".join(f"ifnull({count}, 0)" for count in _TOKENS.format("p").split(" + ")),
    "model_calls": "p.kind = 'model'",
    "tool_calls": "p.kind = 'tool'",
}
_ERROR_SHARES = {"errors": "1", "failure_rate": "chosen.failure_rate"}


def compare(store: Store, filters_a: Filters, filters_b: Filters, pair_by: str | None) -> list[ComparisonRow]:
    with _side(store, "a", filters_a, pair_by) as a, _side(store, "b", filters_b, pair_by) as b:
        _add_category_shares(a, b)
        rows = comparison.compare(a.metrics, b.metrics, is_paired=pair_by is not None)
        if any(map(comparison.has_causes, rows)):  # Only this reads the steps.
            comparison.add_causes(rows, a.shares(), b.shares())
    return rows


def turn_means(store: Store, filters: Filters) -> dict[str, float]:
    """Each metric of one side alone."""
    with _side(store, "a", filters, None) as side:
        return {
            name: sum(each.totals) / sum(each.counts) for name, each in side.metrics.items() if each.counts
        }


def split_by_field(store: Store, filters: Filters, field: str, *values: object) -> list[Filters]:
    """The filters of one side for each value of `environment`, `agent`, `model` or a custom field."""
    texts = [text_of(value) if isinstance(value, bool | int | float) else str(value) for value in values]
    if field == "environment":
        return [replace(filters, environment=[text]) for text in texts]
    if field in ("agent", "agent_id"):
        return [replace(filters, agent=[text]) for text in texts]
    if field != "model":
        _require_field(store, field.removeprefix("field:"), "compare by")
    # Another `=` on this field would be an alternative, and let each side take in the other.
    others = [each for each in filters.where if (each.name, each.operator) != (field, "=")]
    return [replace(filters, where=[*others, Condition(field, "=", text)]) for text in texts]


def split_by_time(filters: Filters, at: Moment) -> list[Filters]:
    """The filters of the turns that started before a time, and of the rest."""
    time = format_timestamp(max(0, parse_time(at, filters.zone)))
    return [
        replace(filters, where=[*filters.where, Condition("started_at", operator, time)])
        for operator in ("<", ">=")
    ]


@contextmanager
def _side(store: Store, name: str, filters: Filters, pair_by: str | None) -> Iterator["Side"]:
    """The turns that pass some filters and are over. A session without agents counts as one turn."""
    turns = for_turns(store, filters)
    sessions = for_sessions(store, filters, turns)
    case_of_turn = case_of_session = "NULL"
    if pair_by is not None:
        _require_field(store, pair_by, "pair by")
        case_of_session = f"label_of(s.fields, {turns.bind(pair_by)})"
        case_of_turn = f"ifnull(label_of(p.fields, {turns.bind(pair_by)}), {case_of_session})"
    table = f"temp.side_{name}"
    turns.fetch(f"""
        CREATE TABLE {table} AS SELECT *, status IN ('failed', 'unfinished') AS failure_rate FROM (
            SELECT t.session, t.id AS turn, {case_of_turn} AS pair, {TURN_STATUS} AS status, {_figures("t")}
            FROM {TURN_TABLES} WHERE {turns}
            UNION ALL SELECT s.key, 0, {case_of_session}, {SESSION_STATUS}, {_figures("s")}
            FROM session_rows s WHERE s.turns = 0 AND {sessions}
        ) WHERE status NOT IN ('running', 'waiting')""")
    try:
        store.db.execute(f"CREATE INDEX {table}_by_turn ON side_{name} (session, turn)")
        yield Side(store, table)
    finally:
        store.db.execute(f"DROP TABLE {table}")


class Side:
    """What a table of chosen turns adds up to."""

    def __init__(self, store: Store, table: str) -> None:
        self._store, self._table = store, table
        self.turns = 0
        self.categories: dict[str, _Tallies] = {}
        self.metrics = self._read_figures() | self._read_scores()

    def shares(self) -> Shares:
        """What each model, tool, hook and error group adds to the figures of the mean turn."""
        shares = Shares(defaultdict(dict), {})
        for kind, name, among, expressions in (
            ("p.kind", SPAN_NAME, "p.kind IN ('model', 'tool', 'hook')", _CALL_SHARES),
            ("'error'", ERROR_GROUP, "p.counted", _ERROR_SHARES),
        ):
            # A session is read once, however many of its turns are chosen.
            query = f"""
                SELECT {kind}, {name}, max(p.name || ': ' || p.error),
                    {", ".join(f"total({share})" for share in expressions.values())}
                FROM (SELECT DISTINCT session FROM chosen) own CROSS JOIN span_rows p CROSS JOIN chosen
                WHERE p.session = own.session AND {among}
                    AND (chosen.session, chosen.turn) = (p.session, p.turn)
                GROUP BY 1, 2"""
            for step_kind, step_name, error, *totals in self._fetch(query):
                if step_kind == "error":
                    shares.errors[step_name] = one_line(error)
                for metric, total in zip(expressions, totals, strict=True):
                    shares.by_metric[metric][step_kind, step_name] = total / self.turns
        return shares

    def _read_figures(self) -> dict[str, Observations]:
        columns = ", ".join(f"total({name}), count({name})" for name in FIGURES)
        rows = self._fetch(f"SELECT pair, {columns} FROM chosen GROUP BY session, pair")
        if not rows:
            return {}
        cases, *sums = zip(*rows, strict=True)
        self.turns = sum(sums[1])
        return {
            name: Observations(
                cases=list(compress(cases, counts)),
                totals=list(compress(totals, counts)),
                counts=list(compress(counts, counts)),
                is_rate=name == "failure_rate",
                unknown=self.turns - sum(counts),
            )
            for name, totals, counts in zip(FIGURES, sums[::2], sums[1::2], strict=True)
        }

    def _read_scores(self) -> dict[str, Observations]:
        """The scores that are numbers. Those that are categories are left in `categories`."""
        if not self._store.value("SELECT 1 FROM score_rows"):
            return {}
        query = """
            SELECT name, category, pair, session, total(value), count(*), min(value IN (0, 1)) FROM (
                SELECT pair, c.* FROM chosen CROSS JOIN score_rows c ON c.turn = chosen.turn AND chosen.turn
                UNION ALL SELECT pair, c.* FROM (SELECT DISTINCT pair, session FROM chosen) own
                CROSS JOIN score_rows c ON c.turn = 0 AND c.session = own.session
            ) GROUP BY session, pair, name, category"""
        numbers: defaultdict[str, list[tuple[Any, ...]]] = defaultdict(list)
        categories: defaultdict[str, _Tallies] = defaultdict(lambda: defaultdict(Counter))
        for name, category, case, session, total, count, is_rate in self._fetch(query):
            if category is None:
                numbers[f"score:{name}" if name in FIGURES else name].append((case, total, count, is_rate))
            else:
                categories[name][case, session][category] = count
        self.categories = dict(categories)
        metrics = {}
        for name, rows in numbers.items():
            cases, totals, counts, are_rates = zip(*rows, strict=True)
            metrics[name] = Observations(cases, totals, counts, is_rate=all(are_rates))
        return metrics

    def _fetch(self, query: str) -> list[Any]:
        return self._store.db.execute(
            f"WITH chosen AS NOT MATERIALIZED (SELECT * FROM {self._table}) {query}"
        ).fetchall()


def _add_category_shares(*sides: Side) -> None:
    """Make each category a metric, `score:category`. It is 0 on a side that gave only other categories."""
    given: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for side in sides:
        for name, tallies in side.categories.items():
            for tally in tallies.values():
                given[name].update(tally)
    for side in sides:
        for name, tallies in side.categories.items():
            cases, counts = [case for case, _ in tallies], [tally.total() for tally in tallies.values()]
            for category, _ in given[name].most_common(_MOST_CATEGORIES):
                totals = [tally[category] for tally in tallies.values()]
                side.metrics[f"{name}:{category}"] = Observations(
                    cases, totals, counts, is_rate=True, is_category=True
                )


def _figures(row: str) -> str:
    return ", ".join(f"{expression.format(row)} AS {name}" for name, expression in _FIGURES.items())


def _require_field(store: Store, name: str, purpose: str) -> None:
    if not is_field(store, name):
        known = ", ".join(field_names(store, limit=20)) or "none"
        raise UserError(f"Cannot {purpose} {name!r}: no session has that field. Recorded fields: {known}.")
