"""The panel that shows one step."""

from agenteye._dashboard import conversation
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import NotFound, Page
from agenteye._dashboard.retries import attempts_by_call
from agenteye._explorer import Explorer
from agenteye._model.content import CONTENT_FIELDS
from agenteye._model.filters import STATUSES
from agenteye.read import SpanRow

_SHOWN_ELSEWHERE = frozenset(
    {"timestamp", "type", "session_id", "agent_id", "duration_ms", "content_withheld", "error", "traceback"}
)
_SPOKEN = ("system", "messages", "content")
_NEARBY_CALLS = 300  # On each side of a model call, how many are searched for those that go with it.
_MOST_EARLIER_CALLS = 4  # Of each sort, so that side calls do not hide the conversation.
_MOST_TOOL_CALLS = 100  # How many of the calls after a response are searched for its tools' results.


def step_panel(reader: Explorer, address: Address, session_id: str, event_id: int) -> Page:
    """The step that an event opens, closes or is. A score is an event of no step."""
    span = reader.find.step(session_id, event_id)
    if span and event_id not in (span.opener_id, span.closer_id):
        span = None
    ids = [span.opener_id, span.closer_id] if span else [event_id]
    stored = list(reader.log.rows([id_ for id_ in ids if id_]))
    if not stored or stored[0].session_id != session_id:
        raise NotFound(f"There is no step {event_id} in this session.")
    fields = {name: value for event in stored for name, value in event.parse().items()}
    is_chat = span is not None and span.kind == "model"
    hidden = _SHOWN_ELSEWHERE.union(_SPOKEN if is_chat else ())
    rest = {name: value for name, value in fields.items() if name not in hidden}
    payloads = {name: value for name, value in rest.items() if _tells_the_story(name, value)}
    ids_last = sorted(rest, key=lambda name: name.endswith("_id"))
    around = reader.timeline.calls_around(span, reach=_NEARBY_CALLS) if span and is_chat else []
    passages, change = _arrange(reader, span, around) if span and is_chat else ([], None)
    step_id = span.id if span else event_id
    return Page(
        "parts/step.html",
        address=address,
        span=span,
        stored=stored,
        fields=fields,
        passages=passages,
        change=change,
        attempts=attempts_by_call(around).get(step_id, ()),
        payloads=payloads,
        details={name: rest[name] for name in ids_last if name not in payloads},
        findings=[found for found in reader.findings.last_known(session_id) if step_id in found.step_ids],
        scores=[score for score in reader.iter_scores(session=[session_id]) if score.step_id == step_id],
        turn=reader.find.turn(step_id),
    )


def _tells_the_story(name: str, value: object) -> bool:
    if name == "outcome":
        return value not in STATUSES  # Such as a hook's "deny".
    return value is not None and (name in CONTENT_FIELDS or name == "reason")


def _arrange(reader: Explorer, call: SpanRow, steps: list[SpanRow]) -> conversation.Arrangement:
    place = sum((span.start, span.id) < (call.start, call.id) for span in steps)
    (step,) = reader.with_events([call])
    earlier = reader.with_events(_earlier_calls(call, steps[:place]))
    return conversation.arrange(earlier, step, reader.with_events(_tools_after(call, steps, place)))


def _earlier_calls(call: SpanRow, before: list[SpanRow]) -> list[SpanRow]:
    """The calls that it may continue: the latest of its own run, of earlier turns, and of any agent."""
    calls = [span for span in before if span.kind == "model" and not span.retried]
    of_this_run = [span for span in calls if span.parent_id == call.parent_id]
    of_earlier_turns = [
        span for span in calls if span.agent_id == call.agent_id and span.turn_id != call.turn_id
    ]
    chosen = {
        span.id for some in (calls, of_this_run, of_earlier_turns) for span in some[-_MOST_EARLIER_CALLS:]
    }
    return [span for span in calls if span.id in chosen]


def _tools_after(call: SpanRow, steps: list[SpanRow], place: int) -> list[SpanRow]:
    """The agent's tool steps that may have run what the call asked for.

    Providers reuse call ids, so these end at its run's next call, and leave out other runs that ask a model.
    """
    other_askers = {span.parent_id for span in steps[:place] if span.kind == "model"} - {call.parent_id}
    tools: list[SpanRow] = []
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
