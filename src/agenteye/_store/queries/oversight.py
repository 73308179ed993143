"""Every decision that a person, or a hook on their behalf, made about a run.

Who decided, and what, is read from the events themselves, since those are what a seal protects.
"""

from collections.abc import Iterator
from typing import Any

from agenteye._base.encoding import optional_text, text_of
from agenteye._model.filters import Filters
from agenteye._model.rows import DecisionRow, SpanRow, StepEvents
from agenteye._store.database import Store
from agenteye._store.derived import DECIDED_AT, IS_DECISION
from agenteye._store.queries.filters import for_spans
from agenteye._store.queries.spans import spans_by_id, with_events
from agenteye._store.queries.waits import options_of
from agenteye._store.text import read_events

_KINDS = {
    "human": "question",
    "human_input": "question",
    "pause": "pause",
    "agent_resume": "pause",
    "human_pause": "pause",
    "human_interrupt": "interrupt",
    "hook": "denial",
}
_FURTHER_ANSWERS = ("human_input", "agent_resume")  # Steps inside a wait that was already closed.
_ASKED_AGAIN = """
    SELECT later.closer FROM span_rows p JOIN span_rows later ON later.session = p.session
    WHERE p.id = ? AND later.parent = p.id AND later.kind = 'human_wait' AND later.started_at <= ?
    ORDER BY later.started_at, later.id"""
_NEXT_WORK = """
    SELECT min(later.started_at) FROM span_rows p JOIN span_rows later ON later.session = p.session
    WHERE p.id = ? AND later.started_at > p.ended_at AND later.kind NOT IN ('human_pause', 'error')"""


def list_decisions(
    store: Store, filters: Filters, *, limit: int | None = None, offset: int = 0
) -> Iterator[DecisionRow]:
    where = for_spans(store, filters)
    where.add(IS_DECISION)
    query = f"SELECT id FROM span_rows p WHERE {where} ORDER BY {DECIDED_AT} DESC, id DESC"
    steps = with_events(store, spans_by_id(store, where.ids(query, limit, offset)))
    return (_decision(store, step) for step in steps)


def _decision(store: Store, step: StepEvents) -> DecisionRow:
    span, closer, asked = step.span, step.closer or {}, step
    if span.kind in _FURTHER_ANSWERS and (wait := _parent(store, span)):
        asked = next(with_events(store, [wait]))
    opener, kind = asked.opener or {}, _KINDS[span.kind]
    said = opener | closer
    is_resumable = asked.span.kind == "pause"
    around = _parent(store, asked.span)
    return DecisionRow(
        kind=kind,
        decision=_verdict(span, kind, closer.get("approved")),
        # A hook's `user_id` is whose session it is, and not who decided.
        who=None if kind == "denial" else optional_text((opener if is_resumable else closer).get("user_id")),
        resumed_by=optional_text(closer.get("user_id")) if is_resumable else None,
        asked_at=asked.span.started_at,
        decided_at=span.ended_at,
        duration_ms=_duration(store, span, asked.span),
        session_id=span.session_id,
        agent_id=span.agent_id,
        environment=span.environment,
        step=optional_text(said.get("at_step")) or _step_name(said, around),
        step_id=around.id if around else None,
        prompt=optional_text(opener.get("input")) if kind == "denial" else _prompts(store, asked, span),
        options=options_of(opener),
        response=optional_text(closer.get("output" if kind == "denial" else "response")),
        reason=optional_text(said.get("reason")) or span.error,
        name=asked.span.name,
        id=span.id,
    )


def _prompts(store: Store, asked: StepEvents, decided: SpanRow) -> str | None:
    """A question may have been asked again in other words, and the answer may be to any of them."""
    ids = [id_ for (id_,) in store.db.execute(_ASKED_AGAIN, (asked.span.id, decided.end or 2**62))]
    questions = [asked.opener or {}, *(event for _, _, event in read_events(store, ids))]
    prompts = (text_of(event["prompt"]) for event in questions if event.get("prompt") is not None)
    return "\nthen: ".join(dict.fromkeys(prompts)) or None


def _verdict(span: SpanRow, kind: str, approved: object) -> str:
    """An answer's `approved` tells how it went even where its words are withheld."""
    if kind == "denial" or approved is False:
        return "denied"
    if approved is True:
        return "approved"
    if kind == "interrupt":
        return "stopped"
    if span.kind == "human_pause" or (kind == "pause" and span.status == "waiting"):
        return "paused"
    if span.status == "success":
        return "answered" if kind == "question" else "resumed"
    return span.status


def _duration(store: Store, span: SpanRow, asked: SpanRow) -> float | None:
    if span.kind == "human_pause":  # A single event, which lasts until the run goes on.
        resumed_at = store.value(_NEXT_WORK, span.id)
        return (resumed_at - span.start) / 1000 if resumed_at else None
    return span.duration_ms if span is asked else (span.start - asked.start) / 1000


def _step_name(said: dict[str, Any], around: SpanRow | None) -> str | None:
    if "tool_name" in said:
        return f"tool {text_of(said['tool_name'])}"
    return f"{around.kind} {around.name}" if around else None


def _parent(store: Store, span: SpanRow) -> SpanRow | None:
    return next(spans_by_id(store, [span.parent_id]), None) if span.parent_id else None
