"""Find the session whose conversation a request continues. Only hashes are remembered, and only so many."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from agenteye._base import fork
from agenteye._base.encoding import OPTIONS, encoder
from agenteye._instrument.request import Request
from agenteye._instrument.routes import INTERACTIONS, RESPONSES
from agenteye._model.messages.items import SYSTEM_ROLES
from agenteye._model.messages.model import Media, Part, Text, ToolCall, ToolResult
from agenteye._model.messages.reading import read_message, read_parts
from agenteye._model.vocabulary import Event
from agenteye._record.durations import MOST_OPEN, forget_oldest

_MOST_COMPARED = 128  # Of the newest messages. With MOST_OPEN replies, their hashes take 20 MB.
_MOST_ALIKE = 256  # Replies in the same words.
_MOST_DIGESTS = 100_000
_NO_IDS = hash("")  # Where the provider gave tool calls none, a framework may make some up.


@dataclass(slots=True, eq=False)
class _Exchange:
    """A request that was answered."""

    session_id: str
    user: str | None
    history: "array[int]"
    call_ids: int
    is_continued: bool = False


_exchanges: dict[int, list[_Exchange]] = {}  # By the words of the reply.
_sessions: dict[str, tuple[str, str | None]] = {}  # With the user, by the id of a response or a conversation.
_order: dict[_Exchange, None] = {}  # Oldest first.
_digests: dict[int, int] = {}  # By the hash of a message's JSON, that of its words.
for _table in _exchanges, _sessions, _order:
    fork.in_child(_table.clear)


def remember(session_id: str, request: Request, response: Event) -> None:
    if request.continues:
        _sessions.setdefault(request.continues, (session_id, request.user))
    if "response_id" in response and request.route.api in (RESPONSES, INTERACTIONS):
        _sessions[response["response_id"]] = session_id, request.user
    if len(_sessions) > MOST_OPEN:
        forget_oldest(_sessions)
    words, call_ids = _hashes_of(read_parts(response.get("content")))
    exchange = _Exchange(session_id, request.user, _history(request.messages), call_ids)
    alike = _exchanges.setdefault(words, [])
    alike.append(exchange)
    del alike[:-_MOST_ALIKE]
    _order[exchange] = None
    if len(_order) > MOST_OPEN:
        _forget_oldest_exchanges()


def _forget_oldest_exchanges() -> None:
    forget_oldest(_order)
    for words, alike in _exchanges.copy().items():
        alike[:] = [exchange for exchange in alike if exchange in _order]
        if not alike:
            _exchanges.pop(words, None)


def session_continued_by(request: Request) -> str | None:
    """The one session that the request goes on with, if exactly one fits."""
    user, ending = request.user, request.ending
    if request.continues and (named := _sessions.get(request.continues)):
        session_id, earlier_user = named
        return session_id if may_be_same(user, earlier_user) else None
    if not ending.has_reply:
        return None
    words, call_ids = _hashes_of(ending.reply)
    if not (alike := _exchanges.get(words)):
        return None
    history = _history(request.messages[: -ending.length])
    alike = [each for each in alike if may_be_same(user, each.user) and each.call_ids in (_NO_IDS, call_ids)]
    # An app may drop its oldest messages. It may also go back to ask again, but going on is likelier.
    fitting = [exchange for exchange in alike if exchange.history == history]
    fitting = fitting or [exchange for exchange in alike if exchange.history[-len(history) :] == history]
    fitting = [exchange for exchange in fitting if not exchange.is_continued] or fitting
    if len({exchange.session_id for exchange in fitting}) != 1:
        return None
    for exchange in fitting:
        exchange.is_continued = True
    return fitting[0].session_id


def may_be_same(user: str | None, other: str | None) -> bool:
    return user is None or other is None or user == other


def _hashes_of(reply: list[Part]) -> tuple[int, int]:
    """Of its words, and of its tool calls' ids. A client may resend it in other blocks, less its thinking."""
    text, names, ids = "", [], []
    for part in reply:
        if type(part) is Text:
            text += part.text
        elif type(part) is ToolCall:
            names.append(part.name)
            ids.append(part.id)
    return hash(("".join(text.split()), *names)), hash("".join(ids))


def _history(messages: Sequence[Any]) -> "array[int]":
    """A hash of each message, without the instructions, which may hold the time of day."""
    if len(_digests) > _MOST_DIGESTS:
        _digests.clear()
    messages = messages[-_MOST_COMPARED:]
    keys = list(map(hash, map(encoder(), messages, repeat(None), repeat(OPTIONS))))
    digests = list(map(_digests.get, keys))
    for place in [place for place, digest in enumerate(digests) if digest is None]:
        digests[place] = _digests[keys[place]] = _digest(messages[place])
    return array("q", filter(None, digests))


def _digest(item: Any) -> int:
    """Of what a message says, so that a cache marker which has moved on changes nothing."""
    role, parts = read_message(item)
    return 0 if role in SYSTEM_ROLES else hash((role, *filter(None, map(_said_in, parts))))


def _said_in(part: Part) -> object:
    match part:
        case Text() | Media():
            return part
        case ToolCall(id_, name, arguments):
            return id_, name, repr(arguments)
        case ToolResult(id_, content):
            return id_, *map(_said_in, read_parts(content))
    return None
