"""The statuses that users see, as SQL over `session_rows s`, `turn_rows t` and `span_rows p`.

A row's own `status` is what its events say, and holds for good. Whatever also depends on the time, or on
which processes are alive, is decided here alone. `now` is an expression for the time.
"""

from agenteye._base.quantities import DAY, HOUR

SILENCE_LIMIT = HOUR  # An open session or call that is silent for longer is unfinished.
WAIT_LIMIT = 30 * DAY  # An open wait that is older has expired.

NOW = "(strftime('%s', 'now') * 1000000)"
IN_THE_END = str(2**62)  # As `now`, it gives what a status will become if nothing more is recorded.
WAITS = "('human', 'pause')"


def died(step: str) -> str:
    """Whether a step's process died with the step open, and had not itself given the step up before."""
    return f"""({step}.status IN ('open', 'unfinished') AND {step}.kind NOT IN {WAITS} AND EXISTS (
        SELECT 1 FROM event_rows opened JOIN writers w ON w.id = opened.writer
        WHERE opened.id = {step}.opener AND w.died AND NOT EXISTS (
            SELECT 1 FROM event_rows ending
            WHERE ending.session = {step}.session AND ending.at = {step}.ended_at AND ending.writer = w.id
        )))"""


def _open_steps(turn: str) -> str:
    return f"span_rows o WHERE o.session = s.key AND o.turn = {turn} AND o.status = 'open'"


def all_died(turn: str) -> str:
    """Whether a turn has open work, and none of it is in a process that may be alive."""
    return f"(SELECT min({died('o')}) FROM {_open_steps(turn)} AND o.kind NOT IN {WAITS})"


NEWEST_WAIT = f"(SELECT max(o.started_at) FROM {_open_steps('t.id')} AND o.kind IN {WAITS})"


def of_session(now: str = NOW) -> str:
    return f"""CASE
    WHEN s.waiting_since > {now} - {WAIT_LIMIT} THEN 'waiting'
    WHEN s.status NOT IN ('running', 'waiting') THEN s.status
    WHEN s.status = 'waiting' OR s.last_at < {now} - {SILENCE_LIMIT} OR {all_died("s.latest_turn")}
        THEN 'unfinished'
    ELSE 'running' END"""


def of_turn(now: str = NOW) -> str:
    """One that ended as `waiting` is a success once its waits are answered and a later turn has begun."""
    return f"""CASE
    WHEN s.waiting_since AND {NEWEST_WAIT} > {now} - {WAIT_LIMIT} THEN 'waiting'
    WHEN t.status NOT IN ('running', 'waiting') THEN t.status
    WHEN t.id = s.latest_turn AND (t.status = 'waiting' OR s.paused_at) THEN {of_session(now)}
    WHEN t.status = 'waiting' THEN iif({NEWEST_WAIT}, 'unfinished', 'success')
    WHEN t.last_at < {now} - {SILENCE_LIMIT} OR {all_died("t.id")} THEN 'unfinished'
    ELSE 'running' END"""


def of_span(now: str = NOW) -> str:
    return f"""CASE
    WHEN p.status != 'open' THEN p.status
    WHEN p.kind IN {WAITS} THEN iif(p.started_at > {now} - {WAIT_LIMIT}, 'waiting', 'expired')
    WHEN {died("p")} THEN 'unfinished'
    WHEN p.kind = 'agent' AND s.waiting_since > {now} - {WAIT_LIMIT} THEN 'waiting'
    ELSE iif(s.last_at < {now} - {SILENCE_LIMIT}, 'unfinished', 'running') END"""
