"""One step, in a line or in the panel."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

from agenteye._analysis.gist import step_line
from agenteye._dashboard import conversation
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import NotFound, Page
from agenteye._model.content import CONTENT_FIELDS, WITHHELD
from agenteye._model.filters import STATUSES
from agenteye._model.rows import as_dict
from agenteye.read import Explorer, SpanRow, TreeRow

_SHOWN_ELSEWHERE = frozenset(
    {"timestamp", "type", "session_id", "agent_id", "duration_ms", "content_withheld", "error", "traceback"}
)
_SPOKEN = ("system", "messages", "content")
_MOST_EARLIER_CALLS = 4  # Of each sort, so that side calls do not hide the conversation.
_MOST_TOOL_CALLS = 100  # How many of the calls after a response are searched for its tools' results.


def find_step(tree: list[TreeRow], event_id: int | None) -> TreeRow | None:
    """The step that an event opens, closes or is."""
    if event_id is None:
        return None
    return next((span for span in tree if event_id in (span.opener_id, span.closer_id)), None)


def one_liners(reader: Explorer, spans: Iterable[SpanRow]) -> Iterator[str]:
    """What each step was about."""
    wanted = (replace(span, opener_id=None) if _is_told_by_its_end(span) else span for span in spans)
    for step in reader.with_events(wanted):
        withheld = any("content_withheld" in event for event in step.events)
        yield step_line(as_dict(step.span) | {"input_tokens": None, "cost_usd": None}, step.events) or (
            WITHHELD if withheld else ""
        )


def _is_told_by_its_end(span: SpanRow) -> bool:
    """A model request repeats a whole conversation, and what matters about a hook is its decision."""
    return span.kind in ("model", "hook") and span.closer_id is not None


def step_panel(reader: Explorer, address: Address, tree: list[TreeRow], event_id: int) -> Page:
    span = find_step(tree, event_id)  # A repeated question is an event of no step.
    ids = [span.opener_id, span.closer_id] if span else [event_id]
    stored = list(reader.events_by_id([id_ for id_ in ids if id_]))
    events = [event.parse() for event in stored]
    if not events or events[0]["session_id"] != tree[0].session_id:
        raise NotFound(f"There is no step {event_id} in this session.")
    fields = {name: value for event in events for name, value in event.items()}
    is_chat = span is not None and span.kind == "model"
    hidden = _SHOWN_ELSEWHERE.union(_SPOKEN if is_chat else ())
    rest = {name: value for name, value in fields.items() if name not in hidden}
    payloads = {name: value for name, value in rest.items() if _tells_the_story(name, value)}
    ids_last = sorted(rest, key=lambda name: name.endswith("_id"))
    return Page(
        "parts/step.html",
        span=span,
        stored=stored,
        fields=fields,
        passages=_passages(reader, tree, span) if span and is_chat else [],
        payloads=payloads,
        details={name: rest[name] for name in ids_last if name not in payloads},
    )


def _tells_the_story(name: str, value: object) -> bool:
    if name == "outcome":
        return value not in STATUSES  # Such as a hook's "deny".
    return value is not None and (name in CONTENT_FIELDS or name == "reason")


def _passages(reader: Explorer, tree: list[TreeRow], call: TreeRow) -> list[conversation.Passage]:
    steps = sorted((span for span in tree if span.kind in ("model", "tool")), key=attrgetter("start"))
    place = steps.index(call)
    (step,) = reader.with_events([call])
    earlier = reader.with_events(_earlier_calls(call, steps[:place]))
    return conversation.passages(earlier, step, reader.with_events(_tools_after(call, steps, place)))


def _earlier_calls(call: TreeRow, before: list[TreeRow]) -> list[TreeRow]:
    """The calls that it may continue: the latest of its own run, of earlier turns, and of any agent."""
    calls = [span for span in before if span.kind == "model"]
    of_this_run = [span for span in calls if span.parent_id == call.parent_id]
    of_earlier_turns = [
        span for span in calls if span.agent_id == call.agent_id and span.turn_id != call.turn_id
    ]
    chosen = {
        span.id for some in (calls, of_this_run, of_earlier_turns) for span in some[-_MOST_EARLIER_CALLS:]
    }
    return [span for span in calls if span.id in chosen]


def _tools_after(call: TreeRow, steps: list[TreeRow], place: int) -> list[TreeRow]:
    """The agent's tool steps that may have run what the call asked for.

    Providers reuse call ids, so these end at its run's next call, and leave out other runs that ask a model.
    """
    other_askers = {span.parent_id for span in steps[:place] if span.kind == "model"} - {call.parent_id}
    tools: list[TreeRow] = []
    for span in steps[place + 1 :]:
        is_sibling = span.parent_id == call.parent_id
        if span.agent_id != call.agent_id:
            continue
        if span.kind == "model" and not is_sibling:
            other_askers.add(span.parent_id)
        elif span.kind == "model" and span.start >= (call.end or 0):
            break
        elif span.kind == "tool" and span.parent_id not in other_askers:
            tools.append(span)
    return tools[:_MOST_TOOL_CALLS]
