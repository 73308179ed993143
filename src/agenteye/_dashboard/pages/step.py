"""One step, in a line or in the panel."""

from collections.abc import Iterator
from itertools import takewhile

from agenteye._dashboard import conversation
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import NotFound, Page
from agenteye._model.content import CONTENT_FIELDS, WITHHELD
from agenteye._model.display import step_line
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.events import events_by_id
from agenteye._store.filters import STATUSES
from agenteye._store.sessions import Row
from agenteye._store.spans import with_events

_SHOWN_ELSEWHERE = frozenset(
    {"timestamp", "type", "session_id", "agent_id", "duration_ms", "content_withheld", "error", "traceback"}
)
_SPOKEN = ("system", "messages", "content")
_MOST_TOOL_CALLS = 100  # How many of the calls after a response are searched for its tools' results.


def find_step(tree: list[Row], event_id: int | None) -> Row | None:
    """The step that an event opens, closes or is."""
    if event_id is None:
        return None
    return next((span for span in tree if event_id in (span["opener_id"], span["closer_id"])), None)


def one_liners(store: Store, spans: list[Row]) -> Iterator[str]:
    """What each step was about. Model requests, which repeat whole conversations, are not even read."""
    wanted = [span | {"opener_id": None} if span["kind"] == "model" else span for span in spans]
    for span in with_events(store, wanted):
        events = [event for event in (span["opener"], span["closer"]) if event]
        withheld = any("content_withheld" in event for event in events)
        yield step_line(span | {"input_tokens": None}, events) or (WITHHELD if withheld else "")


def step_panel(store: Store, address: Address, tree: list[Row], event_id: int) -> Page:
    span = find_step(tree, event_id)  # A repeated question is an event of no step.
    ids = [span["opener_id"], span["closer_id"]] if span else [event_id]
    stored = sorted(events_by_id(store, ids).values(), key=lambda event: ids.index(event.id))
    events = [event.parse() for event in stored]
    if not events or events[0]["session_id"] != tree[0]["session_id"]:
        raise NotFound(f"There is no step {event_id} in this session.")
    fields = {name: value for event in events for name, value in event.items()}
    is_chat = span is not None and span["kind"] == "model"
    hidden = _SHOWN_ELSEWHERE.union(_SPOKEN if is_chat else ())
    rest = {name: value for name, value in fields.items() if name not in hidden}
    told = {name for name, value in rest.items() if _tells_the_story(name, value)}
    return Page(
        "parts/step.html",
        span=span,
        stored=stored,
        fields=fields,
        passages=_passages(store, tree, span, events) if span and is_chat else [],
        payloads={name: value for name, value in rest.items() if name in told},
        details={
            name: rest[name]
            for name in sorted(rest, key=lambda name: name.endswith("_id"))
            if name not in told
        },
    )


def _tells_the_story(name: str, value: object) -> bool:
    if name == "outcome":
        return value not in STATUSES  # Such as a hook's "deny".
    return value is not None and (name in CONTENT_FIELDS or name == "reason")


def _passages(store: Store, tree: list[Row], span: Row, events: list[Event]) -> list[conversation.Passage]:
    own = sorted((other for other in tree if other["agent_id"] == span["agent_id"]), key=lambda s: s["start"])
    place = own.index(span)
    earlier = [other for other in own[:place] if other["kind"] == "model"]
    # The call before it in this run of the agent, or else in an earlier turn.
    previous = [other for other in earlier if other["parent_id"] == span["parent_id"]] or [
        other for other in earlier if other["turn_id"] != span["turn_id"]
    ]
    history = [
        call[end] for call in with_events(store, previous[-1:]) for end in ("opener", "closer") if call[end]
    ]
    later = takewhile(
        lambda other: (
            other["kind"] != "model" or other["parent_id"] != span["parent_id"] or _overlaps(other, span)
        ),
        own[place + 1 :],
    )
    tools = [other for other in later if other["kind"] == "tool"]
    tools.sort(key=lambda tool: tool["parent_id"] != span["parent_id"])
    return conversation.passages(history, events, with_events(store, tools[:_MOST_TOOL_CALLS]))


def _overlaps(later: Row, span: Row) -> bool:
    return span["end"] is None or later["start"] < span["end"]
