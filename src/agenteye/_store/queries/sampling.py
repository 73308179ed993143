"""Read a bounded sample of each side of a comparison, to tell what changed. One store gives one sample."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from agenteye._analysis.changes import Call, Diagnosed, call_of, finding_changes, request_changes
from agenteye._analysis.comparison_row import ChangeRow
from agenteye._analysis.findings.rules import diagnose
from agenteye._model.filters import Filters
from agenteye._store.database import Store
from agenteye._store.prices import Prices
from agenteye._store.queries.filters import for_sessions, for_turns
from agenteye._store.queries.findings import evidence_of
from agenteye._store.text import read_events

# Each is of one side.
_TURNS = 200  # Among which agents are looked for.
_TURNS_OF_AGENT = 20
_CALLS_OF_TURN = 3  # For each agent, the first.
_MOST_CALLS = 200
_SEARCHED_EVENTS = 10_000
_DIAGNOSED_EVENTS = 300
_EVENTS_OF_SESSION = 100

# Spreads keys evenly up to 2**32, so that a range of that is a sample which no pattern of traffic biases.
_SCATTERED = "(({0} * 2654435761) & 4294967295)"
_CALLS_IN_TURN = """
    SELECT agent_id, opener, closer FROM span_rows
    WHERE session = ? AND turn = ? AND kind = 'model' AND opener ORDER BY position"""


class _Turn(NamedTuple):
    session: int
    id: int  # 0 for a session without agents.
    session_id: str
    events: int  # Of the session.


def changes(store: Store, filters_a: Filters, filters_b: Filters) -> list[ChangeRow]:
    """By agent, and in each the prompt first."""
    turns_a, turns_b = _sample(store, filters_a), _sample(store, filters_b)
    calls_a, calls_b = _calls(store, turns_a), _calls(store, turns_b)
    pairs = {agent: agent for agent in calls_a if agent in calls_b}
    if filters_a.agent != filters_b.agent:  # The sides are two agents.
        pairs |= zip(filters_a.agent or (), filters_b.agent or (), strict=True)
    rows = [row for a, b in pairs.items() for row in request_changes(b, calls_a[a], calls_b[b])]
    prices = Prices(store)
    rows += finding_changes(*(_diagnosed(store, turns, prices, pairs) for turns in (turns_a, turns_b)))
    return sorted(rows, key=lambda row: (row.agent_id, row.kind != "prompt"))


def _sample(store: Store, filters: Filters) -> list[_Turn]:
    """As if shuffled. The filters are tried on ever more sessions, until enough turns pass."""
    turns = for_turns(store, filters)
    sessions = for_sessions(store, filters, turns)
    share = 4 * _TURNS / (store.value("SELECT max(key) FROM session_rows") or 1)
    while True:
        is_tried = f"{_SCATTERED} < {share * 2**32:.0f}"
        query = f"""
            SELECT session, id, session_id, events FROM (
                SELECT session, id FROM turn_rows t
                WHERE t.session IN (SELECT key FROM session_rows WHERE {is_tried.format("key")}) AND {turns}
                UNION ALL SELECT key, 0 FROM session_rows s
                WHERE {is_tried.format("key")} AND s.turns = 0 AND {sessions}
            ) JOIN session_rows ON key = session
            ORDER BY {_SCATTERED.format("(id + session)")} LIMIT {_TURNS}"""
        found = list(map(_Turn._make, turns.fetch(query)))
        if len(found) == _TURNS or share >= 1:
            return found
        share *= 8


def _calls(store: Store, turns: Sequence[_Turn]) -> defaultdict[str, list[Call]]:
    """By agent. One that few turns reach gets as many as a common one."""
    calls: defaultdict[str, list[Call]] = defaultdict(list)
    turns_of: Counter[str] = Counter()
    searched = 0
    for number, turn in enumerate(turns, 1):
        in_turn: Counter[str] = Counter()
        for agent, opener, closer in store.db.execute(_CALLS_IN_TURN, turn[:2]).fetchall():
            if turns_of[agent] < _TURNS_OF_AGENT and in_turn[agent] < _CALLS_OF_TURN:
                in_turn[agent] += 1
                # What a library told only at the end of the call is on its closer.
                events = [event for _, _, event in read_events(store, [closer, opener])]
                calls[agent].append(call_of(turn, reduce(or_, events, {"agent_id": agent})))
        turns_of.update(in_turn.keys())
        searched += turn.events
        has_enough = searched >= _SEARCHED_EVENTS and number >= _TURNS_OF_AGENT
        if has_enough or sum(map(len, calls.values())) >= _MOST_CALLS:
            break
    return calls


def _diagnosed(store: Store, turns: Sequence[_Turn], prices: Prices, renamed: Mapping[str, str]) -> Diagnosed:
    """A session's turns may be on different sides, so a finding counts only if it is in a sampled one."""
    by_session: defaultdict[tuple[str, int], set[int]] = defaultdict(set)
    for turn in turns:
        by_session[turn.session_id, turn.events].add(turn.id)
    diagnosed, room = Diagnosed(is_all=len(turns) < _TURNS), _DIAGNOSED_EVENTS
    for (session_id, events), own in by_session.items():
        diagnosed.is_all &= room > 0 and events <= _EVENTS_OF_SESSION
        if room <= 0:
            break
        room -= min(events, _EVENTS_OF_SESSION)
        findings = diagnose(session_id, evidence_of(store, session_id, prices, range(_EVENTS_OF_SESSION)))
        turn_of = "SELECT turn FROM span_rows WHERE id = ?"
        diagnosed.add((each for each in findings if own & {0, store.value(turn_of, each.step_id)}), renamed)
    return diagnosed
