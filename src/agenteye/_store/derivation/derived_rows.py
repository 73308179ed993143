"""Write what replays have changed, for many sessions at once, and read back what a derivation asks for."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from functools import reduce
from operator import add, attrgetter
from typing import Any

import orjson

from agenteye._model.pricing import CostOf
from agenteye._model.sessions.derivation import Derivation
from agenteye._model.sessions.intervals import Coverage
from agenteye._model.sessions.past import Past
from agenteye._model.sessions.span_ids import own_span_id, span_id_of
from agenteye._model.sessions.steps import EndedStep, StepState
from agenteye._model.sessions.turns import TurnState
from agenteye._model.vocabulary import PAIR_ID, Event
from agenteye._store import derived
from agenteye._store.bulk import AMONG, Row, insert, json_text
from agenteye._store.database import Store
from agenteye._store.derivation import scores, totals
from agenteye._store.derivation.repricing import cost_columns
from agenteye._store.derivation.totals import Totals
from agenteye._store.destinations import outbox
from agenteye._store.schema import EVERYDAY_TYPES
from agenteye._store.text import Line, read_lines

TimedEvent = tuple[int, int, Event]  # An id, a time and the event.
Lines = Mapping[int, Line]

_FURTHER_QUESTIONS = ("human_wait", "agent_pause")  # They are part of their wait, and no spans of their own.
_EVERYDAY_TYPES = frozenset(EVERYDAY_TYPES)

# Binding values is most of the cost of a row. This is stored as NULL, and bound ten times as fast as None.
_NULL = math.nan

_STEP_COLUMNS = """
    id, position, kind, name, agent_id, environment, parent, turn, opener, closer,
    started_at, ended_at, duration_ms, status, span_id, parent_span_id, session, fields, pending,
    model, provider, stop_reason, bill,
    has_usage, fresh_tokens, output_tokens, cache_read_tokens, cache_write_tokens, usage_details,
    cost, partly_priced,
    counted, error, error_key, outcome, approver, earlier_fields, retry"""
_NO_COST = cost_columns(None)
_NO_MODEL = (_NULL,) * 4
_NO_USAGE: Row = (0, *(_NULL,) * 6, 0)
_NOTHING_RARE: Row = (0, *(_NULL,) * 6)

# What can change in a turn's row, apart from its totals.
_TURN = (
    *("status", "last_at", "duration_ms", "waiting_ms"),
    *("input", "input_event", "is_answered", "output", "output_event", "is_final", "waits"),
)
_SESSION = (
    *("environment", "agent_id", "goal", "started_at", "last_at"),
    *("events", "turns", "failed_turns", "latest_turn", "paused_at"),
)
_session_values = attrgetter(*_SESSION)


class _Upsert:
    """Inserts or updates rows. Each has what never changes, then what may, then what to add to its totals."""

    def __init__(self, table: str, fixed: tuple[str, ...], changing: tuple[str, ...]) -> None:
        self._target = f"{table} AS owner ({', '.join((*fixed, *changing, *derived.TOTALS))})"
        changes = ", ".join(f"{name} = excluded.{name}" for name in changing)
        self._update = f"({fixed[0]}) DO UPDATE SET {changes}, {totals.assignments('+ excluded.{}')}"

    def __call__(self, db: sqlite3.Connection, rows: list[Row]) -> None:
        insert(db, self._target, rows, on_conflict=self._update)


_save_turns = _Upsert("turn_rows", ("id", "session", "span_id", "started_at"), _TURN)
_save_sessions = _Upsert(
    "session_rows",
    ("key", "session_id"),
    (*_SESSION, "status", "waiting_since", "duration_ms", "waiting_ms", "fields", "revision"),
)
_ADD_TO_TURN = f"UPDATE turn_rows AS owner SET {totals.assignments('+ ?')} WHERE id = ?"
# So that the session can be pruned, its times are those of its scores for as long as it has nothing else.
_SAVE_SCORED_SESSION = """
    INSERT INTO session_rows (key, session_id, started_at, last_at, revision) VALUES (?1, ?2, ?3, ?3, ?4)
    ON CONFLICT (key) DO UPDATE SET revision = ?4, last_at = iif(events, last_at, max(last_at, ?3))"""


class RowWriter:
    """Collects rows until `flush`. The steps that are whole also go to the outbox."""

    def __init__(self, store: Store, cost_of: CostOf) -> None:
        self._store = store
        self._cost_of = cost_of
        self._revision = derived.next_revision(store.db)
        self._clear()

    def _clear(self) -> None:
        self._steps: list[Row] = []
        self._replaced_ids: list[int] = []
        self._whole_ids: list[int] = []
        self._turns: list[Row] = []
        self._late_totals: list[Row] = []
        self._sessions: list[Row] = []
        self._labels: list[Row] = []
        self._model_names: set[Row] = set()
        self._scores: list[scores.StoredScore] = []
        self._scored_sessions: dict[int, Row] = {}  # By key, those that no derivation saves anyway.

    def add_derivation(
        self,
        key: int,
        session_id: str,
        derivation: Derivation,
        events: list[TimedEvent],
        lines: Lines,
        last_sent: int,
    ) -> None:
        """Take what a derivation of these events has changed. `lines` has any of theirs that are at hand.

        A step whose events have no id above `last_sent` has been in the outbox, under whichever rules.
        """
        session = derivation.session
        turn_totals = self._add_steps(
            key, derivation, stored_up_to=session.events - len(events), last_sent=last_sent
        )
        session_totals = reduce(add, turn_totals.values()) if turn_totals else Totals()
        self._add_turns(key, derivation, turn_totals, events, lines)
        self._add_labels(key, derivation, events)
        self._model_names |= derivation.model_names
        self._scored_sessions.pop(key, None)
        times = round(session.working_time() / 1000), round(session.waiting_time() / 1000)
        state = (
            derivation.status(),
            session.waiting_since(),
            *times,
            json_text(session.fields),
            self._revision,
        )
        self._sessions.append(
            (key, session_id, *_session_values(session), *state, *totals.values_of(session_totals))
        )

    def add_scores(self, key: int, session_id: str, events: list[TimedEvent]) -> None:
        self._scores += filter(None, (scores.row_of(key, *event) for event in events))
        self._scored_sessions[key] = key, session_id, events[-1][1], self._revision
        self._labels.append(("type", "score", key))

    def _add_steps(
        self, key: int, derivation: Derivation, *, stored_up_to: int, last_sent: int
    ) -> defaultdict[int, Totals]:
        """Return what they add to each turn."""
        turn_totals: defaultdict[int, Totals] = defaultdict(Totals)
        fields, fields_json = None, ""
        for step in derivation.steps.values():
            if step.position <= stored_up_to:
                self._replaced_ids.append(step.id)
            if step.fields is not fields:
                fields, fields_json = step.fields, json_text(step.fields) if step.fields else "{}"
            is_whole = step.closer and (step.opener or step.kind not in PAIR_ID)
            if (
                is_whole
                and step.kind not in _FURTHER_QUESTIONS
                and (step.closer > last_sent or step.opener > last_sent)
            ):
                self._whole_ids.append(step.id)
            cost = _NO_COST
            if step.usage:
                cost = cost_columns(self._cost_of(step.name, step.provider, step.started_at, step.usage))
            self._steps.append(_step_row(step, key, fields_json, 0 if is_whole else 1, cost))
            turn_totals[step.turn].add(step, cost)
        return turn_totals

    def _add_turns(
        self,
        key: int,
        derivation: Derivation,
        turn_totals: defaultdict[int, Totals],
        events: list[TimedEvent],
        lines: Lines,
    ) -> None:
        turns, waits = derivation.turns, derivation.session.oldest_waits()
        span_ids = {id_: self._span_id(id_, event, lines) for id_, _, event in events if id_ in turns}
        for id_, turn in turns.items():
            fixed = id_, key, span_ids.get(id_, ""), turn.started_at
            self._turns.append(
                (*fixed, *_turn_values(turn, waits.get(id_)), *totals.values_of(turn_totals[id_]))
            )
        for id_, added in turn_totals.items():
            if id_ and id_ not in turns:  # A call was closed after its turn.
                self._late_totals.append((*totals.values_of(added), id_))

    def _span_id(self, id_: int, event: Event, lines: Lines) -> str:
        line = lines.get(id_)
        if isinstance(line, bytes):
            return span_id_of(event, line).hex()
        return (own_span_id(event) or span_id_of(event, next(read_lines(self._store, [id_]))[1])).hex()

    def _add_labels(self, key: int, derivation: Derivation, events: list[TimedEvent]) -> None:
        labels = derivation.labels
        agent_id = environment = None
        for _, _, event in events:
            if event["agent_id"] != agent_id or event["environment"] != environment:
                agent_id, environment = event["agent_id"], event["environment"]
                labels.add(("agent_id", agent_id))
                labels.add(("environment", environment))
            if event["type"] not in _EVERYDAY_TYPES:
                labels.add(("type", event["type"]))
        self._labels += [(name, value, key) for name, value in labels]

    def flush(self) -> None:
        db = self._store.db
        _save_sessions(db, self._sessions)
        _save_turns(db, self._turns)
        db.executemany(_ADD_TO_TURN, self._late_totals)
        if self._replaced_ids:
            totals.subtract(db, f"p.id {AMONG}", json_text(self._replaced_ids))
        insert(db, f"span_rows ({_STEP_COLUMNS})", self._steps)
        insert(db, "labels", self._labels, on_conflict="DO NOTHING")
        insert(db, "model_names", list(self._model_names), on_conflict="DO NOTHING")

        db.executemany(_SAVE_SCORED_SESSION, self._scored_sessions.values())
        scores.save(db, self._scores)
        scores.find_targets(db, json_text([*self._scored_sessions, *(row[0] for row in self._sessions)]))
        outbox.add(db, f"p.id {AMONG}", json_text(self._whole_ids))
        scores.add_to_outbox(db, self._scores)
        self._clear()


def _step_row(step: StepState, key: int, fields: str, pending: int, cost: tuple[float | None, int]) -> Row:
    """The values of `_STEP_COLUMNS`."""
    common = (
        step.id, step.position, step.kind, step.name, step.agent_id, step.environment,
        step.parent, step.turn, step.opener, step.closer, step.started_at, step.ended_at, step.duration_ms,
        step.status, step.span_id, step.parent_span_id, key, fields, pending,
    )  # fmt: skip
    model = (
        (step.model, step.provider, step.stop_reason, step.bill or _NULL)
        if step.kind == "model"
        else _NO_MODEL
    )
    usage, rare = _NO_USAGE, _NOTHING_RARE
    if step.usage:
        usage = (1, *[_NULL if value is None else value for value in step.usage.to_row() + cost])
    if step.error or step.outcome or step.approver or step.earlier_fields:
        earlier_fields = step.earlier_fields and json_text(step.earlier_fields)
        rare = step.counted, step.error, step.error_key, step.outcome, step.approver, earlier_fields
        rare += (step.retry or _NULL,)
    return common + model + usage + rare


def _turn_values(turn: TurnState, waiting_since: int | None) -> Row:
    waits = orjson.dumps(turn.waited).decode() if turn.waited.total else ""
    times = turn.last_at, turn.latency(waiting_since) / 1000, turn.waited.total / 1000
    asked = turn.input or _NULL, turn.input_event, int(turn.is_answered)
    return turn.status, *times, *asked, turn.output or _NULL, turn.output_event, int(turn.is_final), waits


class StoredPast(Past):
    """A session's rows, as a derivation that goes on from the time `since` sees them."""

    def __init__(self, store: Store, key: int, since: int) -> None:
        self._db = store.db
        self._key = key
        self._since = since

    def step(self, span_id: str) -> EndedStep | None:
        if self._since < 0:
            return None
        query = f"""SELECT id, turn, fields FROM span_rows p
            WHERE session = ?1 AND {derived.has_span_id("?2")} ORDER BY position DESC"""
        row = self._db.execute(query, (self._key, span_id)).fetchone()
        return EndedStep(row[0], row[1], orjson.loads(row[2])) if row else None

    def has_bill(self, bill: int) -> bool:
        if self._since < 0:
            return False
        # A call that was open at that time may have a row from later.
        query = "SELECT 1 FROM span_rows INDEXED BY bills WHERE session = ? AND bill = ? AND ended_at <= ?"
        return self._db.execute(query, (self._key, bill, self._since)).fetchone() is not None

    def turn(self, id_: int) -> TurnState:
        """The derivation is about to change it, so its row is first kept for `undo_turns`."""
        query = f"SELECT started_at, {', '.join(_TURN)} FROM turn_rows WHERE id = ?"
        started_at, *values = self._db.execute(query, [id_]).fetchone()
        history = self._key, self._since, id_, json_text(values)
        self._db.execute("INSERT OR IGNORE INTO turn_history VALUES (?, ?, ?, ?)", history)
        row: dict[str, Any] = dict(zip(_TURN, values, strict=True))
        return TurnState(
            id=id_,
            started_at=started_at,
            last_at=row["last_at"],
            result=row["status"],
            is_final=bool(row["is_final"]),
            worked=round(row["duration_ms"] * 1000),
            waited=Coverage(**orjson.loads(row["waits"] or "{}")),
            input=row["input"],
            input_event=row["input_event"],
            is_answered=bool(row["is_answered"]),
            output=row["output"],
            output_event=row["output_event"],
        )

    def undo_turns(self) -> None:
        """Put the turns that were resumed after `since` back as they were then."""
        later = "FROM turn_history WHERE session = ? AND since >= ?"
        earliest = self._db.execute(
            f"SELECT turn, state, min(since) {later} GROUP BY turn", (self._key, self._since)
        )
        self._db.executemany(
            f"UPDATE turn_rows SET ({', '.join(_TURN)}) = ({', '.join('?' * len(_TURN))}) WHERE id = ?",
            ((*orjson.loads(state), id_) for id_, state, _ in earliest),
        )
        self._db.execute(f"DELETE {later}", (self._key, self._since))
