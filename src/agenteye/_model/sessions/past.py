"""What a derivation can look up about steps and turns that are over."""

from agenteye._model.sessions.pairing import Step
from agenteye._model.sessions.steps import EndedStep, StepState
from agenteye._model.sessions.turns import TurnState


class Past:
    """What was derived before this derivation began. Nothing, unless a store says otherwise."""

    def step(self, span_id: str) -> EndedStep | None:
        """The step that began last of those with this span id."""
        return None

    def turn(self, id_: int) -> TurnState:
        raise KeyError(id_)

    def has_bill(self, bill: int) -> bool:
        return False


class ChangedTurns(dict[int, TurnState]):
    """By id. Asking for a turn of the past brings it in."""

    def __init__(self, active: dict[int, TurnState], past: Past) -> None:
        super().__init__(active)
        self._past = past

    def __missing__(self, id_: int) -> TurnState:
        turn = self[id_] = self._past.turn(id_)
        return turn


class EndedSteps:
    """Finds a step that is no longer open, among those of this derivation or else in the past."""

    def __init__(self, past: Past) -> None:
        self._past = past
        self.begun: dict[str, StepState] = {}  # By span id.
        self.changed: dict[int, StepState] = {}

    def find(self, span_id: str) -> Step | None:
        state = self.begun.get(span_id) or self._past.step(span_id)
        if state is None:
            return None
        state = self.changed.get(state.id, state)  # It may have gained fields since it was stored.
        return Step("ended", opener=None, state=EndedStep(state.id, state.turn, state.fields))
