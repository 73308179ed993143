"""Sort a turn's model calls into exchanges: a user's message, and the reply that came of it.

One exchange is the conversation. The others are guardrails, classifiers, sub-agents and jobs.
"""

import re
import zlib
from dataclasses import dataclass, replace

from agenteye._model.failure import is_failure
from agenteye._model.messages.items import SYSTEM_ROLES
from agenteye._model.messages.model import ToolCall
from agenteye._model.messages.reading import items_of, read_parts, reply_text, role_and_text
from agenteye._model.vocabulary import Event

_KEPT = 1000  # Characters at each end of a text. Exchanges are saved with every checkpoint.
_OPENING = 200
_LEAST_UNMARKED_QUOTE = 12
_is_label = re.compile(
    r"""\s*( ([a-z_-]+ | [A-Z_-]+ | Yes | No)\s*$ | ```json | \{\s*"
        | (?i:(un)?safe | allow(ed)? | block(ed)? | pass(ed)? | fail(ed)?)([.:]|$) )""",
    re.VERBOSE,
).match
_DIGITS = b"0123456789"


@dataclass(slots=True)
class Sent:
    """How a request begins and ends, which is enough to tell what it goes on from."""

    prompt: int  # A checksum of the start of its system prompt, without the digits of a clock.
    opening: str  # The start of its first message.
    last_reply: str | None  # The assistant's newest message, or None if there is none.
    question: str  # What the user said after that. Empty if only tools answered.
    previous_response_id: object


@dataclass(slots=True)
class Exchange:
    thread: int  # Its first call. Exchanges that go on from one another share it.
    call: int  # Its latest.
    run: int  # The step that made that call.
    is_own: bool  # The turn's own agent began it, and not a sub-agent.
    prompt: int
    opening: str
    question: str
    question_event: int
    has_history: bool
    is_carried: bool = False  # It goes on from an earlier turn's answer, or a later turn goes on from it.
    is_interactive: bool = False  # It was streamed, or has sent tools' results.
    calls_tools: bool = False  # Its latest reply does.
    is_verdict: bool = False  # Its reply is for a program: a label, JSON, or an unanswered tool call.
    is_aside: bool = False  # It is about another exchange, as a guardrail or a title is.
    is_review: bool = False  # It quotes another's question and reply: to sum them up, or to improve on them.
    reply: str = ""
    reply_event: int = 0
    has_failed: bool = False  # Its latest call has.
    response_id: object = None

    @property
    def is_dialogue(self) -> bool:
        # The history of a classifier is its examples.
        return self.is_interactive or (self.has_history and not self.is_verdict)

    def relate_to(self, earlier: "Exchange", sent: Sent) -> None:
        """Note whether either of two in one turn only talks about the other. A verdict may lead anywhere."""
        if quotes(earlier.question, self.question):
            earlier.is_aside = True
        elif quotes(self.question, earlier.question):
            self.is_review |= quotes(self.question, earlier.reply)
            self.is_aside |= not (earlier.is_verdict or self.is_review)
        elif self.has_history and sent.question and not earlier.is_verdict and earlier.is_answered_in(sent):
            self.is_aside, self.has_history = True, False

    def is_answered_in(self, sent: Sent) -> bool:
        """Whether a request holds or names its reply."""
        if sent.previous_response_id:
            return sent.previous_response_id == self.response_id
        return bool(self.reply and sent.last_reply) and is_same(self.reply, sent.last_reply or "")

    def is_carried_on(self, request: Event, sent: Sent) -> bool:
        """Whether a later turn's request goes on from it. A label alone may be a classifier's example."""
        if not self.is_answered_in(sent):
            return False
        texts = (excerpt(text) for _, text in map(role_and_text, reversed(items_of(request["messages"]))))
        return not self.is_verdict or bool(sent.previous_response_id) or self.question in texts

    def is_continued_by(self, sent: Sent) -> bool:
        """With another system prompt, a call that repeats the history only looks at it."""
        if sent.previous_response_id:
            return self.is_answered_in(sent) and sent.prompt in (0, self.prompt)
        begins_alike = sent.opening.startswith(self.opening) if self.opening else not sent.opening
        return sent.prompt == self.prompt and (begins_alike or self.is_answered_in(sent))

    def continued(self, sent: Sent, call: int, run: int) -> "Exchange":
        """Itself, unless the user's side has more to say. The reply so far may then be the real answer."""
        if self.has_failed:  # What came of it before is a fragment.
            self.reply = ""
        exchange = replace(self) if sent.question and self.reply else self
        exchange.call, exchange.run = call, run
        exchange.is_interactive |= self.calls_tools
        exchange.calls_tools = False
        exchange.is_verdict &= bool(self.reply)
        return exchange

    def add_reply(self, id_: int, response: Event) -> None:
        content = response.get("content")
        if text := reply_text(content):
            self.reply, self.reply_event = excerpt(text), id_
        if type(content) is not str:
            self.calls_tools = any(type(part) is ToolCall for part in read_parts(content))
        self.is_verdict = (
            bool(_is_label(self.reply)) if self.reply else self.calls_tools and not self.is_interactive
        )
        self.has_failed = is_failure(response)
        if not self.has_failed:  # Its retry names the response before.
            self.is_interactive |= "time_to_first_chunk_ms" in response and not self.is_verdict
            self.response_id = response.get("response_id")


def read_sent(request: Event) -> Sent:
    """Only the messages at both ends are read."""
    messages = items_of(request.get("messages"))
    prompt, opening = reply_text(request["system"]) if "system" in request else None, ""
    for message in messages:
        role, text = role_and_text(message)
        if role == "user" and message is messages[-1]:  # It has no history to read.
            return Sent(_checksum(prompt), text[:_OPENING], None, text, request.get("previous_response_id"))
        if role not in SYSTEM_ROLES:
            opening = text[:_OPENING]
            break
        prompt = prompt or text
    question, last_reply, is_prefill = "", None, True
    for role, text in map(role_and_text, reversed(messages)):
        if role == "assistant" and not is_prefill:
            last_reply = excerpt(text)
            break
        is_prefill = is_prefill and role == "assistant"
        if role == "user" and not question:
            question = text
    return Sent(_checksum(prompt), opening, last_reply, question, request.get("previous_response_id"))


def _checksum(prompt: str | None) -> int:
    return zlib.crc32(prompt[:_OPENING].encode().translate(None, _DIGITS)) if prompt else 0


def excerpt(text: str) -> str:
    return text if len(text) <= 2 * _KEPT else text[:_KEPT] + text[-_KEPT:]


def is_same(first: str, second: str) -> bool:
    return first.strip() == second.strip()


def holds(text: str, held: str) -> bool:
    return held.strip() in text and (is_same(text, held) or quotes(text, held))


def quotes(text: str, quoted: str) -> bool:
    """Whether a text wraps another, as a template does. A short one must be set off, as by tags."""
    if (quoted := quoted.strip()) not in text or quoted in ("", text.strip()):
        return False
    before, _, after = text.partition(quoted)
    is_set_off = not (before.rstrip(" ")[-1:].isalnum() or after.lstrip(" ")[:1].isalnum())
    return is_set_off or len(quoted) >= _LEAST_UNMARKED_QUOTE
