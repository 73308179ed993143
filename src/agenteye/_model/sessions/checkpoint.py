"""Save a session part of the way through, so that later events need not derivation the earlier ones.

A checkpoint holds only what later events can still change, and no cost, so new prices leave it valid.
"""

from typing import Any

import orjson
import zstandard

from agenteye._model.sessions.derivation import REPLAYED_WAIT, Derivation
from agenteye._model.sessions.exchanges import Exchange
from agenteye._model.sessions.intervals import Coverage
from agenteye._model.sessions.pairing import Step
from agenteye._model.sessions.past import Past
from agenteye._model.sessions.repeats import FailureReport
from agenteye._model.sessions.steps import StepState
from agenteye._model.sessions.summary import OpenWait, SessionState
from agenteye._model.sessions.talk import Talk, Words
from agenteye._model.sessions.turns import Activity, TurnState
from agenteye._model.usage import Usage
from agenteye._model.vocabulary import PAIR_ID

# A dataclass's fields, in their order. Many are passed by position, as matching their names takes long.
Saved = dict[str, Any]


def save(derivation: Derivation) -> bytes:
    pairing = derivation.pairing
    # Parents that have ended come along, since they tie a step to its agent.
    steps: dict[Step, None] = {}
    for step in (*pairing, *pairing.abandoned):
        ancestor: Step | None = step
        while ancestor and ancestor not in steps:
            steps[ancestor] = None
            ancestor = ancestor.parent
    saved = {
        "session": derivation.session,
        "steps": [
            (step.state, step.kind, _ids(step), step.parent and step.parent.state.id) for step in steps
        ],
        "open": [step.state.id for step in pairing],
        "by_span": {span_id: step.state.id for span_id, step in pairing.by_span.items()},
        "abandoned": [step.state.id for step in pairing.abandoned],
        "recent": list(derivation.recent.items()),
        "orphans": derivation.orphans,
        "reported_once": derivation.reported_once,
        "failed_calls": derivation.failed_calls,
        "queued_calls": list(derivation.bills.queued.values()),
        "open_talks": list(derivation.talks.open.values()),
        "ended_talks": derivation.talks.ended,
    }
    return zstandard.compress(orjson.dumps(saved, Usage.to_row, orjson.OPT_NON_STR_KEYS), level=-1)


def restore(checkpoint: bytes, past: Past, *, is_behind: bool) -> Derivation:
    """If stored rows are ahead of it (`is_behind`), all its steps count as changed, to be written back."""
    saved = orjson.loads(zstandard.decompress(checkpoint))
    derivation = Derivation(_session(saved["session"]), past)
    pairing = derivation.pairing
    open_ids = set(saved["open"])
    steps: dict[int, Step] = {}
    states = _States()
    for values, kind, opener, parent_id in sorted(saved["steps"], key=lambda step: step[0]["position"]):
        state = states.restore(values)
        step = steps[state.id] = pairing.open(Step(kind, opener, parent=steps.get(parent_id), state=state))
        if state.id not in open_ids:
            pairing.forget(step)
    pairing.by_span = {span_id: steps[id_] for span_id, id_ in saved["by_span"].items()}
    pairing.abandoned = [steps[id_] for id_ in saved["abandoned"]]
    for step in pairing.abandoned:
        step.abandoned = True
    derivation.recent = {
        (kind, pair_id): states.restore(values) for (kind, pair_id), values in saved["recent"]
    }
    derivation.orphans = [states.restore(values) for values in saved["orphans"]]
    derivation.reported_once = [FailureReport(**values) for values in saved["reported_once"]]
    derivation.failed_calls = [states.restore(values) for values in saved["failed_calls"]]
    derivation.bills.queued = {values["bill"]: states.restore(values) for values in saved["queued_calls"]}
    derivation.talks.open = {values["turn"]: _talk(values) for values in saved["open_talks"]}
    derivation.talks.ended = [_talk(values) for values in saved["ended_talks"]]
    if is_behind:
        unsettled = [step.state for step in (*pairing, *pairing.abandoned)]
        unsettled += *derivation.recent.values(), *derivation.orphans, *derivation.failed_calls
        unsettled += derivation.bills.queued.values()
        derivation.steps.update((state.id, state) for state in unsettled if state.kind != REPLAYED_WAIT)
    return derivation


def _ids(step: Step) -> dict[str, str]:
    """All that pairing reads of an opener."""
    assert step.opener is not None
    names = "agent_id", "span_id", PAIR_ID[step.kind]
    return {name: step.opener[name] for name in names if name in step.opener}


class _States(dict[int, StepState]):
    """A step that was saved in several places becomes one object again."""

    def restore(self, saved: Saved) -> StepState:
        state = StepState(*saved.values())
        state.usage = saved["usage"] and Usage.from_row(saved["usage"])
        return self.setdefault(state.id, state)


def _talk(saved: Saved) -> Talk:
    saved |= {name: Words(**value) for name, value in saved.items() if isinstance(value, dict)}
    saved["exchanges"] = [Exchange(*exchange.values()) for exchange in saved["exchanges"]]
    return Talk(**saved)


def _turn(saved: Saved) -> TurnState:
    turn = TurnState(*saved.values())
    turn.waited = Coverage(**saved["waited"])
    turn.activity = Activity(**saved["activity"])
    turn.activity.waited = Coverage(**saved["activity"]["waited"])
    return turn


def _session(saved: Saved) -> SessionState:
    session = SessionState(*saved.values())
    session.waited = Coverage(**saved["waited"])
    session.outside_turns = Coverage(**saved["outside_turns"])
    session.active_turns = {turn["id"]: _turn(turn) for turn in saved["active_turns"].values()}
    session.open_waits = {int(id_): OpenWait(**wait) for id_, wait in saved["open_waits"].items()}
    return session
