"""The columns of each command's table."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from operator import itemgetter

from agenteye._analysis.gist import in_brief
from agenteye._base.quantities import micros_of, parse_zone, time_in
from agenteye._base.wording import cost_text, count_text, duration_text, one_line
from agenteye._cli.output import KIND_COLOURS, STATUS_COLOURS, Column, Row
from agenteye._model.rows import SessionRow

_MOST_SCORES = 20  # Columns for them, in a list.


def status_text(status: str, outcome: str | None) -> str:
    """With the agent's own word for how it ended, where that says more."""
    return f"{status} ({one_line(outcome, 40)})" if outcome else status


class Clock:
    """Writes the rows' times in the zone that `--tz` names."""

    def __init__(self, tz: str | tzinfo | None) -> None:
        self._zone = parse_zone(tz or UTC)
        self.name = str(self._zone or "local")

    def short(self, timestamp: str) -> str:
        return f"{self._time(timestamp):%m-%d %H:%M}"

    def precise(self, micros: int) -> str:
        return time_in(self._zone, micros).isoformat(" ", "milliseconds")[5:23]

    def full(self, timestamp: str) -> str:
        return f"{self._time(timestamp):%Y-%m-%d %H:%M:%S %Z}"

    def _time(self, timestamp: str) -> datetime:
        return time_in(self._zone, micros_of(timestamp))


def _time(title: str, key: str, tz: str | tzinfo | None) -> Column:
    clock = Clock(tz)
    return Column(f"{title} ({clock.name})", lambda row: clock.short(row[key]))


def _text(title: str, key: str, least: int | None = None) -> Column:
    return Column(title, lambda row: "" if row[key] is None else in_brief(row[key]), least=least)


def _count(title: str, key: str) -> Column:
    return Column(title, lambda row: count_text(row[key]), numeric=True)


def _duration(title: str, key: str) -> Column:
    return Column(title, lambda row: duration_text(row[key]), numeric=True)


def _if_models(column: Column) -> Column:
    return column._replace(text=lambda row: column.text(row) if row["model_calls"] else "")


_SESSION = Column("SESSION", itemgetter("session_id"), least=12)
_STATUS = Column("STATUS", itemgetter("status"), colour=lambda row: STATUS_COLOURS.get(row["status"]))
_OUTCOME = _STATUS._replace(text=lambda row: status_text(row["status"], row["outcome"]))
_COST = _if_models(Column("COST", cost_text, numeric=True))
_WHAT = Column("STEP", lambda row: one_line(f"{row['kind']} {row['name']}", 80), least=12)
_STEP_ID = Column("ID", lambda row: str(row["id"]), numeric=True)
_TOKENS = Column(
    "TOKENS",
    lambda row: count_text(row["input_tokens"] + row["output_tokens"] or None),
    numeric=True,
    spare=True,
)
_ERRORS = Column(
    "ERRORS", lambda row: count_text(row["errors"] or None), numeric=True, colour=lambda _: "red"
)


def _score(name: str) -> Column:
    return Column(
        name.upper(), lambda row: f"{row['scores'][name]:.4g}" if name in row["scores"] else "", numeric=True
    )


def _spare_scores(names: Sequence[str]) -> list[Column]:
    return [_score(name)._replace(spare=True) for name in names[:_MOST_SCORES]]


def sessions(tz: str | tzinfo | None, scores: Sequence[str]) -> list[Column]:
    return [
        _SESSION,
        _time("START", "started_at", tz),
        _OUTCOME,
        _count("TURNS", "turns")._replace(spare=True),
        _duration("WORKED", "duration_ms"),
        Column(
            "WAITED", lambda row: duration_text(SessionRow(**row).waiting_ms_to_now or None), numeric=True
        ),
        _TOKENS,
        _COST,
        _ERRORS,
        *_spare_scores(scores),
        _text("GOAL", "goal", least=8),
    ]


def turns(tz: str | tzinfo | None, scores: Sequence[str]) -> list[Column]:
    return [
        _SESSION,
        _STEP_ID,
        _time("START", "started_at", tz)._replace(spare=True),
        _OUTCOME,
        _duration("WORKED", "duration_ms"),
        _TOKENS,
        _COST,
        _ERRORS._replace(spare=True),
        *_spare_scores(scores),
        _text("INPUT", "input", least=12),
        _text("OUTPUT", "output", least=12),
    ]


def score_summary(rows: Sequence[Row]) -> list[Column]:
    """For rows of stats: a column for each score, with its mean and count, or its categories."""

    def column(name: str) -> Column:
        return Column(name.upper(), lambda row: score_text(row, name), least=max(20, len(name)))

    return list(map(column, sorted({name for row in rows for name in row["score_counts"]})))


def score_text(row: Row, name: str) -> str:
    categories = Counter(row["categories"].get(name, {}))
    parts = [f"{category} {count:,}" for category, count in categories.most_common()]
    if name in row["scores"]:
        parts.insert(0, f"{row['scores'][name]:.4g} (of {row['score_counts'][name] - categories.total():,})")
    return ", ".join(parts)


def error_groups(tz: str | tzinfo | None) -> list[Column]:
    return [
        _text("GROUP", "group"),
        _count("COUNT", "count"),
        _count("SESSIONS", "sessions"),
        _time("FIRST", "first_at", tz)._replace(spare=True),
        _time("LAST", "last_at", tz),
        _WHAT,
        _text("ERROR", "error", least=24),
    ]


def failures(tz: str | tzinfo | None) -> list[Column]:
    return [_SESSION, _STEP_ID, _time("START", "started_at", tz), _WHAT, _text("ERROR", "error", least=24)]


TREE = [
    _STEP_ID._replace(spare=True),
    _duration("AT", "offset_ms"),
    Column("STEP", itemgetter("step"), least=30, colour=lambda row: KIND_COLOURS.get(row["kind"])),
    _duration("TOOK", "duration_ms"),
    _STATUS._replace(
        text=lambda row: "" if row["status"] == "success" and row["kind"] != "agent" else row["status"]
    ),
    Column("DETAIL", itemgetter("detail"), least=12),
]


def _wait_state(row: Row) -> str:
    """Empty for the usual case, an open question."""
    return "expired" if row["status"] == "expired" else "paused" if row["kind"] == "pause" else ""


WAITS = [
    _SESSION,
    _text("AGENT", "agent_id", least=8),
    _text("ID", "input_id", least=8)._replace(spare=True),
    _duration("AGE", "age_ms"),
    Column("STATE", _wait_state, colour=lambda row: STATUS_COLOURS.get(row["status"])),
    _text("OPTIONS", "options", least=16),
    _text("REASON", "reason", least=8)._replace(spare=True),
    Column("PROMPT", lambda row: " → ".join(map(one_line, row["prompts"])), least=24),
]


def decisions(tz: str | tzinfo | None) -> list[Column]:
    clock = Clock(tz)
    return [
        Column("WHEN", lambda row: clock.full(row["decided_at"] or row["asked_at"])),
        _SESSION,
        _text("DECISION", "decision"),
        Column("WHO", _deciders, least=16),
        _duration("TOOK", "duration_ms"),
        _text("STEP", "step", least=8),
        _text("PROMPT", "prompt", least=12),
        _text("RESPONSE", "response", least=12),
        _text("REASON", "reason", least=8)._replace(spare=True),
    ]


def _deciders(row: Row) -> str:
    if row["kind"] == "denial" and row["who"] is None:
        return f"hook {one_line(row['name'])}"
    is_pending = row["kind"] == "question" and row["decision"] not in ("answered", "approved", "denied")
    who = one_line(row["who"] or ("" if is_pending else "(not recorded)"))
    return f"{who} → {one_line(row['resumed_by'])}" if row["resumed_by"] else who


CALLS = [
    _count("CALLS", "calls"),
    Column("FAILED", lambda row: f"{row['failure_rate']:.1%}", numeric=True),
    _duration("P50", "p50_ms"),
    _duration("P95", "p95_ms"),
    _duration("P99", "p99_ms"),
]

USAGE = [
    _if_models(_count("FRESH", "fresh_tokens")),
    _if_models(_count("CACHE RD", "cache_read_tokens")),
    _if_models(_count("CACHE WR", "cache_write_tokens")),
    _if_models(_count("OUT", "output_tokens")),
    _COST,
]


def group_column(name: str) -> Column:
    return Column(name.upper(), lambda row: "-" if row[name] in (None, "") else one_line(row[name]), least=20)


def plain_columns(names: Sequence[str]) -> list[Column]:
    """For rows of any shape."""

    def column(name: str) -> Column:
        return Column(
            name,
            lambda row: "NULL" if row[name] is None else one_line(row[name], 2000),
            least=max(20, len(name)),
        )

    return list(map(column, names))
