"""What a request adds to the conversation that it continues.

A request repeats its history, but seldom exactly: a window slides, a summary replaces the start, the system
prompt changes, and side calls and other agents come between. So each request is matched with the recent
call that it follows best, and what comes after the end of that call is new, even a third "yes".

A request with a `previous_response_id` needs no matching, and holds only what is new.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

from agenteye._base.encoding import text_of
from agenteye._model.failure import status_of
from agenteye._model.messages.items import (
    SYSTEM_ROLES,
    Item,
    is_cut_note,
    items_in,
    message_items,
    tool_items,
)
from agenteye._model.messages.model import Media, ToolCall, ToolResult
from agenteye._model.messages.once import ConvertOnce, common_length
from agenteye._model.messages.reading import items_of, read_parts
from agenteye._model.messages.reprs import revived_blocks
from agenteye._model.vocabulary import Event

_MOST_RECENT = 128  # Calls that a later request can be matched with.
_MOST_SEEN = 100_000
_MOST_ALIKE = 4  # How many of the calls that begin or end with the same item are tried.
_MOST_ENDED = 16
_MOST_PARALLEL = 2000  # How far before a result its call is looked for.
_key_of = itemgetter(0)


@dataclass(slots=True, eq=False, weakref_slot=True)
class Request:
    """A model request, and its reply once that is known."""

    order: int  # Rises with each request of the session.
    agent_id: str
    run_id: int  # The step that made the call. It tells parallel runs of one agent apart.
    turn_id: int
    model: str
    tools: list[Item]
    system: list[Item]  # The `system` field, and the system messages that the history begins with.
    messages: list[list[Item]]  # The items of each recorded message.
    items: list[Item]  # Those of all messages after the system prompt.
    keys: list[int]  # Of `items`.
    # Its agent, model and system prompt. These tell a side call, such as a classifier, from the main loop.
    setup: tuple[object, ...]
    is_cut: bool  # The recorder left out its oldest messages.
    # Its provider holds the history. `items` are then only the reply that it names, and what it adds.
    is_chained: bool = False
    opening: list[Item] = field(default_factory=list)  # The system messages, which a chain keeps too.
    reply: list[Item] = field(default_factory=list)
    follower: Request | None = None  # The latest request that named its response.
    # The call that it follows. That call's own `previous` is dropped, so that memory stays bounded.
    previous: Request | None = None
    continues: bool = False  # Whether it goes on from all of `previous`, rather than only begins like it.
    known: int = 0  # How many items `previous` accounts for. The rest were appended since.
    inserted: Sequence[int] = ()  # The places of new items before that, such as a summary.
    resent: int = 0  # How many items an attempt since `previous` has sent already.

    @property
    def new_places(self) -> list[int]:
        inserted = self.inserted if self.resent <= self.known else ()
        return [*inserted, *range(max(self.known, self.resent), len(self.items))]

    def call_of(self, place: int) -> ToolCall | None:
        """The call that the tool result at this place answers."""
        result = self.items[place].part
        assert isinstance(result, ToolResult)
        before = (self.items[at].part for at in range(place - 1, max(place - _MOST_PARALLEL, -1), -1))
        if result.id:
            return next((part for part in before if type(part) is ToolCall and part.id == result.id), None)
        # Without ids, the results of one tool come in the order of its calls.
        calls: list[ToolCall] = []
        answered = 0
        for part in before:
            if type(part) is ToolCall and part.name == result.name:
                calls.insert(0, part)
            elif type(part) is ToolResult and calls:
                break
            elif type(part) is ToolResult and part.name == result.name:
                answered += 1
        return calls[answered] if answered < len(calls) else None


class _Overlap(NamedTuple):
    """A run of items that an earlier call, with its reply, and a request both hold."""

    run_length: int
    known: int  # Where the run ends in the request.
    end: int  # Where it ends in the earlier call.


class _Match(NamedTuple):
    """How a request follows an earlier call. The better match is the greater."""

    continues: bool
    known: int  # The length of the request's beginning that the call accounts for.
    run_length: int  # How many items before that point are the same in both.
    same_run: bool
    same_setup: bool


class History:
    """Matches each request with the call that it continues.

    Add a session's requests and replies in time order.
    """

    def __init__(self) -> None:
        self._read_messages = ConvertOnce(message_items)
        self._read_system = ConvertOnce(lambda block: message_items(block, "system"))
        self._read_tools = ConvertOnce(tool_items)
        self._recent: dict[Request, None] = {}  # Oldest first.
        self._by_key: dict[int, list[Request]] = {}
        self._failed: deque[Request] = deque(maxlen=_MOST_ENDED)  # No request continues one of these.
        self._replied: deque[Request] = deque(maxlen=_MOST_ENDED)  # The latest others.
        self._by_response: dict[str, Request] = {}
        self._response_ids: dict[Request, str] = {}  # Of those that go when they are no longer recent.
        # Keys of all items so far. One that a sliding window dropped may come back, and is not new then.
        self._seen: set[int] = set()

    def add_request(self, event: Event, *, order: int, run_id: int = 0, turn_id: int = 0) -> Request:
        recorded = items_of(event.get("messages"))
        messages = self._read_messages(recorded)
        items = list(chain.from_iterable(messages))
        named = event.get("previous_response_id")
        start = next((at for at, item in enumerate(items) if item.role not in SYSTEM_ROLES), len(items))
        start = 0 if named else start
        system = list(chain.from_iterable(self._read_system(items_of(event.get("system")))))
        tools = list(chain.from_iterable(self._read_tools(items_of(event.get("tools")))))
        opening, items = items[:start], items[start:]
        system += opening
        previous = self._by_response.get(text_of(named)) if named else self._answered_by(items, system)
        if previous:
            opening, items = previous.opening, previous.reply + items
            system, tools = system + opening if system else previous.system, tools or previous.tools
        model = text_of(event.get("model") or "")
        request = Request(
            order=order,
            agent_id=event["agent_id"],
            run_id=run_id,
            turn_id=turn_id,
            model=model,
            tools=tools,
            system=system,
            messages=messages,
            items=items,
            keys=list(map(_key_of, items)),
            setup=(event["agent_id"], model, *map(_key_of, system)),
            is_cut=[] in messages[: start + 1] and any(map(is_cut_note, recorded[: start + 1])),
            is_chained=bool(named or previous),
            opening=opening,
        )
        if previous:
            request.previous, request.continues, request.known = previous, True, len(previous.reply)
            _find_resent(request, [previous.follower] if previous.follower else [])
            previous.follower = request
        elif named:
            _find_resent(request, self._failed)
        elif items:
            self._find_previous(request)
            self._remember(request)
        return request

    def add_reply(self, request: Request | None, event: Event) -> list[Item]:
        """Return the items of a model response. `request` is None if that was not recorded."""
        reply = items_in("assistant", read_parts(revived_blocks(event.get("content"))))
        self._seen.update(map(_key_of, reply))
        if request is None:
            return reply
        request.reply = reply
        is_whole = status_of(event) == "success"
        (self._replied if is_whole else self._failed).append(request)
        if request in self._recent and reply:
            self._by_key.setdefault(reply[-1].key, []).append(request)
        if request in self._recent and not is_whole:
            self._forget(request)
        if "response_id" in event and (is_whole or request.is_chained):
            self._by_response[response_id := text_of(event["response_id"])] = request
            if request.known and request in self._recent:  # Keeping all would cost the square of a run.
                self._response_ids[request] = response_id
        return reply

    def last_like(self, request: Request) -> Request | None:
        """The agent's latest call before this one to the same model, of whichever conversation."""
        of_agent = (call for call in reversed(self._recent) if call.agent_id == request.agent_id)
        return next((call for call in of_agent if call.model == request.model and call is not request), None)

    def _answered_by(self, items: list[Item], system: list[Item]) -> Request | None:
        """The call whose tools' results are all that a request holds. Some spans leave out the id of it."""
        first = items[0].part if items else None
        if type(first) is not ToolResult or not first.id or any(item.role == "assistant" for item in items):
            return None
        for call in reversed(self._replied):
            asked = (item.part.id for item in call.reply if type(item.part) is ToolCall)
            if call.system == system and first.id in asked:
                return call
        return None

    def _find_previous(self, request: Request) -> None:
        matches = []
        candidates = self._candidates(request)
        for call in candidates:
            if match := _match(call, request):
                matches.append((match, call.order, call))
        if not matches:
            _find_resent(request, self._failed)
            return
        match, _, previous = max(matches, key=itemgetter(0, 1))
        request.previous, request.continues, request.known = previous, match.continues, match.known
        if match.known == len(request.keys) and self._is_asked_again(previous, request):
            request.known -= len(next(filter(None, reversed(request.messages))))
        elif match.run_length < match.known:
            request.inserted = _inserted(previous, request, self._seen)
        _find_resent(request, (call for call in (*candidates, *self._failed) if call.order > previous.order))
        if match.continues and previous.continues and previous.previous in self._recent:
            self._forget(previous.previous)
        previous.previous = None

    def _candidates(self, request: Request) -> set[Request]:
        """The recent calls whose first item, last item or reply the request holds."""
        shared_keys = self._by_key.keys() & request.keys
        return {call for key in shared_keys for call in self._by_key[key][-_MOST_ALIKE:]}

    def _is_asked_again(self, previous: Request, request: Request) -> bool:
        """Whether a request that repeats an answered one is a new question in the same words, or a retry.

        Only a call that carries no history can be a new question.
        """
        if not previous.reply or previous.continues:
            return False
        if previous.turn_id != request.turn_id:
            return True
        alike = (call for call in reversed(self._recent) if call.setup == request.setup)
        return next(alike, previous) is not previous

    def _remember(self, request: Request) -> None:
        if len(self._seen) > _MOST_SEEN:
            self._seen = set(request.keys)
        self._seen.update(request.keys[place] for place in request.new_places)
        self._recent[request] = None
        for key in _lookup_keys(request):
            self._by_key.setdefault(key, []).append(request)
        if len(self._recent) > _MOST_RECENT:
            # Short calls go first, so that a burst of side calls does not push the conversation out.
            older = sorted(islice(self._recent, _MOST_RECENT // 2), key=lambda call: len(call.keys))
            for call in older[: _MOST_RECENT // 4]:
                self._forget(call)

    def _forget(self, request: Request) -> None:
        del self._recent[request]
        if request in self._response_ids:
            self._by_response.pop(self._response_ids.pop(request), None)
        for key in set(_lookup_keys(request)):
            self._by_key[key] = [call for call in self._by_key[key] if call is not request]
            if not self._by_key[key]:
                del self._by_key[key]


def _find_resent(request: Request, attempts: Iterable[Request]) -> None:
    """Note what the request repeats of calls that failed, or whose replies were dropped."""
    for attempt in attempts:
        if attempt.agent_id == request.agent_id:
            shared = common_length(attempt.keys, request.keys)
            is_whole = bool(shared) and shared == len(request.keys)
            if is_whole and attempt.turn_id != request.turn_id and request.items[-1].role == "user":
                shared -= 1  # The user has asked again.
            request.resent = max(request.resent, shared)


def _lookup_keys(request: Request) -> list[int]:
    """The keys by which later requests find this call: its first and last item, and its reply's last."""
    return [*{request.keys[0], request.keys[-1]}, *map(_key_of, request.reply[-1:])]


def _match(call: Request, request: Request) -> _Match | None:
    """How much of the request the earlier call accounts for, if any."""
    said, keys = [*call.keys, *map(_key_of, call.reply)], request.keys
    sent = len(call.keys)
    run_length, known, end = _overlap(said, keys, later_turn=call.turn_id != request.turn_id)
    holds_reply = end > sent
    if not holds_reply:
        # One equal message, such as a "yes", is no sign of one conversation unless both begin with it.
        if said[0] != keys[0] and run_length < 2:
            return None
        # A request of another agent continues this call only if the items that they share include an
        # assistant's message, as in a handoff.
        is_handed_over = any(item.role == "assistant" for item in islice(request.items, known))
        if call.agent_id != request.agent_id and not is_handed_over:
            return None
    return _Match(
        continues=holds_reply or (end == sent and known < len(keys)),
        known=known,
        run_length=run_length,
        same_run=(call.agent_id, call.run_id) == (request.agent_id, request.run_id),
        same_setup=call.setup == request.setup,
    )


def _overlap(said: list[int], keys: list[int], *, later_turn: bool) -> _Overlap:
    """Find the newest item of the earlier call (`said`) that the request (`keys`) still holds."""
    shared = len(said) if keys[: len(said)] == said else common_length(said, keys)
    present = set(keys) if shared < len(said) else ()
    for end in range(len(said), shared, -1):
        if said[end - 1] not in present:
            continue
        found = []
        for known in _ends_of(said[end - 1], keys):
            run_length = common_length(said[end - 1 :: -1], keys[known - 1 :: -1])
            # A match within the common prefix is a coincidence, unless a sliding window has moved over
            # repeated messages.
            is_window = run_length == known or (later_turn and run_length > 1)
            if known > shared or (is_window and end == len(said) and known < len(keys)):
                found.append(_Overlap(run_length, known, end))
        # A request that repeats the reply also adds to it, so prefer a match that leaves new items.
        leaving_news = [overlap for overlap in found if overlap.known < len(keys) or end < len(said)]
        if found:
            return max(leaving_news or found)
    return _Overlap(shared, shared, shared)


def _ends_of(key: int, keys: list[int]) -> Iterator[int]:
    """The places just after the last few items with this key."""
    backwards, passed = keys[::-1], 0
    for _ in range(min(keys.count(key), _MOST_ALIKE)):
        passed = backwards.index(key, passed) + 1
        yield len(keys) - passed + 1


def _inserted(previous: Request, request: Request, seen: set[int]) -> list[int]:
    """The places, among the known items, of those that were not said before in any form."""
    said = {*previous.keys, *map(_key_of, previous.reply)}
    unseen = set(request.keys[: request.known]) - said - seen
    if not unseen:
        return []
    present = set(request.keys)
    removed = [item for item in (*previous.items, *previous.reply) if item.key not in present]
    removed_text = "\n".join(item.text for item in removed)
    removed_ids = {item.part.id for item in removed if isinstance(item.part, (ToolCall, ToolResult))}

    def is_shortened(item: Item) -> bool:
        if isinstance(item.part, (ToolCall, ToolResult)):
            return item.part.id in removed_ids
        kept = item.text if isinstance(item.part, Media) else item.text.partition("…[cut: ")[0].strip()
        return kept in removed_text

    known_items = enumerate(request.items[: request.known])
    return [place for place, item in known_items if item.key in unseen and not is_shortened(item)]
