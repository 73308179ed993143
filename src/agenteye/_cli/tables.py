"""The columns of each command's table."""

from collections.abc import Sequence
from operator import itemgetter

from agenteye._analysis.gist import in_brief
from agenteye._base.wording import cost_text, count_text, duration_text, one_line
from agenteye._cli.output import KIND_COLOURS, STATUS_COLOURS, Column
from agenteye._store.queries.sessions import waiting_ms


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
_COST = _if_models(Column("COST", cost_text, numeric=True))

SESSIONS = [
    _SESSION,
    Column("START (UTC)", lambda row: row["started_at"][5:16].replace("T", " ")),
    _STATUS,
    _count("TURNS", "turns")._replace(spare=True),
    _duration("WORKED", "duration_ms"),
    Column("WAITED", lambda row: duration_text(waiting_ms(row) or None), numeric=True),
    Column(
        "TOKENS",
        lambda row: count_text(row["input_tokens"] + row["output_tokens"] or None),
        numeric=True,
        spare=True,
    ),
    _COST,
    Column("ERRORS", lambda row: count_text(row["errors"] or None), numeric=True, colour=lambda _: "red"),
    _text("GOAL", "goal", least=8),
]

TREE = [
    _duration("AT", "offset_ms"),
    Column("STEP", itemgetter("step"), least=30, colour=lambda row: KIND_COLOURS.get(row["kind"])),
    _duration("TOOK", "duration_ms"),
    _STATUS._replace(
        text=lambda row: "" if row["status"] == "success" and row["kind"] != "agent" else row["status"]
    ),
    Column("DETAIL", itemgetter("detail"), least=12),
]

WAITS = [
    _SESSION,
    _text("AGENT", "agent_id", least=8),
    _text("ID", "input_id", least=8)._replace(spare=True),
    _duration("AGE", "age_ms"),
    _text("OPTIONS", "options", least=16),
    _text("REASON", "reason", least=8)._replace(spare=True),
    _text("PROMPT", "prompt", least=24),
]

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
