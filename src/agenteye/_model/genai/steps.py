"""The fields of the two events that a kept span becomes."""

from collections.abc import Mapping
from typing import Any

from agenteye._model.genai import names
from agenteye._model.genai.dialects import dialect_of
from agenteye._model.genai.foreign import ForeignSpan, as_dict
from agenteye._model.genai.outbound import text
from agenteye._model.messages import blocks
from agenteye._model.vocabulary import STANDARD_FIELDS, Event

_OURS = frozenset[str]().union(*STANDARD_FIELDS.values())  # Names that no custom field may take.


def model_fields(span: ForeignSpan, withheld_by: str | None) -> tuple[Event, Event]:
    dialect = dialect_of(span)
    request = dialect.request(span)
    response = dialect.response(span) | dialect.ending(span)
    if withheld_by is None:
        request["messages"] = dialect.input_messages(span) or None
        request["system"] = dialect.system(span) or None
        request["tools"] = dialect.tools(span) or None
        if content := blocks.reply(dialect.output_messages(span)):
            response |= {"content": content, "role": "assistant"}
    return _pair(span, request, response, withheld_by)


def tool_fields(span: ForeignSpan, withheld_by: str | None, asked: list[Any]) -> tuple[Event, Event]:
    """`asked` holds the model's own tool calls, which supply what some libraries' spans leave out."""
    dialect = dialect_of(span)
    name, call_id = dialect.tool_name(span), dialect.tool_call_id(span)
    given = output = None
    if withheld_by is None:
        given, output = dialect.tool_input(span), dialect.tool_output(span)
        if call := next((call for call in asked if _is_call(call, name, call_id, given)), None):
            asked.remove(call)
            call_id = call_id or text(call.get("id") or span.span_id)
            given = given if isinstance(given, Mapping) else call.get("input")
    ids = {"tool_name": name, "tool_call_id": call_id or span.span_id}
    use: Event = {**ids, "input": blocks.tool_input(given)}
    result: Event = {**ids, "output": output}
    result |= dialect.ending(span)
    result["duration_ms"] = max(round((span.end_ns - span.start_ns) / 1e6), 0)
    return _pair(span, use, result, withheld_by)


def agent_fields(span: ForeignSpan, withheld_by: str | None) -> tuple[Event, Event]:
    """As far as they are known, for an agent's start is written while its span is open."""
    dialect = dialect_of(span)
    start: Event = {}
    end: Event = {}
    if withheld_by is None:
        start["goal"] = dialect.goal(span)
        end["summary"] = dialect.summary(span)
    return _pair(span, start, end | dialect.ending(span), withheld_by)


def _is_call(call: Mapping[str, Any], name: str, call_id: str | None, given: object) -> bool:
    if call_id is not None:
        return call.get("id") == call_id
    arguments = as_dict(call.get("input"))
    return call.get("name") == name and (given == arguments or [given] == list(arguments.values()))


def _pair(span: ForeignSpan, opener: Event, closer: Event, withheld_by: str | None) -> tuple[Event, Event]:
    shared: Event = {"user_id": span.text(names.USER)}
    for key, value in span.attributes.items():
        if key.startswith(names.FIELD_PREFIX) and (name := key.removeprefix(names.FIELD_PREFIX)) not in _OURS:
            shared[name] = value
    if withheld_by is not None and dialect_of(span).has_content(span):
        shared["content_withheld"] = withheld_by
    return _known(opener | shared), _known(closer | shared)


def _known(fields: Event) -> Event:
    return {name: value for name, value in fields.items() if value is not None}
