"""Tell a session's steps as a framework that follows the GenAI conventions would."""

from agenteye._base.quantities import parse_time
from agenteye._model.sessions.pairing import Pairing
from agenteye._spans.finished import events_from_spans
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.outbound import to_span


def through_spans(events):
    pairing = Pairing()
    steps = list(dict.fromkeys(map(pairing.add, events)))
    ids = {step: f"{number:016x}" for number, step in enumerate(steps, 1)}
    spans = [_span(step, ids) for step in steps if step.kind in ("agent", "model", "tool")]
    return list(events_from_spans(spans, content=True))


def _span(step, ids):
    draft = to_span(step.opener, step.closer, content=True)
    told = draft.attributes | draft.content
    start_ns, end_ns = (
        parse_time((it or step.opener)["timestamp"]) * 1000 for it in (step.opener, step.closer)
    )
    attributes = {key: value for key, value in told.items() if not key.startswith("agenteye.")}
    where = "1" * 32, ids[step], ids.get(step.parent)
    return ForeignSpan(draft.name, "framework", *where, start_ns, attributes, end_ns, failed=draft.failed)
