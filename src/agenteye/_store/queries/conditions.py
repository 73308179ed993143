"""What a `--where` condition means for sessions, turns, steps and events.

Its name is a measure such as `cost_usd`, a score, a custom field, or a standard field such as `tool_name`.
Each meaning gives SQL over `session_rows s`, `turn_rows t`, `span_rows p` and `event_rows e`.
A row that has no value under the name passes no condition on it, not even `!=`.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import orjson

from agenteye._base.encoding import text_of
from agenteye._base.quantities import Zone, parse_time
from agenteye._model.conditions import Condition, Unit, parse_amount
from agenteye._model.filters import Filters
from agenteye._model.model_names import canonical_model
from agenteye._model.sessions.order import MAX_CLOCK_SKEW
from agenteye._model.sessions.steps import MAX_FIELD_LENGTH, NOT_CUSTOM
from agenteye._model.vocabulary import OPENS
from agenteye._store import text
from agenteye._store.database import Store
from agenteye._store.derived import SPAN_MODEL
from agenteye._store.queries.labels import field_names, is_field, is_score, score_names
from agenteye._store.queries.where import Where, any_of

# These mark a custom field or a score whose name is taken.
FIELD_PREFIX = "field:"
SCORE_PREFIX = "score:"

# The step that the event `e` begins or closes, or opens though another machine stamped its closer earlier.
IS_ITS_STEP = f"""p.id = coalesce(
    (SELECT id FROM span_rows WHERE id = e.id),
    (SELECT id FROM span_rows WHERE ended_at = e.at AND closer = e.id),
    (SELECT id FROM span_rows WHERE e.type IN {tuple(OPENS)}
        AND ended_at BETWEEN e.at - {MAX_CLOCK_SKEW} AND e.at AND opener = e.id))"""
TURN_FIELDS = "(SELECT fields FROM span_rows WHERE id = t.id)"
SCORES_OF_SPAN = "c.session = p.session AND c.span_id = p.span_id AND p.span_id != ''"
_SCORES_OF_SESSION = "c.session = {}.session AND c.span_id = ''"  # Of the session itself, not of a step.

_MOST_NAMES = 100_000
_STANDARD_FIELDS = frozenset().union(*NOT_CUSTOM.values())

# By name, an expression over the columns of the views.
_STEP_MEASURES = {
    "cost_usd": "cost_usd",
    "tokens": "input_tokens + output_tokens",
    **{name: name for name in ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")},
    "duration_ms": "duration_ms",
    "errors": "errors",
}
_TURN_MEASURES = _STEP_MEASURES | {name: name for name in ("waiting_ms", "model_calls", "tool_calls")}
_SESSION_MEASURES = _TURN_MEASURES | {name: name for name in ("turns", "failed_turns", "events")}
_SHORT_NAMES = {"cost": "cost_usd", "duration": "duration_ms", "time": "duration_ms", "waiting": "waiting_ms"}


class Meaning(Protocol):
    def for_session(self) -> str: ...
    def for_turn(self) -> str: ...
    def for_span(self) -> str: ...
    def for_event(self) -> str: ...


class Predicate(NamedTuple):
    """One condition, or several `=` on one name, which are alternatives."""

    where: Where
    conditions: Sequence[Condition]

    @property
    def name(self) -> str:
        return self.conditions[0].name.removeprefix(FIELD_PREFIX).removeprefix(SCORE_PREFIX)

    @property
    def operator(self) -> str:
        return self.conditions[0].operator

    def texts(self) -> list[str]:
        """The texts that are equal to a value. JSON may write 3 as 3.0."""
        texts = {text for condition in self.conditions for text in condition.spellings()}
        whole = [text.removesuffix(".0") for text in texts if re.fullmatch(r"-?\d+(\.0)?", text)]
        return sorted(texts.union(whole, (f"{number}.0" for number in whole)))

    def of_number(self, expression: str, *units: Unit) -> str:
        return any_of(
            f"{expression} {self.operator} {self.where.bind(condition.amount(*units).number)}"
            for condition in self.conditions
        )

    def of_text(self, expression: str) -> str:
        if self.conditions[0].is_ordering:
            return self.of_number(f"number_in({expression})", "ms" if self.name.endswith("_ms") else "$")
        return (
            f"{expression} {'IN' if self.operator == '=' else 'NOT IN'} {self.where.bind_all(self.texts())}"
        )


def meanings(where: Where, filters: Filters) -> Iterator[list[Meaning]]:
    """For each condition that must hold, its meanings, of which one must."""
    where.store.define(field_text, label_of, number_in)
    alternatives: dict[object, list[Condition]] = {}
    for condition in filters.where:
        key = condition.name if condition.operator == "=" else condition
        alternatives.setdefault(key, []).append(condition)
    for conditions in alternatives.values():
        yield list(_meanings_of(Predicate(where, conditions), filters.zone))


def unknown_names(store: Store, filters: Filters) -> dict[str, str | None]:
    """The names in conditions that mean nothing in this store, each with the nearest that does, if any."""
    from difflib import get_close_matches  # Here, to keep the commands' start quick.

    known = {*_SESSION_MEASURES, *_SHORT_NAMES, *_STANDARD_FIELDS, "started_at", "user_id", "approver"}
    known.update(field_names(store, limit=_MOST_NAMES), score_names(store, limit=_MOST_NAMES))
    unknown = {}
    for condition in filters.where:
        test = Predicate(Where(store), [condition])
        if test.name not in known and not _seeks_long_text(test):
            unknown[test.name] = next(iter(get_close_matches(test.name, known, n=1, cutoff=0.7)), None)
    return unknown


def _meanings_of(test: Predicate, zone: Zone) -> Iterator[Meaning]:
    written, store = test.conditions[0].name, test.where.store
    is_custom = is_field(store, test.name)
    measure = _SHORT_NAMES.get(written, written)
    if measure in _SESSION_MEASURES and not (is_custom and test.operator == "="):
        if measure != written and measure.endswith("_ms"):
            for condition in test.conditions:
                condition.require_time_unit()
        yield Measure(test, measure)
    elif written.startswith(SCORE_PREFIX):
        yield ScoreName(test)
    elif written == "started_at" and not is_custom:
        yield Start(test, zone)
    elif written == "user_id":
        yield Owner(test)
    elif written == "approver":
        yield Approver(test)
    else:
        if test.conditions[0].is_ordering:
            test.conditions[0].amount("ms", "$")  # Refuses a word, also while nothing has this name.
        if is_custom:
            yield CustomField(test)
        if is_score(store, written):
            yield ScoreName(test)
        if written == "model" and not test.conditions[0].is_ordering:
            yield ModelName(test)
        elif test.name in _STANDARD_FIELDS or _seeks_long_text(test):
            yield EventField(test)


def _seeks_long_text(test: Predicate) -> bool:
    """No label holds such a value, so it is looked for in the lines, under any name."""
    return test.operator == "=" and not all(map(_fits_a_label, test.texts()))


def _fits_a_label(value: str) -> bool:
    return len(value) <= MAX_FIELD_LENGTH and not value.startswith(("[", "{"))


def of_its_step(term: str) -> str:
    """Whether the step `p` that the event `e` opens or closes passes a term."""
    return f"EXISTS (SELECT 1 FROM span_rows p WHERE {IS_ITS_STEP} AND {term})"


def in_own_events(term: str) -> str:
    """Whether one of the events `e` of the step `p` passes a term."""
    return f"EXISTS (SELECT 1 FROM event_rows e WHERE e.id IN (p.opener, p.closer) AND {term})"


def in_some_event(term: str) -> str:
    """Whether an event `e` of the session `s` passes a term."""
    return f"EXISTS (SELECT 1 FROM event_rows e WHERE e.session = s.key AND {term})"


def in_some_step(term: str) -> str:
    """Whether a step `p` of the turn `t` passes a term."""
    return f"""EXISTS (
        SELECT 1 FROM event_rows begun CROSS JOIN span_rows p ON p.id = begun.id
        WHERE begun.session = t.session AND begun.at BETWEEN t.started_at AND t.last_at
            AND p.turn = t.id AND {term})"""


def in_its_session(column: str, term: str) -> str:
    return f"EXISTS (SELECT 1 FROM session_rows s WHERE s.key = {column} AND {term})"


class Measure(NamedTuple):
    """A figure of the row itself. A row that has no such figure takes its turn's or session's."""

    test: Predicate
    name: str

    def for_session(self) -> str:
        return self._of("sessions WHERE session_id = s.session_id")

    def for_turn(self) -> str:
        if self.name in _TURN_MEASURES:
            return self._of("turns WHERE id = t.id")
        return in_its_session("t.session", self.for_session())

    def for_span(self) -> str:
        if self.name in _STEP_MEASURES:
            return self._of("spans WHERE id = p.id")
        return in_its_session("p.session", self.for_session())

    def for_event(self) -> str:
        return of_its_step(self.for_span())

    def _of(self, row: str) -> str:
        unit: Unit = "ms" if self.name.endswith("_ms") else "$" if self.name == "cost_usd" else ""
        return self.test.of_number(f"(SELECT {_SESSION_MEASURES[self.name]} FROM {row})", unit)


class Start(NamedTuple):
    """When the row started. Unlike periods, these never count a row twice."""

    test: Predicate
    zone: Zone

    def for_session(self) -> str:
        return self._of("s.started_at")

    def for_turn(self) -> str:
        return self._of("t.started_at")

    def for_span(self) -> str:
        return self._of("p.started_at")

    def for_event(self) -> str:
        return self._of("e.at")

    def _of(self, column: str) -> str:
        times = (parse_time(condition.value, self.zone) for condition in self.test.conditions)
        return any_of(f"{column} {self.test.operator} {time:d}" for time in times)


class CustomField(NamedTuple):
    """A step has its own fields and its ancestors', and an event has those of its step."""

    test: Predicate

    def for_session(self) -> str:
        if self.test.operator == "!=":
            equal = Predicate(
                self.test.where, [Condition(self.test.name, "=", self.test.conditions[0].value)]
            )
            return f"{_labelled(self.test, 's.key')} AND NOT {_labelled(equal, 's.key')}"
        return _labelled(self.test, "s.key")

    def for_turn(self) -> str:
        own = self.test.of_text(self._value(TURN_FIELDS))
        if self.test.operator == "!=":
            return own
        return f"{_labelled(self.test, 't.session')} AND ({own} OR {in_some_step(self.for_span())})"

    def for_span(self) -> str:
        own = self.test.of_text(self._value("p.fields"))
        if self.test.operator == "!=":
            return own
        return any_of(
            [own, f"p.earlier_fields IS NOT NULL AND {self.test.of_text(self._value('p.earlier_fields'))}"]
        )

    def for_event(self) -> str:
        in_line = f"NOT {of_its_step('1')} AND {EventField(self.test).for_event()}"  # A score is of no step.
        return f"{_labelled(self.test, 'e.session')} AND {any_of([of_its_step(self.for_span()), in_line])}"

    def _value(self, fields: str) -> str:
        return f"label_of({fields}, {self.test.where.bind(self.test.name)})"


class Owner(NamedTuple):
    """`user_id` is whose session it is, and holds for all of it, except where a step names another."""

    test: Predicate

    def for_session(self) -> str:
        return CustomField(self.test).for_session()

    def for_turn(self) -> str:
        return self._of(TURN_FIELDS, "t.session")

    def for_span(self) -> str:
        return self._of("p.fields", "p.session")

    def for_event(self) -> str:
        named = f"NOT ifnull({self.test.of_text(self._named('p.fields'))}, 1)"
        return f"{_labelled(self.test, 'e.session')} AND NOT {of_its_step(named)}"

    def _of(self, fields: str, session: str) -> str:
        return f"ifnull({self.test.of_text(self._named(fields))}, {_labelled(self.test, session)})"

    def _named(self, fields: str) -> str:
        return f"label_of({fields}, 'user_id')"


class EventField(NamedTuple):
    """A field that has no labels, and so is looked for in the lines themselves."""

    test: Predicate

    def for_session(self) -> str:
        return in_some_event(self.for_event())

    def for_turn(self) -> str:
        return in_some_step(self.for_span())

    def for_span(self) -> str:
        return in_own_events(self.for_event())

    def for_event(self) -> str:
        where, name = self.test.where, self.test.name
        if self.test.operator == "=":
            return where.bound(*text.has_field(where.store, name, self.test.texts()))
        return self.test.of_text(f"(SELECT field_text(line, {where.bind(name)}) FROM events WHERE id = e.id)")


class Approver(NamedTuple):
    """Who answered a question or ended a pause. Or a custom field of this name."""

    test: Predicate

    def for_session(self) -> str:
        return CustomField(self.test).for_session()

    def for_turn(self) -> str:
        return f"{_labelled(self.test, 't.session')} AND {in_some_step(self.for_span())}"

    def for_span(self) -> str:
        answers = "SELECT 1 FROM span_rows later WHERE later.session = p.session AND later.parent = p.id"
        later = (
            f"p.kind IN ('human', 'pause') AND EXISTS ({answers} AND {self.test.of_text('later.approver')})"
        )
        return any_of([self.test.of_text("p.approver"), later, CustomField(self.test).for_span()])

    def for_event(self) -> str:
        return f"{_labelled(self.test, 'e.session')} AND {of_its_step(self.for_span())}"


class ModelName(NamedTuple):
    """A model call's model, as it was recorded or as `stats` names it."""

    test: Predicate

    def for_session(self) -> str:
        return f"EXISTS (SELECT 1 FROM span_rows p WHERE p.session = s.key AND {self.for_span()})"

    def for_turn(self) -> str:
        return in_some_step(self.for_span())

    def for_span(self) -> str:
        texts = self.test.texts()
        # A name that ends in a date or a version means that snapshot alone.
        models = [text if text[-2:].isdecimal() else canonical_model(text) for text in texts]
        among = self.test.where.bind_all
        is_named = f"(p.name IN {among(texts)} OR {SPAN_MODEL} IN {among(models)})"
        return f"p.kind = 'model' AND {'NOT' if self.test.operator == '!=' else ''} {is_named}"

    def for_event(self) -> str:
        return of_its_step(self.for_span())


class ScoreName(NamedTuple):
    """The mean of a row's scores, or any of its categories. It also passes by its turn's or session's."""

    test: Predicate

    def for_session(self) -> str:
        return self._of("c.session = s.key")

    def for_turn(self) -> str:
        return any_of(map(self._of, ["c.turn = t.id", _SCORES_OF_SESSION.format("t")]))

    def for_span(self) -> str:
        of_turn = "p.turn AND c.turn = p.turn AND c.span = c.turn"
        return any_of(map(self._of, [SCORES_OF_SPAN, of_turn, _SCORES_OF_SESSION.format("p")]))

    def for_event(self) -> str:
        return of_its_step(self.for_span())

    def _of(self, owned: str) -> str:
        where, name, conditions = self.test.where, self.test.name, self.test.conditions
        numeric = [each for each in conditions if each.is_ordering or _is_no_category(each.value)]
        terms = [Predicate(where, numeric).of_number(mean_score(where, name, owned))]
        if not conditions[0].is_ordering:
            terms.append(has_score(where, [name], f"{owned} AND {self.test.of_text('c.category')}"))
        return any_of(terms)


def _is_no_category(value: str) -> bool:
    """A score is never a length of time, so "2 days" can only be a category."""
    amount = parse_amount(value)
    return amount is not None and amount.unit != "ms"


def mean_score(where: Where, name: str, owned: str) -> str:
    # The unary plus stops SQLite from using the index of names, which would scan every such score.
    return f"(SELECT avg(c.value) FROM score_rows c WHERE {owned} AND +c.name = {where.bind(name)})"


def has_score(where: Where, names: Sequence[str], owned: str) -> str:
    return f"EXISTS (SELECT 1 FROM score_rows c WHERE {owned} AND +c.name IN {where.bind_all(names)})"


def labelled_sessions(test: Predicate) -> str:
    """A query for the keys of the sessions in which a custom field passes a test."""
    return f"SELECT session FROM labels WHERE name = {test.where.bind(test.name)} AND {test.of_text('value')}"


def _labelled(test: Predicate, session: str) -> str:
    if test.operator == "=":
        return f"EXISTS ({labelled_sessions(test)} AND session = {session})"
    return f"+{session} IN ({labelled_sessions(test)})"


# SQL functions. SQLite's own JSON paths cannot name every key, nor see through \u escapes in old versions.


def field_text(line: str, name: str) -> str | None:
    value = orjson.loads(line).get(name)
    return None if value is None else text_of(value)


@lru_cache(maxsize=4096)
def label_of(fields: str, name: str) -> str | None:
    return field_text(fields, name)


@lru_cache(maxsize=4096)
def number_in(label: str | None) -> float | None:
    amount = parse_amount(label) if label else None
    return amount.number if amount and not amount.unit else None
