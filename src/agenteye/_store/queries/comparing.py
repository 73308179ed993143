"""Read the two sides of a comparison: each session's sums, and each step's share of them."""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from sqlite3 import Cursor, sqlite_version_info
from typing import Any

from agenteye._analysis import comparison
from agenteye._analysis.comparison import FIGURES, Observations, Observed, Shares
from agenteye._analysis.comparison_row import ComparisonRow
from agenteye._analysis.coverage import Turns
from agenteye._base.clock import format_timestamp
from agenteye._base.encoding import text_of
from agenteye._base.errors import UserError
from agenteye._base.quantities import Moment, parse_time
from agenteye._base.wording import one_line
from agenteye._model.conditions import Condition
from agenteye._model.filters import STATUSES, Filters
from agenteye._model.vocabulary import REPLAY_OF, Direction
from agenteye._store.database import Store
from agenteye._store.derived import SESSION_STATUS, SPAN_NAME, TURN_STATUS
from agenteye._store.queries.conditions import TURN_FIELDS
from agenteye._store.queries.errors import ERROR_GROUP
from agenteye._store.queries.filters import for_sessions, for_turns
from agenteye._store.queries.labels import field_names, is_field
from agenteye._store.queries.scratch import Scratch, scratch_space

_SESSIONS_AT_ONCE = 500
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
_MAY_BE_UNKNOWN = ("cost_usd", "duration_ms", "tokens")

# What a step `p` of the turn `chosen` adds to each figure. Failures are named by their error group.
_CALL_SHARES = {
    "cost_usd": "p.cost",
    "duration_ms": "max(p.duration_ms, 0)",
    "tokens": " + ".join(f"ifnull({count}, 0)" for count in _TOKENS.format("p").split(" + ")),
    "model_calls": "p.kind = 'model'",
    "tool_calls": "p.kind = 'tool'",
}
# An error event is named by its type, with which its text begins already.
_ERROR_TEXT = "max(iif(p.kind = 'error', p.error, p.name || ': ' || p.error))"
_ERROR_SHARES = {"errors": "1", "failure_rate": "chosen.failure_rate"}


def compare(store: Store, filters_a: Filters, filters_b: Filters, pair_by: str | None) -> list[ComparisonRow]:
    with scratch_space(store) as scratch:
        a, b = (Side(store, scratch, filters, pair_by) for filters in (filters_a, filters_b))
        _add_category_shares(a, b)
        rows = comparison.compare(
            Observed(a.turns, a.metrics),
            Observed(b.turns, b.metrics),
            _directions(store),
            is_paired=pair_by is not None,
        )
        changed = [row.metric for row in rows if comparison.has_causes(row)]
        comparison.add_causes(rows, a.shares(changed), b.shares(changed))
    return rows


def turn_means(store: Store, filters: Filters) -> dict[str, float]:
    """Each metric of one side alone. Waiting turns are in every period, and would dilute a short one."""
    over = [status for status in filters.status or STATUSES if status != "waiting"]
    with scratch_space(store) as scratch:
        metrics = Side(store, scratch, replace(filters, status=over), None).metrics
    return {name: sum(each.totals) / sum(each.counts) for name, each in metrics.items() if each.counts}


def sides(
    store: Store, filters: Filters, field: str | None, a: object, b: object, at: Moment | None
) -> list[Filters]:
    """The filters of A and of B."""
    if at is not None and field is None:
        return _split_by_time(filters, at)
    if at is None and field is not None and a is not None and b is not None:
        return _split_by_field(store, filters, field, a, b)
    raise UserError("Compare either two values of a field, like `release v1 v2`, or at a time.")


def _split_by_field(store: Store, filters: Filters, field: str, *values: object) -> list[Filters]:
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


def _split_by_time(filters: Filters, at: Moment) -> list[Filters]:
    """The filters of the turns that started before a time, and of the rest."""
    time = format_timestamp(max(0, parse_time(at, filters.zone)))
    return [
        replace(filters, where=[*filters.where, Condition("started_at", operator, time)])
        for operator in ("<", ">=")
    ]


def _directions(store: Store) -> dict[str, Direction]:
    """By metric, the direction that its score was last given."""
    query = "SELECT name, better, max(at) FROM score_rows WHERE better IS NOT NULL GROUP BY name"
    return {_metric_of(name): better for name, better, _ in store.db.execute(query)}


def _metric_of(score: str) -> str:
    return f"score:{score}" if score in FIGURES else score


def _chosen_turns(store: Store, scratch: Scratch, filters: Filters, pair_by: str | None) -> str:
    """A table of the turns that pass some filters. A session without agents counts as one."""
    turns = for_turns(store, filters)
    sessions = for_sessions(store, filters, turns)
    case_of_turn = case_of_session = "NULL"
    if pair_by is not None:
        _require_field(store, pair_by, "pair by")
        case_of_session = f"label_of(s.fields, {turns.bind(pair_by)})"
        if pair_by == REPLAY_OF:  # An original lacks the field, and is a case if it has been replayed.
            replayed = f"SELECT value FROM labels WHERE name = '{REPLAY_OF}' AND value = s.session_id"
            case_of_session = f"ifnull({case_of_session}, ({replayed}))"
        case_of_turn = f"ifnull(label_of({TURN_FIELDS}, {turns.bind(pair_by)}), {case_of_session})"
    query = f"""
        SELECT session, turn, pair, status, {", ".join(_FIGURES)}
        FROM (
            SELECT t.session, t.id AS turn, {case_of_turn} AS pair, {TURN_STATUS} AS status, {_figures("t")}
            FROM turn_rows t JOIN session_rows s ON s.key = t.session WHERE {turns}
            UNION ALL SELECT s.key, 0, {case_of_session}, {SESSION_STATUS}, {_figures("s")}
            FROM session_rows s WHERE s.turns = 0 AND {sessions}
        )"""
    table = scratch.table(query, turns.values)
    for column in "turn", "pair":
        store.db.execute(f"CREATE INDEX {table}_by_{column} ON {table} (session, {column})")
    return table


class _Categories:
    """The categories that were given under one score's name, in the sessions that have any."""

    def __init__(self) -> None:
        self.cases: list[str | None] = []
        self.counts = array("i")
        # Each time that a category was given, the place of its session in those two.
        self.given: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        self._last: tuple[int, str | None] | None = None

    def add(self, session: int, case: str | None, category: str, count: int) -> None:
        """Those of one session and case must come together."""
        if (session, case) != self._last:
            self._last = session, case
            self.cases.append(case)
            self.counts.append(0)
        self.counts[-1] += count
        self.given[category].extend([len(self.counts) - 1] * count)

    def share_of(self, category: str, covered: Sequence[int]) -> Observations:
        totals = array("i", [0]) * len(self.counts)
        for place in self.given.get(category, ()):
            totals[place] += 1
        return Observations(self.cases, totals, self.counts, covered, is_rate=True)


class Side:
    """What the turns that pass some filters add up to. Sums are in arrays, since there may be a million."""

    def __init__(self, store: Store, scratch: Scratch, filters: Filters, pair_by: str | None) -> None:
        self._store, self._scratch = store, scratch
        self._table = _chosen_turns(store, scratch, filters, pair_by)
        self._has_case = "1" if pair_by is None else "pair IS NOT NULL"
        self._cases: dict[str | None, str | None] = {}  # So that the sessions of a case share its text.
        self._sessions = array("q")  # In order, with a place for each case of a session.
        self.turns = Turns()
        self.metrics = self._read_figures()
        self.categories: defaultdict[str, _Categories] = defaultdict(_Categories)
        self.scored: defaultdict[str, array[int]] = defaultdict(lambda: array("i", [0]) * len(self._sessions))
        self.metrics |= self._read_scores()
        self._count_left_out()

    def shares(self, metrics: Collection[str]) -> Shares:
        """What each model, tool, hook and error group adds to some figures of the mean turn."""
        shares, counted = Shares(defaultdict(dict), {}), sum(self.turns.counts)
        for kind, name, error, turns, steps, all_shares in (
            ("p.kind", SPAN_NAME, "NULL", "1", "p.kind IN ('model', 'tool', 'hook')", _CALL_SHARES),
            ("'error'", ERROR_GROUP, _ERROR_TEXT, "errors", "p.counted", _ERROR_SHARES),
        ):
            if not (wanted := [metric for metric in metrics if metric in all_shares]):
                continue
            # A session is read once, however many of its turns are chosen.
            query = f"""
                SELECT {kind}, {name}, {error}, {", ".join(f"total({all_shares[each]})" for each in wanted)}
                FROM (SELECT DISTINCT session FROM chosen WHERE {turns}) own
                CROSS JOIN span_rows p CROSS JOIN chosen
                WHERE p.session = own.session AND {steps}
                    AND (chosen.session, chosen.turn) = (p.session, p.turn)
                GROUP BY 2, 1"""
            for step_kind, step_name, example, *totals in self._fetch(query):
                if step_kind == "error":
                    shares.errors[step_name] = one_line(example)
                for metric, total in zip(wanted, totals, strict=True):
                    shares.by_metric[metric][step_kind, step_name] = total / counted
        return shares

    def _read_figures(self) -> dict[str, Observations]:
        counted = {name: f"count({name})" if name in _MAY_BE_UNKNOWN else "count(*)" for name in FIGURES}
        sums: dict[str, array[Any]] = {f"total({name})": array("d") for name in FIGURES}
        sums |= {count: array("i") for count in counted.values()} | {"session": self._sessions}
        cases = self.turns.cases
        sessions = self._fetch(
            f"SELECT pair, {', '.join(sums)} FROM chosen GROUP BY session, pair ORDER BY session, pair"
        )
        while some := sessions.fetchmany(_SESSIONS_AT_ONCE):
            their_cases, *columns = map(list, zip(*some, strict=True))
            cases += map(self._cases.setdefault, their_cases, their_cases)
            for kept, column in zip(sums.values(), columns, strict=True):
                kept.fromlist(column)
        self.turns.counts.extend(sums["count(*)"])
        return {
            name: _where_known(name, cases, sums[f"total({name})"], sums[counted[name]]) for name in FIGURES
        }

    def _read_scores(self) -> dict[str, Observations]:
        """The scores that are numbers. Those that are categories are left in `categories`."""
        if not self._store.value("SELECT 1 FROM score_rows"):
            return {}
        query = """
            SELECT session, pair, name, category, total(value), count(*), min(value IN (0, 1)),
                count(DISTINCT turn), min(turn) = 0
            FROM (
                SELECT pair, chosen.session, c.turn, c.name, c.category, c.value
                FROM chosen CROSS JOIN score_rows c ON c.turn = chosen.turn AND chosen.turn
                UNION ALL SELECT pair, own.session, 0, c.name, c.category, c.value
                FROM (SELECT DISTINCT session, pair FROM chosen) own
                CROSS JOIN score_rows c ON c.turn = 0 AND c.session = own.session
            ) GROUP BY session, pair, name, category ORDER BY session, pair"""
        numbers: defaultdict[str, tuple[list[str | None], array[float], array[int]]]
        numbers = defaultdict(lambda: ([], array("d"), array("i")))
        not_rates, place = set(), 0
        for session, case, name, category, total, count, is_rate, turns, is_of_session in self._fetch(query):
            place = self.turns.cases.index(case, bisect_left(self._sessions, session, place))
            scored, all_turns = self.scored[name], self.turns.counts[place]
            scored[place] = all_turns if is_of_session else min(scored[place] + turns, all_turns)
            if category is not None:
                self.categories[name].add(session, self._cases[case], category, count)
                continue
            cases, totals, counts = numbers[name]
            cases.append(self._cases[case])
            totals.append(total)
            counts.append(count)
            if not is_rate:
                not_rates.add(name)
        return {
            _metric_of(name): Observations(*sums, self.scored[name], name not in not_rates)
            for name, sums in numbers.items()
        }

    def _count_left_out(self) -> None:
        query = f"""
            SELECT {self._has_case}, count(*) FROM {self._table}
            WHERE status = 'running' OR NOT {self._has_case} GROUP BY session, pair"""
        for has_case, count in self._scratch.fetch(query):
            if has_case:
                self.turns.running.append(count)
            else:
                self.turns.unpaired += count

    def _fetch(self, query: str) -> Cursor:
        """Over `chosen`: the turns that count. One that waits does, with what it has so far."""
        chosen = f"""
            SELECT *, status IN ('failed', 'unfinished') AS failure_rate FROM {self._table}
            WHERE status != 'running' AND {self._has_case}"""
        hint = "NOT MATERIALIZED" if sqlite_version_info >= (3, 35) else ""  # Before that, none ever was.
        return self._scratch.fetch(f"WITH chosen AS {hint} ({chosen}) {query}")


def _where_known(
    figure: str, cases: list[str | None], totals: "array[float]", counts: "array[int]"
) -> Observations:
    known = counts
    if 0 in counts:
        cases, totals = list(compress(cases, counts)), array("d", compress(totals, counts))
        known = array("i", filter(None, counts))
    return Observations(cases, totals, known, covered=counts, is_rate=figure == "failure_rate")


def _add_category_shares(*sides: Side) -> None:
    """Make each category a metric, `score:category`. It is 0 on a side that gave only other categories."""
    given: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for side in sides:
        for name, categories in side.categories.items():
            given[name].update({category: len(places) for category, places in categories.given.items()})
    for side in sides:
        for name, categories in side.categories.items():
            for category, _ in given[name].most_common(_MOST_CATEGORIES):
                side.metrics[f"{name}:{category}"] = categories.share_of(category, side.scored[name])


def _figures(row: str) -> str:
    return ", ".join(f"{expression.format(row)} AS {name}" for name, expression in _FIGURES.items())


def _require_field(store: Store, name: str, purpose: str) -> None:
    if not is_field(store, name):
        known = ", ".join(field_names(store, limit=20)) or "none"
        raise UserError(f"Cannot {purpose} {name!r}: no session has that field. Recorded fields: {known}.")
