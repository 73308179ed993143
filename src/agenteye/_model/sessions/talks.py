"""Keep the question and answer of a session's turns up to date, as their events come."""

from collections.abc import Mapping

from agenteye._model.failure import is_failure
from agenteye._model.sessions.exchanges import Exchange, read_sent
from agenteye._model.sessions.steps import StepState
from agenteye._model.sessions.talk import Talk, Words
from agenteye._model.sessions.turn_text import cut
from agenteye._model.sessions.turns import TurnState
from agenteye._model.vocabulary import Event

_MOST_ENDED = 3  # A turn may go on from the last but one, if the last was refused or failed.


class Talks:
    def __init__(self, turns: Mapping[int, TurnState]) -> None:
        self._turns = turns
        self.open: dict[int, Talk] = {}  # By turn.
        self.ended: list[Talk] = []  # Oldest first.

    def begin(self, turn: TurnState) -> None:
        """Work that resumes a turn is heard only while the turn has no answer."""
        if turn.is_answered or turn.id in self.open:
            return
        talk = self.open[turn.id] = Talk(turn.id, any(talk.is_answered for talk in self.ended))
        if turn.input or turn.output:
            self.ended = [each for each in self.ended if each.turn != turn.id]
            talk.follows_an_answer |= bool(turn.output)
            talk.first_question = Words(turn.input, turn.input_event) if turn.input else None
            talk.first_answer = Words(turn.output, turn.output_event) if turn.output else None

    def add_agent_event(self, agent: StepState, id_: int, event: Event) -> None:
        if talk := self.open.get(agent.turn):
            talk.add_agent_event(id_, event)

    def add_request(self, call: StepState, id_: int, request: Event) -> None:
        talk = self.open.get(call.turn)
        if talk is None or not request.get("messages"):
            return
        sent = read_sent(request)
        exchange = talk.add_request(id_, request, sent, call.id, call.parent)
        if exchange.thread != call.id or not exchange.has_history:
            return
        for earlier in reversed(self.ended):
            for answered in earlier.exchanges:
                if answered.is_carried_on(request, sent):
                    exchange.is_carried = True
                    self._confirm(earlier, answered)
                    return

    def add_reply(self, call: StepState, response: Event) -> None:
        if talk := self.open.get(call.turn):
            talk.add_reply(call.closer, response, call.id, call.parent)
            talk.has_hidden_reply |= "content" not in response and not is_failure(response)

    def end(self, turn: TurnState, *, is_waiting: bool) -> None:
        if talk := self.open.pop(turn.id, None):
            self._write(talk)
            turn.is_answered = not is_waiting and talk.is_answered
            if talk.exchanges:
                self.ended = [*self.ended[1 - _MOST_ENDED :], talk]

    def finish(self) -> None:
        """Show what the turns that are still going have said so far."""
        for talk in self.open.values():
            self._write(talk)

    def _confirm(self, talk: Talk, conversation: Exchange) -> None:
        """A later turn has shown which exchange of an ended one was its conversation."""
        before = talk.conclusion()
        for exchange in talk.exchanges:
            exchange.is_carried = exchange is conversation
        if talk.conclusion() != before:
            self._write(talk)

    def _write(self, talk: Talk) -> None:
        turn = self._turns[talk.turn]
        question, answer, talk.is_answered = talk.conclusion()
        question, answer = talk.first_question or question, answer or talk.first_answer
        turn.input, turn.input_event = (cut(question.text), question.event) if question else (None, 0)
        turn.output, turn.output_event = (cut(answer.text), answer.event) if answer else (None, 0)
