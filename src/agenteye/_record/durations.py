"""Remember when open calls and waits began, in bounded memory, to give their closers a `duration_ms`."""

from itertools import islice
from time import monotonic_ns
from typing import Any, NamedTuple

from agenteye._model.vocabulary import CLOSES, OPENS, PAIR_ID, SPAN_IDS, Event

MOST_OPEN = 20_000  # Entries in each table. A closer whose opener was dropped gets no duration.


def milliseconds_since(start_ns: int) -> int:
    return (monotonic_ns() - start_ns + 500_000) // 1_000_000


def forget_oldest(table: dict[Any, Any]) -> None:
    """Make room in a full table. Many go at once, since finding the first key slows as keys are removed."""
    for key in islice(list(table), len(table) // 4):
        table.pop(key, None)


class Stopwatch:
    """The open calls of one kind."""

    def __init__(self) -> None:
        self._starts: dict[tuple[str, str], dict[str, int]] = {}  # By session and call, then by agent.

    def start(self, opener: Event, call_id: str) -> None:
        own = {opener["agent_id"]: monotonic_ns()}
        by_agent = self._starts.setdefault((opener["session_id"], call_id), own)
        if by_agent is not own:
            by_agent.update(own)
            if len(by_agent) > MOST_OPEN:
                forget_oldest(by_agent)
        elif len(self._starts) > MOST_OPEN:
            forget_oldest(self._starts)

    def stop(self, closer: Event, call_id: str) -> None:
        key = closer["session_id"], call_id
        try:
            by_agent = self._starts[key]
            start = by_agent.pop(closer["agent_id"], None) or by_agent.popitem()[1]
            closer["duration_ms"] = milliseconds_since(start)
            if not by_agent:
                del self._starts[key]
        except KeyError:  # We saw no opener, or another thread has just closed it.
            pass


class Wait(NamedTuple):
    start_ns: int
    span_ids: dict[str, str]
    question: int | None = None  # A hash of a scope's prompt.


WaitKey = tuple[str, str]  # The kind and its id.


class Waits:
    """Open human waits and pauses. They are kept by session, because a carrier takes them along."""

    def __init__(self) -> None:
        self._sessions: dict[str, dict[WaitKey, dict[str, Wait]]] = {}  # Then by agent.
        self._newest_ns = 0
        self.is_closing = False  # From stop() until the closer has its timestamp.

    def start(self, opener: Event, recorded: Event) -> None:
        kind = OPENS[opener["type"]]
        span_ids = {name: recorded[name] for name in SPAN_IDS if isinstance(recorded.get(name), str)}
        key = kind, opener[PAIR_ID[kind]]
        self.add(opener["session_id"], key, opener["agent_id"], Wait(monotonic_ns(), span_ids))

    def add(self, session_id: str, key: WaitKey, agent_id: str, wait: Wait) -> None:
        """Note an open wait. One that is repeated keeps its first start."""
        by_key = self._sessions.setdefault(session_id, {})
        by_agent = by_key.setdefault(key, {})
        by_agent.setdefault(agent_id, wait)
        self._newest_ns = max(self._newest_ns, wait.start_ns)
        for table in self._sessions, by_key, by_agent:
            if len(table) > MOST_OPEN:
                forget_oldest(table)

    def stop(self, closer: Event) -> dict[str, str] | None:
        """Give a closer its duration, and return the span ids of its wait, if it had any."""
        kind = CLOSES[closer["type"]]
        session_id, key = closer["session_id"], (kind, closer[PAIR_ID[kind]])
        try:
            by_key = self._sessions[session_id]
            by_agent = by_key[key]
            wait = by_agent.pop(closer["agent_id"], None) or by_agent.popitem()[1]
        except KeyError:
            return None
        if not by_agent:
            by_key.pop(key, None)
        if not by_key:
            self._sessions.pop(session_id, None)
        self.is_closing = True
        closer["duration_ms"] = milliseconds_since(wait.start_ns)
        return wait.span_ids if "span_id" in wait.span_ids else None

    def find(self, session_id: str, key: WaitKey, agent_id: str) -> Wait | None:
        return self._sessions.get(session_id, {}).get(key, {}).get(agent_id)

    def any_younger_than(self, age_ns: int) -> bool:
        """Whether some wait is open, and the newest of all began a short while ago."""
        return bool(self._sessions) and monotonic_ns() - self._newest_ns < age_ns

    def of_session(self, session_id: str) -> list[tuple[WaitKey, str, Wait]]:
        by_key = self._sessions.get(session_id, {}).copy()
        return [(key, *entry) for key, by_agent in by_key.items() for entry in by_agent.copy().items()]


tools = Stopwatch()
hooks = Stopwatch()
waits = Waits()
