"""Know whether this process has a step open, since its timestamps must not go back until then."""

from agenteye._base import clock, fork
from agenteye._model.vocabulary import CLOSES, OPENS, WAITS, Event
from agenteye._record.durations import MOST_OPEN, forget_oldest, waits

AGENT_EVENTS = frozenset({"agent_start", "agent_end"})
_CALL_OPENERS = frozenset(type_ for type_, kind in OPENS.items() if kind not in WAITS) - AGENT_EVENTS
_CALL_CLOSERS = frozenset(type_ for type_, kind in CLOSES.items() if kind not in WAITS) - AGENT_EVENTS
_LONGEST_WAIT_NS = 3600 * 10**9  # An older one has most likely been answered in another process.

# How many agents and calls each session has open. Calls inside an agent are not counted, since one that
# raised never gets its closer, and the agent's end closes it anyway.
open_agents: dict[str, int] = {}
_open_calls: dict[str, int] = {}


def count_agent(event: Event) -> None:
    """Note an `agent_start` or an `agent_end`."""
    session_id = event["session_id"]
    if event["type"] == "agent_start":
        open_agents[session_id] = open_agents.get(session_id, 0) + 1
        if len(open_agents) > MOST_OPEN:
            forget_oldest(open_agents)
    elif (others := open_agents.pop(session_id, 1) - 1) > 0:
        open_agents[session_id] = others
    else:
        waits.is_closing = False
        if _open_calls:
            _open_calls.pop(session_id, None)


def count_call(event: Event) -> None:
    """Note any other event, in a session with no open agent."""
    waits.is_closing = False
    session_id = event["session_id"]
    if event["type"] in _CALL_OPENERS:
        _open_calls[session_id] = _open_calls.get(session_id, 0) + 1
        if len(_open_calls) > MOST_OPEN:
            forget_oldest(_open_calls)
    elif event["type"] in _CALL_CLOSERS:
        others = _open_calls.pop(session_id, 1) - 1
        if others > 0:
            _open_calls[session_id] = others


def _is_any_open() -> bool:
    return bool(open_agents or _open_calls) or waits.is_closing or waits.any_younger_than(_LONGEST_WAIT_NS)


clock.never_go_back_while(_is_any_open)
fork.in_child(open_agents.clear)
fork.in_child(_open_calls.clear)
