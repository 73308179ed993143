"""Take deleted steps out of a derivation that is under way."""

from typing import NamedTuple

from agenteye._model.sessions.derivation import Derivation


class Trimmed(NamedTuple):
    """Some finished steps of a session."""

    ids: set[int]  # Of their events. A step has the id of its first.
    until: int  # When the last of them ended.
    events: int  # Apart from scores.
    turns: int
    failed_turns: int
    has_first_turn: bool


def forget_trimmed(derivation: Derivation, trimmed: Trimmed) -> bool:
    """Return False if the derivation is at a point where those steps still mattered, and so cannot go on."""
    session, ids = derivation.session, trimmed.ids
    if session.last_at <= trimmed.until or session.latest_turn in ids:
        return False
    session.trimmed_events += trimmed.events
    session.turns -= trimmed.turns
    session.failed_turns -= trimmed.failed_turns
    if trimmed.has_first_turn:
        session.goal = None
    for turn in session.active_turns.values():
        if turn.input_event in ids:
            turn.input, turn.input_event = None, 0
        if turn.output_event in ids:
            turn.output, turn.output_event = None, 0
    derivation.pairing.abandoned = [step for step in derivation.pairing.abandoned if step.state.id not in ids]
    derivation.recent = {key: state for key, state in derivation.recent.items() if state.id not in ids}
    derivation.orphans = [state for state in derivation.orphans if state.id not in ids]
    derivation.reported_once = [
        report for report in derivation.reported_once if report.ended_at > trimmed.until
    ]
    return True
