"""Save a session part of the way through, so that later events need not replay the earlier ones."""

from typing import Any

import orjson

from agenteye._model.sessions.echoes import Failure
from agenteye._model.sessions.intervals import Coverage
from agenteye._model.sessions.pairing import Step
from agenteye._model.sessions.session import Price, Session
from agenteye._model.sessions.span import REPLAY, Span
from agenteye._model.sessions.summary import Summary, Turn
from agenteye._model.vocabulary import PAIR_ID


def save(session: Session) -> bytes:
    waiting = [*session.pairing, *session.pairing.abandoned]
    # Parents that have ended come along, since they tie a step to its agent.
    steps: dict[Step, None] = {}
    for step in waiting:
        ancestor: Step | None = step
        while ancestor and ancestor not in steps:
            steps[ancestor] = None
            ancestor = ancestor.parent
    return orjson.dumps(
        {
            "summary": session.summary,
            "steps": [(step.state, step.kind, _ids(step)) for step in steps],
            "open": [step.state.id for step in session.pairing],
            "by_span": {span_id: step.state.id for span_id, step in session.pairing.by_span.items()},
            "abandoned": [step.state.id for step in session.pairing.abandoned],
            "recent": list(session.recent.items()),
            "unechoed": session.unechoed,
        },
        option=orjson.OPT_NON_STR_KEYS,
    )


def restore(checkpoint: bytes, price: Price) -> Session:
    """Its `spans` are those that later events can still change, as they stood then."""
    saved = orjson.loads(checkpoint)
    session = Session(_summary(saved["summary"]), price)
    open_ids = set(saved["open"])
    steps: dict[int, Step] = {}
    for values, kind, opener in sorted(saved["steps"], key=lambda step: step[0]["order"]):
        span = Span(**values)
        step = steps[span.id] = Step(kind, opener, None, steps.get(span.parent), state=span)
        session.pairing.open(step)
        if span.id not in open_ids:
            session.pairing.forget(step)
    session.pairing.by_span = {span_id: steps[id_] for span_id, id_ in saved["by_span"].items()}
    for id_ in saved["abandoned"]:
        steps[id_].abandoned = True
        session.pairing.abandoned.append(steps[id_])
    session.recent = {(kind, pair_id): Span(**values) for (kind, pair_id), values in saved["recent"]}
    session.unechoed = [Failure(**values) for values in saved["unechoed"]]
    spans = [step.state for step in (*session.pairing, *session.pairing.abandoned)]
    spans += session.recent.values()
    session.spans = {span.id: span for span in spans if span.kind != REPLAY}
    return session


def _ids(step: Step) -> dict[str, str]:
    """All that pairing reads of an opener."""
    assert step.opener is not None
    return {
        name: step.opener[name] for name in ("agent_id", "span_id", PAIR_ID[step.kind]) if name in step.opener
    }


def _summary(saved: dict[str, Any]) -> Summary:
    summary = Summary(**saved)
    summary.waited = Coverage(**saved["waited"])
    summary.outside_turns = Coverage(**saved["outside_turns"])
    turns = (Turn(**turn | {"waited": Coverage(**turn["waited"])}) for turn in saved["open_turns"].values())
    summary.open_turns = {turn.id: turn for turn in turns}
    summary.open_waits = {int(span_id): wait for span_id, wait in saved["open_waits"].items()}
    return summary
