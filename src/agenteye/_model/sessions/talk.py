"""Choose a turn's question and answer from all that was said in it.

Each is, in this order: what the caller captured; a goal or summary that a model call holds too; that of
the conversation; the goal or summary.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from agenteye._base.encoding import to_json
from agenteye._model.sessions.exchanges import Exchange, Sent, excerpt, holds, new_exchange, quotes, read_sent
from agenteye._model.sessions.turn_text import input_of, output_of
from agenteye._model.vocabulary import Event

_MOST_EXCHANGES = 8


@dataclass(slots=True)
class Words:
    text: str
    event: int


class Conclusion(NamedTuple):
    question: Words | None
    answer: Words | None
    is_answered: bool  # The user has an answer, so work after this is a job, and not the rest of the turn.


@dataclass(slots=True)
class Talk:
    """What was said in one turn."""

    turn: int
    follows_an_answer: bool  # The session is a conversation, so a lone verdict is not this turn's answer.
    asked: Words | None = None  # What its agent was given: a captured input, or a goal.
    is_input: bool = False
    told: Words | None = None  # What its agent gave: an output, or a summary.
    is_output: bool = False
    has_hidden_reply: bool = False  # A model answered, but its words were not recorded.
    is_answered: bool = False
    exchanges: list[Exchange] = field(default_factory=list)
    first_question: Words | None = None  # These two are what a resumed turn had before.
    first_answer: Words | None = None

    def add_agent_event(self, id_: int, event: Event) -> None:
        """A framework may know the goal only at the agent's end."""
        if self.asked is None and (text := input_of(event)):
            self.asked, self.is_input = Words(excerpt(text), id_), bool(event.get("input"))
        if text := output_of(event):
            self.told, self.is_output = Words(excerpt(text), id_), event.get("output") is not None

    def add_request(self, id_: int, request: Event, sent: Sent, call: int, run: int) -> Exchange:
        earlier = self._continued_by(sent, run)
        if earlier:
            exchange = earlier.continued(sent, call, run)
        else:
            exchange = new_exchange(id_, request, sent, call, run, is_own=run == self.turn)
        if exchange is not earlier:
            if len(self.exchanges) == _MOST_EXCHANGES:
                main, _ = self._conversation()
                self.exchanges.remove(min((e for e in self.exchanges if e is not main), key=self._rank))
            self.exchanges.append(exchange)
        return exchange

    def add_reply(self, id_: int, response: Event, call: int, run: int) -> None:
        if "content" in response and not any(each.opening or each.question for each in self.exchanges):
            self.add_request(id_, response, read_sent(response), call, run)  # Only replies are recorded.
        for exchange in self.exchanges:
            if exchange.call == call:
                exchange.add_reply(id_, response)

    def conclusion(self) -> Conclusion:
        if not self.exchanges:
            return Conclusion(self.asked, self.told, bool(self.told) or self.has_hidden_reply)
        main, stands_out = self._conversation()
        is_sure = main.is_carried or main.is_dialogue or stands_out or self._holds_told(main)
        is_reply = bool(main.reply) and not main.calls_tools and (main.is_dialogue or not main.is_verdict)
        question, answer = self._question(main, is_sure=is_sure), self._answer(main, is_sure=is_sure)
        return Conclusion(question, answer, is_reply or bool(self.told))

    def _conversation(self) -> tuple[Exchange, bool]:
        """The likeliest exchange, and whether the evidence sets it apart from all others."""
        likeliest = self.exchanges
        if len(likeliest) > 1:
            ranks = list(map(self._rank, likeliest))
            best = max(ranks)
            likeliest = [exchange for exchange, rank in zip(likeliest, ranks, strict=True) if rank == best]
        main = reduce(_likelier, likeliest)
        return main, not main.is_verdict and all(other.thread == main.thread for other in likeliest)

    def _continued_by(self, sent: Sent, run: int) -> Exchange | None:
        newest_first = self.exchanges[::-1]
        calling = [exchange for exchange in newest_first if exchange.calls_tools]
        if calling and not sent.question:  # Tools' results. After a handoff, another agent sends them.
            return next((exchange for exchange in calling if exchange.run == run), calling[0])
        return next((exchange for exchange in newest_first if exchange.is_continued_by(sent)), None)

    def _rank(self, exchange: Exchange) -> tuple[bool, ...]:
        """The evidence that it is the conversation, strongest first."""
        is_dialogue = exchange.is_dialogue
        return (
            self._holds_told(exchange),
            exchange.is_carried,
            is_dialogue and exchange.is_own,
            not exchange.is_verdict,
            exchange.is_own,
            is_dialogue,
            exchange.is_own and self._holds_asked(exchange),
        )

    def _holds_asked(self, exchange: Exchange) -> bool:
        return self.asked is not None and holds(exchange.question, self.asked.text)

    def _holds_told(self, exchange: Exchange) -> bool:
        return self.told is not None and holds(exchange.reply, self.told.text)

    def _question(self, main: Exchange, *, is_sure: bool) -> Words | None:
        asked = self.asked
        if asked and self.is_input:  # Of several arguments, the one that was sent as the user's message.
            sent = (each for each in self.exchanges if to_json(each.question).decode() in asked.text)
            return next((Words(each.question, each.question_event) for each in sent if each.question), asked)
        # A goal that a framework took from the first prompt may be a guardrail's.
        if asked and not quotes(asked.text, main.question):
            is_from_user = is_sure and (main.is_own or main.is_carried or main.has_history)
            if not is_from_user or any(map(self._holds_asked, self.exchanges)):
                return asked
        for earlier in self.exchanges[: self.exchanges.index(main)]:
            is_built_on = not (main.has_history or earlier.is_verdict) and quotes(
                main.question, earlier.reply
            )
            if is_built_on or quotes(main.question, earlier.question):
                main = earlier
                break
        return Words(main.question, main.question_event) if main.question else asked

    def _answer(self, main: Exchange, *, is_sure: bool) -> Words | None:
        told = self.told
        is_whole_in_reply = told is not None and main.reply.startswith(told.text)  # A summary may be cut.
        if told and (self.is_output or not is_sure or (self._holds_told(main) and not is_whole_in_reply)):
            return told
        is_refused = self.follows_an_answer and main.is_verdict and not is_sure
        return Words(main.reply, main.reply_event) if main.reply and not is_refused else told


def _likelier(earlier: Exchange, later: Exchange) -> Exchange:
    """Of two with equal evidence."""
    if earlier.thread == later.thread or earlier.run != later.run:
        return later  # It went on, or one sub-agent handed over to the next.
    if quotes(earlier.question, later.question):
        return later
    # A title, a note or a check is no longer than what it is about. An answer is longer than its plan.
    return later if len(later.reply) > 2 * len(earlier.reply) else earlier
