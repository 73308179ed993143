"""The fields of the two events that a kept span becomes."""

from agenteye._model.genai import blocks, names
from agenteye._model.genai.dialects import dialect_of
from agenteye._model.genai.foreign import ForeignSpan
from agenteye._model.vocabulary import STANDARD_FIELDS, Event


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


def tool_fields(span: ForeignSpan, withheld_by: str | None) -> tuple[Event, Event]:
    dialect = dialect_of(span)
    ids = {"tool_name": dialect.tool_name(span), "tool_call_id": dialect.tool_call_id(span) or span.span_id}
    use: Event = dict(ids)
    result: Event = dict(ids)
    if withheld_by is None:
        use["input"] = blocks.tool_input(dialect.tool_input(span))
        result["output"] = dialect.tool_output(span)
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


_OURS = frozenset().union(*STANDARD_FIELDS.values())
