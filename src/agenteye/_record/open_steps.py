"""Know whether this process has a step open, since its timestamps must not go back until then."""

from agenteye._base import clock, fork
from agenteye._model.vocabulary import CLOSES, OPENS, WAITS
from agenteye._record.durations import MOST_OPEN, forget_oldest, waits

AGENT_EVENTS = frozenset({"agent_start", "agent_end"})
_CALL_OPENERS = frozenset(type_ for type_, kind in OPENS.items() if kind not in WAITS) - AGENT_EVENTS
_CALL_CLOSERS = frozenset(type_ for type_, kind in CLOSES.items() if kind not in WAITS) - AGENT_EVENTS
_LONGEST_WAIT_NS = 3600 * 10**9  # An older one has most likely been answered in another process.

# By session, how many are open. Calls count only outside agents, whose end also ends a call that raised.
open_agents: dict[str, int] = {}
_open_calls: dict[str, int] = {}


def count_step(session_id: str, type_: str) -> None:
    """Note an event. One in a session with an open agent may be skipped, unless it is of `AGENT_EVENTS`."""
    waits.is_closing = False
    table = open_agents if type_ in AGENT_EVENTS else _open_calls
    if type_ == "agent_start" or type_ in _CALL_OPENERS:
        table[session_id] = table.get(session_id, 0) + 1
        if len(table) > MOST_OPEN:
            forget_oldest(table)
    elif type_ == "agent_end" or type_ in _CALL_CLOSERS:
        still_open = table.pop(session_id, 0) - 1
        if still_open > 0:
            table[session_id] = still_open
        elif _open_calls:
            _open_calls.pop(session_id, None)


def _is_any_open() -> bool:
    return bool(open_agents or _open_calls) or waits.is_closing or waits.any_younger_than(_LONGEST_WAIT_NS)


clock.never_go_back_while(_is_any_open)
fork.in_child(open_agents.clear)
fork.in_child(_open_calls.clear)
