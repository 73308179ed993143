"""The fields of the events that a span becomes."""

from collections.abc import Mapping
from typing import Any

from agenteye._model.content import CONTENT_FIELDS
from agenteye._model.messages import blocks
from agenteye._model.vocabulary import BILLING_DETAILS, STANDARD_FIELDS, Event
from agenteye._spans import conversation, names, spellings
from agenteye._spans.bodies import parameters_in
from agenteye._spans.foreign import as_dict
from agenteye._spans.outbound import text
from agenteye._spans.reading import Reading

# Names that no custom field may take. Billing fields are reserved only on model calls.
_STANDARD = CONTENT_FIELDS.union(*STANDARD_FIELDS.values()) - {*BILLING_DETAILS, "name", "value", "source"}
_NO_CONTENT = {"parameters"}


def request_fields(reading: Reading, withheld_by: str | None, *, with_messages: bool) -> Event:
    dialect = reading.dialect
    request = dialect.request(reading)
    if withheld_by is None:
        if with_messages and (messages := dialect.input_messages(reading)):
            request["messages"] = messages
        body = conversation.request_body(reading)
        request = parameters_in(body) | request if body else request
        if system := dialect.system(reading, body):
            request["system"] = system
        if tools := dialect.tools(reading, body):
            request["tools"] = tools
    return request


def model_of(request: Event) -> Event:
    return {"model": request["model"]} if "model" in request else {}


def response_fields(reading: Reading, withheld_by: str | None) -> Event:
    response = usage_fields(reading)
    response |= reading.dialect.ending(reading)
    # Even where content is withheld, the reply tells the ids of the tool calls that follow.
    if content := reading.dialect.reply(reading):
        response["content"] = content
        if withheld_by is None:
            response["role"] = "assistant"
    return response


def usage_fields(reading: Reading) -> Event:
    """What a span tells of a response, with input tokens as events count them: without the cached ones."""
    fields = reading.dialect.response(reading)
    total = fields.pop("total_tokens", None)
    cached = fields.get("cache_read_input_tokens", 0) + fields.get("cache_creation_input_tokens", 0)
    if cached and "input_tokens" in fields and reading.dialect.input_includes_cache(reading):
        given = fields["input_tokens"]
        # Some libraries depart from the conventions, and their own figures then prove it.
        is_apart = given < cached or total == given + cached + fields.get("output_tokens", 0)
        fields["input_tokens"] = given if is_apart else given - cached
    # Gemini and Grok count reasoning beside the output, and some libraries pass that on.
    reasoning, output = fields.get("output_reasoning_tokens", 0), fields.get("output_tokens", 0)
    beyond = total - fields["input_tokens"] - cached - output if total and "input_tokens" in fields else 0
    if reasoning and (reasoning > output or reasoning == beyond):
        fields["output_tokens"] = output + round(reasoning)
    elif beyond > 0 and "output_tokens" in fields:
        fields.setdefault("unexplained_tokens", beyond)
    if "compaction_input_tokens" in fields or "compaction_output_tokens" in fields:
        for name in "input_tokens", "output_tokens":  # Anthropic bills for it beside the call's own.
            fields[name] = fields.get(name, 0) + fields.pop(f"compaction_{name}", 0)
    return fields


def tool_fields(reading: Reading, withheld_by: str | None, asked: list[Any]) -> tuple[Event, Event]:
    """`asked` holds the model's calls that have not run. This one is taken out, and supplies its id."""
    dialect, span = reading.dialect, reading.span
    name, call_id, given = (
        dialect.tool_name(reading),
        dialect.tool_call_id(reading),
        dialect.tool_input(reading),
    )
    call = _asked_call(asked, name, call_id, given) if asked else None
    if call:
        asked.remove(call)
        # A framework may make up an id of its own, but the conversation goes on with the model's.
        call_id = text(call["id"]) if call.get("id") else call_id
        given = given if isinstance(given, Mapping) else call.get("input")
    use: Event = {"tool_name": name, "tool_call_id": call_id or span.span_id}
    result = use.copy()
    if withheld_by is None:
        if given is not None:
            use["input"] = given if type(given) is dict else blocks.tool_input(given)
        if (output := dialect.tool_output(reading)) is not None:
            result["output"] = output
    result |= dialect.ending(reading)
    result["duration_ms"] = max(round((span.end_ns - span.start_ns) / 1e6), 0)
    shared = shared_fields(reading, withheld_by)
    return (use | shared, result | shared) if shared else (use, result)


def agent_start_fields(reading: Reading, withheld_by: str | None) -> Event:
    """The fields that are known so far. An agent's start is written while its span is still open."""
    goal = reading.dialect.goal(reading) if withheld_by is None else None
    shared = shared_fields(reading, withheld_by)
    return {"goal": goal, **shared} if goal else shared


def agent_end_fields(reading: Reading, withheld_by: str | None) -> Event:
    end = reading.dialect.ending(reading)
    summary = reading.dialect.summary(reading) if withheld_by is None else None
    if summary:
        end["summary"] = summary
    end |= shared_fields(reading, withheld_by)
    return end


def score_fields(attributes: Mapping[str, Any]) -> Event | None:
    """The score that an evaluation's span or span event holds, if it has a name and a value."""
    name, label = attributes.get(names.EVALUATION_NAME), attributes.get(names.EVALUATION_LABEL)
    value = attributes.get(names.EVALUATION_VALUE, label)
    if label in ("true", "false"):
        value = label == "true"
    if not isinstance(name, str) or not isinstance(value, str | int | float):
        return None
    score = {
        "name": name,
        "value": value,
        "source": attributes.get(names.SCORE_SOURCE),
        "comment": attributes.get(names.EVALUATION_EXPLANATION),
    }
    return {field: value for field, value in score.items() if value is not None}


def _asked_call(asked: list[Any], name: str, call_id: str | None, given: object) -> Any:
    named = [call for call in asked if call.get("name") == name]
    for call in asked:
        if call_id is not None and call.get("id") == call_id:
            return call
    for call in named:
        arguments = as_dict(call.get("input"))
        if given == arguments or [given] == list(arguments.values()):
            return call
    return named[0] if len(named) == 1 else None


def shared_fields(reading: Reading, withheld_by: str | None) -> Event:
    """The fields that go on both of a step's events."""
    shared = _custom_fields(reading) if reading.layout.fields else {}
    if "user_id" in reading.facts:
        shared["user_id"] = reading.facts["user_id"]
    if withheld_by is not None and _has_content(reading):
        shared["content_withheld"] = withheld_by
    return shared


def _has_content(reading: Reading) -> bool:
    in_attributes = reading.layout.flattened or reading.layout.content.keys() - _NO_CONTENT
    return bool(in_attributes) or any(event.name.startswith("gen_ai.") for event in reading.span.events)


def _custom_fields(reading: Reading) -> Event:
    billing = BILLING_DETAILS if reading.kind == "model" else ()
    return {
        name: list(value) if type(value) is tuple else value
        for name, value in reading.dialect.metadata(reading).items()
        if not (
            value is None or name in _STANDARD or name in billing or name.startswith(spellings.BOOKKEEPING)
        )
    }
