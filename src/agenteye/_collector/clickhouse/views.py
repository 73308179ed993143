"""The views, which give one current row of each thing."""

from collections.abc import Callable

from agenteye._collector.clickhouse.schema import TABLES

OPEN_WAITS = "wait_answers"  # A view that only the others read.

_STATUS_NOW = "if(r.status_until <= now64(6), r.status_after, r.status)"
_SCORE_SUMS = "sumMap(r.score_totals.1, r.score_totals.2, r.score_totals.3)"
_MEANS = f"arrayMap((total, number) -> total / number, {_SCORE_SUMS}.2, {_SCORE_SUMS}.3)"


def select(view: str, path: Callable[[str], str]) -> str:
    """A view's query. `path` gives the full name of a table or view."""
    if view == OPEN_WAITS:
        return _open_waits(path(TABLES["waits"].name))
    table, status = TABLES[view], _status(view, path(OPEN_WAITS))
    rows = f"{path(table.name)} AS r FINAL"
    if view == "sessions":
        of_parts = _of_parts(status)
        values = {name: of_parts.get(name, f"sum(r.{name})") for name in (*table.columns, "scores")}
        rows += " GROUP BY r.session_id HAVING sum(r.events) > 0"
    else:
        values = {name: status if name == "status" else f"r.{name}" for name in table.columns}
    if view == "scores":  # A later score, perhaps from another store, replaces an earlier one.
        rows += (
            " ORDER BY r.timestamp DESC, r.version DESC LIMIT 1 BY r.session_id, r.span_id, r.name, r.source"
        )
    return f"SELECT {', '.join(f'{value} AS {name}' for name, value in values.items())} FROM {rows}"


def _open_waits(waits: str) -> str:
    """In sessions with any answer, each wait that its own store has open, and whether another has its answer.

    An answer that lacks its question may also be a little earlier, by another host's clock.
    """
    # Every query of a status pays for this, so FINAL reads only the sessions with both kinds of row.
    asking = f"SELECT session_id FROM {waits} WHERE closer_id IS NULL AND NOT removed"
    sessions = (
        f"SELECT session_id FROM {waits} WHERE closer_id IS NOT NULL AND session_id GLOBAL IN ({asking})"
    )
    same_id = "OVER (PARTITION BY session_id, kind, name)"
    return f"""SELECT session_id, id, turn_id,
        ifNull(answered_at > ifNull(asked_again_at, started_at), 0)
        OR ifNull(asked_again_at IS NULL AND lone_answer_at > started_at - INTERVAL 1 MINUTE, 0)
        AS is_answered
    FROM (
        SELECT session_id, id, turn_id, started_at, asked_again_at, closer_id,
            maxIf(ended_at, closer_id IS NOT NULL) {same_id} AS answered_at,
            maxIf(ended_at, opener_id IS NULL) {same_id} AS lone_answer_at
        FROM {waits} FINAL WHERE session_id GLOBAL IN ({sessions})
    ) WHERE closer_id IS NULL"""


def _status(view: str, open_waits: str) -> str:
    """A row's status by the clock, and by the answers that other stores have sent."""

    def answered(value: str, column: str) -> str:
        with_all_answered = f"SELECT {column} FROM {open_waits} GROUP BY {column} HAVING min(is_answered)"
        return f"{value} GLOBAL IN ({with_all_answered})"

    resumed = "if(ifNull(r.active_until > now64(6), 0), 'running', r.status_after)"
    wait = answered("r.id", "id"), "'success'"
    session = f"r.status = 'waiting' AND {answered('r.session_id', 'session_id')}", resumed
    turn = (
        f"r.status = 'waiting' AND {answered('r.id', 'turn_id')}",
        f"if(r.ended_to_wait, 'success', {resumed})",
    )
    cases = {"waits": wait, "spans": wait + session, "turns": turn, "sessions": session}.get(view, ())
    return f"multiIf({', '.join(cases)}, {_STATUS_NOW})"


def _of_parts(status: str) -> dict[str, str]:
    """How a session's columns follow from its parts'. The others are sums. A part may have only scores."""

    def of_latest(value: str) -> str:
        return f"argMaxIf(tuple({value}), r.last_event_at, r.events > 0).1"  # Alone, a NULL would be skipped.

    of_first = ("environment", "agent_id", "goal", "fields")
    return {
        "session_id": "r.session_id",
        "status": f"if(max({status} = 'waiting'), 'waiting', {of_latest(status)})",
        **{name: f"argMinIf(r.{name}, r.started_at, r.events > 0)" for name in of_first},
        "waiting_since": f"maxIf(r.waiting_since, r.status != 'waiting' OR {status} = {_STATUS_NOW})",
        "outcome": of_latest("r.outcome"),
        "started_at": "minIf(r.started_at, r.events > 0)",
        "last_event_at": "maxIf(r.last_event_at, r.events > 0)",
        "cost_usd": "if(sum(r.cost_usd) > 0 OR count(r.cost_usd) = count(), sum(r.cost_usd), NULL)",
        "scores": f"toJSONString(mapFromArrays({_SCORE_SUMS}.1, {_MEANS}))",
    }
