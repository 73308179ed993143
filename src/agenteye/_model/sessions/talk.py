"""Choose a turn's question and answer from all that was said in it.

Each is, in this order: what the caller captured; a goal or summary that a model call holds too; that of
the conversation; the goal or summary. If nothing shows which exchange is the conversation, none is.
"""

from dataclasses import dataclass, field

from agenteye._base.encoding import to_json
from agenteye._model.messages.reading import newest_text
from agenteye._model.sessions.exchanges import Exchange, Sent, excerpt, holds, is_same, quotes, read_sent
from agenteye._model.sessions.turn_text import input_of, output_of
from agenteye._model.vocabulary import Event

_MOST_EXCHANGES = 8


@dataclass(slots=True)
class Words:
    text: str
    event: int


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
        if earlier := self._continued_by(sent, run):
            exchange = earlier.continued(sent, call, run)
        else:
            question = excerpt(sent.question or newest_text(request.get("messages"), "user") or "")
            has_history = sent.last_reply is not None or bool(sent.previous_response_id)
            is_own = run == self.turn
            exchange = Exchange(
                call, call, run, is_own, sent.prompt, sent.opening, question, id_, has_history
            )
            for other in self.exchanges:
                exchange.relate_to(other, sent)
        if exchange is not earlier:
            if len(self.exchanges) == _MOST_EXCHANGES:
                self.exchanges.remove(min(self.exchanges, key=self._rank))
            self.exchanges.append(exchange)
        return exchange

    def add_reply(self, id_: int, response: Event, call: int, run: int) -> None:
        for exchange in self.exchanges:
            if exchange.call == call:
                exchange.add_reply(id_, response)
                return
        if "content" in response and not any(each.opening or each.question for each in self.exchanges):
            # Only replies are recorded.
            self.add_request(id_, response, read_sent(response), call, run).add_reply(id_, response)

    def conclusion(self) -> tuple[Words | None, Words | None, bool]:
        """The question, the answer, and whether the user has one, so that any work after this is a job."""
        if not self.exchanges:
            return self.asked, self.told, bool(self.told) or self.has_hidden_reply
        likeliest = self.exchanges
        if len(likeliest) > 1:
            ranks = list(map(self._rank, likeliest))
            best = max(ranks)
            likeliest = [exchange for exchange, rank in zip(likeliest, ranks, strict=True) if rank == best]
        main = likeliest[-1]
        is_reply = bool(main.reply) and not main.calls_tools and (main.is_dialogue or not main.is_verdict)
        is_known = self._is_conversation(main, is_tied=likeliest[0].thread != main.thread)
        question = self._question(main if is_known else likeliest[0], is_conversation=is_known)
        return question, self._answer(main) if is_known else self.told, is_reply or bool(self.told)

    def _is_conversation(self, likeliest: Exchange, *, is_tied: bool) -> bool:
        if likeliest.is_carried or self._holds_told(likeliest):
            return True
        is_for_a_program = likeliest.is_verdict and (self.told or self.follows_an_answer)
        is_doubtful = likeliest.is_review or likeliest.is_aside or is_for_a_program
        return not is_tied and (likeliest.is_dialogue or not is_doubtful)

    def _continued_by(self, sent: Sent, run: int) -> Exchange | None:
        newest_first = self.exchanges[::-1]
        if not sent.question and (calling := [each for each in newest_first if each.calls_tools]):
            # Tools' results. After a handoff, another agent sends them.
            return next((exchange for exchange in calling if exchange.run == run), calling[0])
        for exchange in newest_first:
            if exchange.is_continued_by(sent):
                return exchange
        return None

    def _rank(self, exchange: Exchange) -> tuple[bool, ...]:
        """The evidence that it is the conversation, strongest first."""
        return (
            self._holds_told(exchange),
            exchange.is_carried,
            exchange.is_dialogue and exchange.is_own,
            exchange.is_dialogue or not exchange.is_aside,
            not exchange.is_verdict,
            not exchange.has_failed or exchange is self.exchanges[-1],  # Or the turn went on without it.
            exchange.is_own,
            exchange.is_dialogue,
            self._answers_the_goal(exchange),
        )

    def _answers_the_goal(self, exchange: Exchange) -> bool:
        """A template around the goal may ask for a mere step, whose reply then goes into another call."""
        if self.asked is None or not holds(exchange.question, self.asked.text):
            return False
        is_step = any(quotes(other.question, exchange.reply) for other in self.exchanges)
        return not is_step or is_same(exchange.question, self.asked.text)

    def _holds_told(self, exchange: Exchange) -> bool:
        return self.told is not None and holds(exchange.reply, self.told.text)

    def _question(self, main: Exchange, *, is_conversation: bool) -> Words | None:
        asked = self.asked
        if asked and self.is_input:  # Of several arguments, the one that was sent as the user's message.
            sent = (each for each in self.exchanges if to_json(each.question).decode() in asked.text)
            return next((Words(each.question, each.question_event) for each in sent if each.question), asked)
        # A goal that a framework took from the first prompt may be a guardrail's.
        is_goal_a_prompt = asked is not None and quotes(asked.text, main.question)
        is_goal_sent = asked and any(holds(each.question, asked.text) for each in self.exchanges)
        if is_goal_sent and not is_goal_a_prompt:
            return asked
        # The user's own words are those that a template wraps.
        source = next((each for each in self.exchanges if quotes(main.question, each.question)), main)
        is_repeated = any(
            each.thread != source.thread and holds(each.question, source.question) for each in self.exchanges
        )
        is_subtask = not (main.is_own or main.is_carried or main.has_history or is_goal_a_prompt)
        is_from_user = is_repeated or (is_conversation and not (asked and is_subtask))
        return Words(source.question, source.question_event) if source.question and is_from_user else asked

    def _answer(self, conversation: Exchange) -> Words | None:
        told = self.told
        if self.is_output or not conversation.reply:
            return told
        # A summary may be a part of the reply, or only its start, cut off.
        if told and self._holds_told(conversation) and not conversation.reply.startswith(told.text):
            return told
        return Words(conversation.reply, conversation.reply_event)
