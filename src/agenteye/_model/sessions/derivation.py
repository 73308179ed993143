"""Derive a session's steps, turns and status from its events, one event at a time."""

import zlib
from collections import Counter

from agenteye._base.encoding import text_of, to_json
from agenteye._model.error_groups import error_key, ids_among
from agenteye._model.failure import failure_text, outcome_of, status_of
from agenteye._model.model_names import canonical_model
from agenteye._model.sessions import timing
from agenteye._model.sessions.bills import Bills
from agenteye._model.sessions.pairing import Pairing, Step
from agenteye._model.sessions.past import ChangedTurns, EndedSteps, Past
from agenteye._model.sessions.repeats import FailureReport, is_repeat
from agenteye._model.sessions.retries import is_retry, request_checksum
from agenteye._model.sessions.steps import (
    MAX_FIELD_LENGTH,
    NAME_FIELD,
    NEVER_CUSTOM,
    NOT_CUSTOM,
    EndedStep,
    StepState,
)
from agenteye._model.sessions.summary import OpenWait, SessionState
from agenteye._model.sessions.talks import Talks
from agenteye._model.sessions.turns import TurnState
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import OPENS, PAIR_ID, WAITS, Event

MAX_OPEN_STEPS = 10_000  # Beyond this a session is leaking them, and the oldest are given up.
REPLAYED_WAIT = "replayed wait"  # The kind of a wait that was answered before. It is not a step of its own.

_REMEMBERED = 20
_MOST_FAILED_CALLS = 100
_MAX_WORD_LENGTH = 100
_CALLS = frozenset({"model", "tool", "hook"})
_WORK = _CALLS | {"agent", "error"}  # The kinds that give a resumed turn its status.
_ANSWERS = frozenset({"human_input", "agent_resume"})
_DECISIONS = _ANSWERS | {"human_pause", "human_interrupt"}  # Their `user_id` is an approver.
_ENDING_A_PAUSE = frozenset((*OPENS, *_ANSWERS, "human_interrupt"))
_STOPPED = ("cancelled", "interrupted")


class Derivation:
    """Replays one session's events.

    Call `add` for each in time order, and then `finish`. What they changed is then in `steps`, `turns` and
    `labels`.
    """

    def __init__(self, session: SessionState, past: Past) -> None:
        self.session = session
        self._ended = EndedSteps(past)
        self.bills = Bills(past, self._ended.changed)
        self.pairing = Pairing(self._ended.find)
        # Answered waits and closers without an opener, by kind and id: what a later event may belong to.
        self.recent: dict[tuple[str, str], StepState] = {}
        self.orphans: list[StepState] = []  # Recent steps that name a parent which has not begun.
        self.reported_once: list[FailureReport] = []
        self.failed_calls: list[StepState] = []  # Model calls that may yet be sent again.

        self.steps = self._ended.changed
        self.turns = ChangedTurns(session.active_turns, past)
        self.labels: set[tuple[str, str]] = set()  # The name and text of each custom field, and approvers.
        self.model_names: set[tuple[str, str]] = set()  # The name asked for, and the model that answered.

        # Nothing here may refer back to this object: collecting such cycles took a sixth of indexing.
        self.talks = Talks(self.turns)

    def add(self, id_: int, at: int, event: Event) -> None:
        session = self.session
        session.events += 1
        session.last_at = at
        step = self.pairing.add(event)
        state: StepState | None = step.state
        if state is None:
            state = step.state = self._begin(step, id_, at, event)
        elif step.closer is not event:
            self._ask_again(state, id_, at, event)

        standard = NOT_CUSTOM.get(event["type"], NEVER_CUSTOM)
        for name in event:
            if name not in standard and state.fields.get(name) != event[name]:
                self._add_field(step, name, event[name])
        if turn := session.active_turns.get(state.turn):
            turn.last_at = at
        if session.paused_at and _ends_a_pause(event):
            self._add_wait(session.paused_at, at, asked_in=state.turn)
            session.paused_at = 0
        if state.kind != REPLAYED_WAIT:
            self.steps[state.id] = state
            if step.closer is event:
                self._end(step, state, id_, at, event)
        if self.pairing.count > MAX_OPEN_STEPS:
            self._give_up_leaked_steps(at)

    def finish(self) -> None:
        self.talks.finish()
        for step in (*self.pairing, *self.pairing.abandoned):
            _note_input(step.state, step.opener or {})  # It may fail later, when its opener is not at hand.

    def status(self) -> str:
        """The session's, apart from open waits and from how long ago all this was."""
        session = self.session
        if session.turns or session.status in ("interrupted", "waiting"):
            return session.status
        return "running" if self.pairing or session.paused_at else session.status

    # Beginning a step

    def _begin(self, step: Step, id_: int, at: int, event: Event) -> StepState:
        kind = step.kind
        parent: StepState | EndedStep | None = step.parent.state if step.parent else None
        is_resumed = type(parent) is EndedStep
        if is_resumed:
            step.parent = None  # Nothing that happens from here on changes that step.

        earlier = None
        if self.recent and kind in PAIR_ID:
            earlier = self.recent.get((kind, event.get(PAIR_ID[kind], "")))
        if earlier and step.opener and timing.was_stamped_too_early(earlier, at):
            # Its closer has been replayed already, so this opener joins that step.
            self.pairing.forget(step)
            del self.recent[kind, event[PAIR_ID[kind]]]
            earlier.opener, earlier.duration_ms = id_, max(earlier.duration_ms, 0)
            return earlier
        if earlier and kind in WAITS:
            if step.opener and event.get("span_id") == earlier.span_id:
                kind = REPLAYED_WAIT
            elif not step.opener and not timing.was_asked_again(earlier, at, event):
                kind, parent = event["type"], earlier  # A second answer is shown under the same wait.

        state = self._new_step(kind, parent, id_, at, event)
        if step.opener:
            state.opener = id_
        elif kind in PAIR_ID:
            state.started_at = timing.measured_start(at, event)
        if earlier and kind == REPLAYED_WAIT:
            state.parent = earlier.id
        elif state.span_id:
            self._ended.begun[state.span_id] = state
            if not isinstance(parent, EndedStep):
                self._match_orphans(state, parent, at)

        if is_resumed and state.turn and kind in _WORK:
            state.is_resumed_work = True
            self.session.begin_work(self.turns[state.turn], state.started_at, is_new_run=False)
            self.talks.begin(self.turns[state.turn])
        if kind == "model":
            state.model = canonical_model(state.name)
            self._read_request(step, state, id_, event)
        elif kind == "agent" and parent is None:
            self._begin_turn(state, event)
        elif kind in WAITS:
            state.question = _checksum_of_question(event)
            self.session.open_waits[id_] = OpenWait(started_at=at, turn=state.turn)
        return state

    def _new_step(
        self, kind: str, parent: StepState | EndedStep | None, id_: int, at: int, event: Event
    ) -> StepState:
        state = StepState(id_, self.session.events, kind, at, event["agent_id"], event["environment"])
        name = event.get(NAME_FIELD.get(kind, ""))
        if name is not None:
            state.name = name if type(name) is str else text_of(name)
        if parent:
            state.parent, state.turn, state.fields = parent.id, parent.turn, parent.fields
            if isinstance(parent, StepState) and parent.kind == REPLAYED_WAIT:
                state.parent = parent.parent  # The wait that it repeats.
        state.span_id = event.get("span_id", "")
        state.parent_span_id = event.get("parent_span_id", "")
        return state

    def _match_orphans(self, state: StepState, parent: StepState | None, at: int) -> None:
        """Give a new step the children that came before it, or have it wait for the parent that it names."""
        is_orphan = state.parent_span_id not in ("", parent and parent.span_id)
        if not (is_orphan or self.orphans):
            return
        adopted, self.orphans = timing.adopt_orphans(self.orphans, state, parent, at)
        for child in adopted:
            self.steps[child.id] = child
        if is_orphan and not adopted:
            self.orphans.append(state)

    def _begin_turn(self, agent: StepState, event: Event) -> None:
        session = self.session
        agent.turn = agent.id
        turn = self.turns[agent.id] = TurnState(agent.id, agent.started_at, last_at=agent.started_at)
        if not session.turns:
            session.first_turn, session.agent_id = turn.id, agent.agent_id
        session.turns += 1
        session.begin_work(turn, agent.started_at, is_new_run=bool(agent.opener))
        session.offer_goal(turn, event)
        self.talks.begin(turn)
        self.talks.add_agent_event(agent, agent.id, event)

    def _ask_again(self, wait: StepState, id_: int, at: int, event: Event) -> None:
        """An open wait keeps its first start. If the question is another one, it is shown under that wait."""
        question = _checksum_of_question(event)
        if question != wait.question:
            wait.question = question
            asked = self.steps[id_] = self._new_step(event["type"], wait, id_, at, event)
            asked.closer, asked.ended_at, asked.status, asked.span_id = id_, at, "success", ""

    def _read_request(self, step: Step, call: StepState, id_: int, request: Event) -> None:
        if _is_spoken(step):
            self.talks.add_request(call, id_, request)
        if self.failed_calls and not call.is_retry:
            call.question = request_checksum(request)
            if failed := next((each for each in self.failed_calls if is_retry(call, request, each)), None):
                self._retry(failed, call, step.parent)

    def _retry(self, failed: StepState, call: StepState, parent: Step | None) -> None:
        """The attempt stays failed, but is no longer an error of its turn."""
        self.failed_calls.remove(failed)
        failed.retry, failed.counted, call.is_retry = call.id, 0, True
        self.steps[failed.id] = failed
        if parent and parent.state.id == failed.parent:
            parent.state.failed_children -= 1

    def _add_field(self, step: Step, name: str, value: object) -> None:
        if isinstance(value, list | dict):
            return
        text = text_of(value)
        if len(text) > MAX_FIELD_LENGTH:
            return
        state: StepState = step.state
        if name in state.fields and state.position < self.session.events:
            state.earlier_fields = {name: state.fields[name]} | (state.earlier_fields or {})
        state.fields = state.fields | {name: value}
        # A model call's fields, such as its temperature, do not describe the session.
        if state.kind != "model" or state.position == 1:
            self.session.fields.setdefault(name, value)
        self.labels.add((name, text))

    # Ending a step

    def _end(self, step: Step, state: StepState, id_: int, at: int, closer: Event) -> None:
        kind, session = state.kind, self.session
        state.closer, state.ended_at = id_, at
        measured = count_of(closer["duration_ms"]) if "duration_ms" in closer else None
        if measured is not None:
            state.duration_ms = measured
        elif state.opener:
            state.duration_ms = (at - state.started_at) / 1000
        if kind == "model":
            self._end_model_call(step, state, closer)
        elif kind == "tool" and closer.get("tool_name", state.name) != state.name:
            state.name = text_of(closer["tool_name"] or state.name)

        status = status_of(closer)
        if status == "failed":
            self._fail(step, state, closer)
        elif state.status != "interrupted" or kind in WAITS:
            state.status = status
        if "outcome" in closer and closer["outcome"] != status:
            state.outcome = outcome_of(closer)[:_MAX_WORD_LENGTH] or None
        if closer["type"] in _DECISIONS and closer.get("user_id") is not None:
            state.approver = text_of(closer["user_id"])[:MAX_FIELD_LENGTH]
            self.labels.add(("approver", state.approver))

        if kind in _CALLS:
            self._end_call(state, closer)
        elif kind == "agent":
            self._end_agent(step, state, closer)
        elif kind in WAITS:
            self._end_wait(state, closer, measured)
        elif kind == "human_pause":
            session.paused_at = session.paused_at or at
        elif kind == "human_interrupt":
            self._interrupt(step, state)

        if state.is_resumed_work:
            self._end_resumed_work(state)
        if not (session.turns or state.parent) and (kind in PAIR_ID or kind == "error"):
            session.status = status

    def _fail(self, step: Step, state: StepState, closer: Event) -> None:
        state.status, state.error = "failed", failure_text(closer)
        name = "" if state.kind in WAITS else state.model or state.name  # A wait's name is only its id.
        _note_input(state, step.opener or {})
        _note_input(state, closer)
        state.error_key = error_key(state.kind, name, closer, state.ids or ())
        repeated = is_repeat(self.reported_once, FailureReport.of(state, closer))
        if not repeated and not state.failed_children:
            state.counted = 1
        if step.parent:
            step.parent.state.failed_children += 1
        if state.kind == "model":
            self.failed_calls = [*self.failed_calls[1 - _MOST_FAILED_CALLS :], state]

    def _end_model_call(self, step: Step, call: StepState, response: Event) -> None:
        asked = call.model
        if response.get("model") and response["model"] != call.name:
            call.name = text_of(response["model"])
            call.model = canonical_model(call.name)
        if asked and (asked != call.model or status_of(response) == "success"):
            self.model_names.add((asked, call.model))
        if response.get("stop_reason"):
            call.stop_reason = text_of(response["stop_reason"])[:_MAX_WORD_LENGTH]
        if "provider" in call.fields:
            call.provider = text_of(call.fields["provider"])
        self.bills.charge(call, response)
        if "messages" in response:  # Some frameworks record the messages only on the response.
            self._read_request(step, call, call.closer, response)
        if _is_spoken(step):
            self.talks.add_reply(call, response)

    def _end_call(self, call: StepState, closer: Event) -> None:
        if not call.opener:
            self._remember(call, closer)
        if not call.turn and not self.session.active_turns:
            self.session.outside_turns.add(call.started_at, call.ended_at)

    def _end_agent(self, step: Step, agent: StepState, closer: Event) -> None:
        for call in list(step.calls):
            self._abandon(call, "unfinished", agent.ended_at)
        if agent.status in _STOPPED:
            self._close_waits(step if step.opener else None, agent.agent_id, agent.status, agent.ended_at)
        if self.reported_once:
            self.reported_once = [report for report in self.reported_once if report.parent != agent.id]
        if agent.turn == agent.id:
            self._end_turn(agent, closer)
        elif agent.is_resumed_work:
            self.talks.add_agent_event(agent, agent.closer, closer)

    def _end_turn(self, agent: StepState, closer: Event) -> None:
        turn = self.turns[agent.id]
        self.session.offer_goal(turn, closer)
        self.talks.add_agent_event(agent, agent.closer, closer)
        if self.failed_calls:
            self.failed_calls = [call for call in self.failed_calls if call.turn != turn.id]
        turn.is_final = agent.status not in ("success", "waiting")
        self.session.set_result(turn, agent.status)
        self._end_work(turn)

    def _end_resumed_work(self, state: StepState) -> None:
        state.is_resumed_work = False
        turn = self.turns[state.turn]
        if not turn.is_final:
            self.session.set_result(turn, state.status)
        self._end_work(turn)

    def _end_work(self, turn: TurnState) -> None:
        session = self.session
        session.end_work(turn)
        if turn.activity is None:
            has_open_wait = bool(session.open_waits) and turn.id in session.oldest_waits()
            self.talks.end(turn, is_waiting=has_open_wait or turn.result == "waiting")

    def _end_wait(self, wait: StepState, answer: Event, measured: int | None) -> None:
        if wait.opener:
            earlier = self.recent.get((wait.kind, answer.get(PAIR_ID[wait.kind], "")))
            timing.choose_wait_start(wait, answer, measured, earlier)
        self._remember(wait, answer)
        if self.session.open_waits.pop(wait.id, None):  # Otherwise its run was stopped before this answer.
            around = self.pairing.enclosing(answer)
            answered_in = around.state.turn if around else 0
            self._add_wait(wait.started_at, wait.ended_at, asked_in=wait.turn, answered_in=answered_in)

    def _add_wait(self, start: int, end: int, *, asked_in: int, answered_in: int = 0) -> None:
        self.session.add_wait(start, end, asked_in, answered_in)
        if asked_in:
            self.turns[asked_in].waited.add(start, end)

    def _remember(self, state: StepState, closer: Event) -> None:
        pair_id = closer.get(PAIR_ID[state.kind])
        if pair_id:
            self.recent.pop((state.kind, pair_id), None)  # So that it counts as the newest.
            self.recent[state.kind, pair_id] = state
        while len(self.recent) > _REMEMBERED:
            key, oldest = next(iter(self.recent.items()))
            may_yet_open = timing.was_stamped_too_early(oldest, state.ended_at)
            if may_yet_open and len(self.recent) <= timing.MAX_EARLY_STEPS:
                break
            del self.recent[key]

    # Steps that end without their closer

    def _interrupt(self, step: Step, interrupt: StepState) -> None:
        """Stop the run around the interrupt. Outside any, stop the turn that it names, or the latest."""
        run = step.parent if step.parent is None or step.parent.kind == "agent" else step.parent.agent
        self._close_waits(run, interrupt.agent_id, "interrupted", interrupt.ended_at)
        if run and not run.state.ended_at:
            run.state.status = "interrupted"
            self.steps[run.state.id] = run.state
            if run.state.id != run.state.turn:
                return
        turn_id = interrupt.turn or self.session.latest_turn
        if not turn_id:
            self.session.status = "interrupted"
            return
        turn = self.turns[turn_id]
        turn.is_final = True
        self.session.set_result(turn, "interrupted")

    def _close_waits(self, run: Step | None, agent_id: str, status: str, at: int) -> None:
        """Close the open waits of a run that was stopped.

        If the run is unknown, close all of that agent's.
        """
        if not self.session.open_waits:
            return
        for step in self._open_steps():
            wait: StepState = step.state
            is_affected = _is_inside(step, run) if run else wait.agent_id == agent_id
            if wait.kind in WAITS and is_affected:
                self._abandon(step, status, at)

    def _give_up_leaked_steps(self, at: int) -> None:
        steps = self._open_steps()
        [(leaking, count)] = Counter(step.kind for step in steps).most_common(1)
        for step in [step for step in steps if step.kind == leaking][: count // 2 + 1]:
            self._abandon(step, "unfinished", at)

    def _abandon(self, step: Step, status: str, at: int) -> None:
        self.pairing.abandon(step)
        state: StepState = step.state
        if state.kind == REPLAYED_WAIT:
            return
        state.status, state.ended_at = status, at
        self.steps[state.id] = state
        if state.kind in WAITS:
            state.duration_ms = (at - state.started_at) / 1000
            del self.session.open_waits[state.id]
            self._add_wait(state.started_at, at, asked_in=state.turn)
        elif state.is_resumed_work:
            self._end_resumed_work(state)
        elif state.id == state.turn:
            self.session.set_result(self.turns[state.id], status)
            self._end_work(self.turns[state.id])

    def _open_steps(self) -> list[Step]:
        return sorted(self.pairing, key=lambda step: step.state.position)


def _note_input(step: StepState, event: Event) -> None:
    """Keep what a failure needs to know of a step's input. Few steps fail, so this is put off."""
    if step.kind == "model":
        step.question = step.question or request_checksum(event)
    elif step.kind == "tool":
        step.ids = step.ids or ids_among(event.get("input"))


def _checksum_of_question(opener: Event) -> int:
    return zlib.crc32(to_json([opener.get("prompt"), opener.get("options"), opener.get("reason")]))


def _ends_a_pause(event: Event) -> bool:
    """Whether an event shows that a suspended agent went on. Calls already under way may still end."""
    if event["type"] == "agent_end":
        return status_of(event) != "waiting"
    return event["type"] in _ENDING_A_PAUSE


def _is_spoken(model_call: Step) -> bool:
    """Whether a model call is part of the conversation, and not the inner working of a tool or a hook."""
    return model_call.parent is None or model_call.parent.kind not in ("tool", "hook")


def _is_inside(step: Step, run: Step) -> bool:
    if step.state.turn == run.state.id:
        return True
    ancestor = step.parent
    while ancestor and ancestor is not run:
        ancestor = ancestor.parent
    return ancestor is run
