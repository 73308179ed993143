"""The tools. Their docstrings are what the model reads, and their keyword-only parameters what it passes.

Each gives its rows from the page's offset on. One that has `**filters` is offered with every filter.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, Literal, Unpack

from agenteye._analysis.comparison_text import shortened_change
from agenteye._analysis.findings.finding import by_cause
from agenteye._analysis.gist import step_line
from agenteye._base.encoding import text_of
from agenteye._base.errors import UserError
from agenteye._explorer import Explorer
from agenteye._mcp.answers import Row, RowRange, shortened
from agenteye._model.rows import as_dict
from agenteye._model.vocabulary import ENVELOPE, Event
from agenteye.read import FilterKeywords, Finding, SpanRow

Tool = Callable[..., Iterable[Row]]

_WIDTH = 300  # Of a value in a list.
_PART = 900  # Of a step's value. It fits into an answer even if every character is escaped.
_MOST_EXAMPLES = 5
_KEPT_IF_UNKNOWN = ("cost_usd", "wasted_usd", "a", "b")
_SESSION_COLUMNS = (
    *("session_id", "status", "outcome", "agent_id", "goal", "started_at", "duration_ms", "turns"),
    *("model_calls", "tool_calls", "errors", "cost_usd", "calls_without_price", "calls_without_usage"),
    *("scores", "fields"),
)
_STEP_COLUMNS = "id", "parent_id", "agent_id", "kind", "name", "status", "duration_ms", "error"
_ENTRY_COLUMNS = "step_id", "agent_id", "label", "text"


def sessions(
    reader: Explorer,
    page: RowRange,
    *,
    sort: str = "started",
    reverse: bool = False,
    **filters: Unpack[FilterKeywords],
) -> Iterable[Row]:
    """List sessions, newest first, or largest first by `sort`: duration, cost, tokens, errors, turns,
    a score or a custom field."""
    rows = reader.iter_sessions(
        sort=sort, reverse=reverse, limit=page.limit + 1, offset=page.offset, **filters
    )
    return (_brief(row, _SESSION_COLUMNS) for row in rows)


def session(
    reader: Explorer,
    page: RowRange,
    *,
    session_id: str,
    view: Literal["steps", "transcript", "context"] = "steps",
    search: str = "",
    failed: bool = False,
) -> Iterable[Row]:
    """One session, by its id, the start of a random id, or "last". `steps` gives its totals and then its
    steps, or only those that `failed` or brought in the text of `search`. `transcript` gives what was said,
    each message once. `context` gives what filled its prompts."""
    found = reader.session(session_id)
    if view != "steps" and (search or failed):
        raise UserError("`search` and `failed` choose steps. Leave out `view`.")
    if view == "transcript":
        entries = _from_offset(reader.iter_transcript(found.session_id), page)
        return (_brief(entry, _ENTRY_COLUMNS) for entry in entries)
    if view == "context":
        return map(_brief, _from_offset(reader.findings.context_shares(found.session_id), page))
    if search or failed:
        chosen = reader.iter_spans(
            session=[found.session_id], search=search, failed=failed, limit=page.limit + 1, offset=page.offset
        )
        return _step_rows(reader, chosen)
    steps = reader.iter_tree(found.session_id, limit=page.limit + 1, offset=max(page.offset - 1, 0))
    return chain([] if page.offset else [_brief(found)], _step_rows(reader, steps))


def step(reader: Explorer, page: RowRange, *, session_id: str, step_id: int | str) -> Iterable[Row]:
    """One step in full, by its id or span_id: its figures, then each field of its closing and its opening
    event. A request's messages come last, newest first. A long value comes in numbered parts."""
    span, opener, closer = reader.step(session_id, step_id)
    fields = chain.from_iterable(_field_rows(event) for event in (closer, opener) if event)
    return _from_offset(chain([_brief(span)], fields), page)


def errors(
    reader: Explorer, page: RowRange, *, group: str = "", **filters: Unpack[FilterKeywords]
) -> Iterable[Row]:
    """Failures by cause, largest group first, each with examples. With `group`, that group's failed steps."""
    if not group:
        return map(_brief, _from_offset(reader.errors(limit=page.end, **filters), page))
    members = reader.iter_spans(
        error_group=group, sort="started", limit=page.limit + 1, offset=page.offset, **filters
    )
    return (_brief(span, ("session_id", "started_at", *_STEP_COLUMNS)) for span in members)


def stats(
    reader: Explorer, page: RowRange, *, by: str = "kind,name", **filters: Unpack[FilterKeywords]
) -> Iterable[Row]:
    """Calls, failures, latency, tokens, cost and scores, grouped `by` a comma-separated list of: kind, name,
    model, tool, hook, agent, environment, session, hour, day, week, month and custom fields.
    "" gives the totals."""
    rows = _from_offset(reader.stats(by, limit=page.end, **filters), page)
    return (row.group | _brief(row) for row in rows)


def diagnose(
    reader: Explorer, page: RowRange, *, session_id: str = "", **filters: Unpack[FilterKeywords]
) -> Iterable[Row]:
    """What went wrong, why, and what it cost: tool loops, broken or unused prompt caches, bloated contexts,
    truncated replies and processes that died. One row for each cause, costliest first, with a fix and a step
    to open. With `session_id`, the causes in that session."""
    if session_id:
        filters["session"] = [reader.session(session_id).session_id]
    causes = by_cause(reader.findings.diagnosis(**filters).findings)
    return (
        _brief(cause, ("kind", "sessions", "wasted_usd", "calls_without_price")) | _example(cause.example)
        for cause in _from_offset(causes, page)
    )


def compare(
    reader: Explorer,
    page: RowRange,
    *,
    field: str = "",
    a: str | bool | int | float | None = None,
    b: str | bool | int | float | None = None,
    at: str = "",
    pair_by: str = "",
    **filters: Unpack[FilterKeywords],
) -> Iterable[Row]:
    """Compare the turns where a `field`, such as release, is `a` with those where it is `b`, or those before
    the time `at` with those after. Each score and figure gets a 95% interval, a verdict, and what accounts
    for a clear change. With `pair_by`, each value of that field is one case, run on both sides.
    Then come the prompt lines, tools, models, parameters and findings that only one side has."""
    rows = reader.compare(field or None, a, b, at=at or None, pair_by=pair_by or None, **filters)
    changes = reader.changes(field or None, a, b, at=at or None, **filters)
    return map(_brief, _from_offset([*rows, *map(shortened_change, changes)], page))


def sql(reader: Explorer, page: RowRange, *, query: str) -> Iterable[Row]:
    """One read-only SQLite statement over the views sessions, turns, spans (steps), scores and events.
    `PRAGMA table_info(spans)` lists a view's columns. `fields`, `scores` and `events.line` are JSON, as in
    `json_extract(fields, '$.tenant_id')`. Times are ISO 8601 text in UTC."""
    return _from_offset(reader.iter_sql(query, limit=page.end), page)


TOOLS: tuple[Tool, ...] = sessions, session, step, errors, stats, diagnose, compare, sql


def _from_offset(rows: Iterable[Any], page: RowRange) -> Iterator[Any]:
    return islice(rows, page.offset, page.end)


def _brief(row: object, columns: Iterable[str] | None = None) -> Row:
    """Its columns that have a value, each in short."""
    values = as_dict(row)
    return {
        name: _in_short(values[name])
        for name in columns or values
        if values[name] not in (None, "", [], {}) or name in _KEPT_IF_UNKNOWN
    }


def _in_short(value: Any) -> Any:
    if isinstance(value, list):
        return value[:_MOST_EXAMPLES]
    return float(f"{value:.7g}") if isinstance(value, float) else shortened(value, _WIDTH)


def _example(finding: Finding) -> Row:
    return _brief(finding, ("summary", "fix", "session_id", "step_id"))


def _step_rows(reader: Explorer, spans: Iterable[SpanRow]) -> Iterator[Row]:
    for found in reader.with_events(spans):
        yield _brief(found.span, _STEP_COLUMNS) | {"detail": step_line(as_dict(found.span), found.events)}


def _field_rows(event: Event) -> Iterator[Row]:
    values = {name: value for name, value in event.items() if name not in ENVELOPE}
    if values.get("messages") and isinstance(values["messages"], list):
        messages = reversed(list(enumerate(values.pop("messages"))))
        values |= {f"messages[{place}]": message for place, message in messages}
    for name, value in values.items():
        row = {"field": shortened(f"{event['type']}.{name}", _WIDTH)}
        text = text_of(value)
        starts = range(0, len(text), _PART)
        if len(starts) <= 1:
            yield row | {"value": value}
            continue
        for number, start in enumerate(starts, 1):
            yield row | {"part": f"{number} of {len(starts)}", "value": text[start : start + _PART]}
