"""Take deleted steps out of a replay that is under way."""

from typing import NamedTuple

from agenteye._model.sessions.replay import SessionReplay


class Trimmed(NamedTuple):
    """Some finished steps of a session."""

    ids: set[int]  # Of their events. A step has the id of its first.
    until: int  # When the last of them ended.
    events: int  # Apart from scores.
    turns: int
    failed_turns: int
    has_first_turn: bool


def forget_trimmed(replay: SessionReplay, trimmed: Trimmed) -> bool:
    """Return False if the replay is at a point where those steps still mattered, and so cannot go on."""
    session, ids = replay.session, trimmed.ids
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
    replay.pairing.abandoned = [step for step in replay.pairing.abandoned if step.state.id not in ids]
    replay.recent = {key: state for key, state in replay.recent.items() if state.id not in ids}
    replay.orphans = [state for state in replay.orphans if state.id not in ids]
    replay.reported_once = [report for report in replay.reported_once if report.ended_at > trimmed.until]
    return True
