"""How any library's spans are read. A dialect overrides only what is truly its library's own."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from agenteye._model.failure import EXCEPTION_OUTCOMES
from agenteye._model.messages.reading import newest_text, reply_text
from agenteye._model.secrets import mask_evident_secrets
from agenteye._model.vocabulary import Event
from agenteye._spans import conversation, names, spellings
from agenteye._spans.bodies import parameters_in
from agenteye._spans.foreign import ForeignSpan, as_dict, parsed
from agenteye._spans.providers import provider_named
from agenteye._spans.reading import Reading

NO_STEP = "no step"  # The kind of a span that is understood, and gives no events.
TOLD_LATER = "told later"  # That of one that ends before its model call does, which a later span will tell.

EMBEDDINGS = ("embeddings", "embedding", "aembedding")
RETRIEVAL = ("retrieval", "retriever")
# By operation or label, in lower case.
KINDS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion", "llm"), "model"),
    **dict.fromkeys(("acompletion", "generation", *EMBEDDINGS), "model"),
    **dict.fromkeys(("execute_tool", "tool", *RETRIEVAL), "tool"),
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
    "invoke_workflow": "workflow",
    **dict.fromkeys(("create_agent", "execute_task", "task", "chain", "prompt"), NO_STEP),
}
_NAMED_BY_OPERATION = ("invoke_agent ", "invoke_workflow ", "execute_tool ")
_MODEL_LIBRARIES = ("genai", "anthropic", "openai", "langchain")
_NO_ERROR_TYPE = (None, "_OTHER", "unknown")
_DROPPED_STREAM = "abandoned stream"  # The official instrumentors' error, when a reader stops early.


class Revealed(NamedTuple):
    """What a span does not say in time, and a descendant tells."""

    kind: str | None = None
    name: str | None = None


class Dialect:
    # Whether its tool spans only carry a call that a framework may be making, and tracing too.
    is_transport = False
    # Whether its outermost span is a run of its own, if it is of no other kind.
    outermost_is_run = False
    # Whether the usage on a run's span is always a sum of calls that have spans of their own.
    sums_up_calls = False

    def claims(self, library: str, keys: Collection[str]) -> bool:
        """Whether a span is in this dialect. A span from the console exporter names no library."""
        return True

    def facts(self, reading: Reading) -> dict[str, str]:
        """What a span is and whose, by the names in spellings.IDENTITY."""
        return reading.layout.read_identity(reading.span.attributes)

    def metadata(self, reading: Reading) -> Event:
        """The names and values that may be the user's custom fields."""
        fields: Event = {}
        for name, key in reading.layout.fields:
            value = reading.span.attributes[key]
            if key == spellings.METADATA:
                fields |= as_dict(parsed(value))
            else:
                fields[name] = parsed(value) if key in spellings.TAGS else value
        return fields

    def kind(self, reading: Reading) -> str | None:
        """Judge a span by what it carries so far. None if that tells nothing."""
        facts, name = reading.facts, reading.span.name
        stated = KINDS.get(facts.get("operation", "")) or KINDS.get(facts.get("label", "").lower())
        if stated is None and name.startswith(_NAMED_BY_OPERATION):
            stated = KINDS[name.partition(" ")[0]]
        if stated is not None and stated != NO_STEP:
            return stated
        if "count_tokens" in name:
            return NO_STEP
        if "model" in facts and reading.layout.has_usage:
            return "model"
        if "tool_name" in facts:
            return "tool"
        if names.EVALUATION_NAME in reading.span.attributes:
            return "score"
        if "model" in facts and "operation" in facts and reading.span.failed:
            return "model"
        return "workflow" if self.outermost_is_run and reading.is_outermost else stated

    def foresee(self, reading: Reading, asked: list[str]) -> Reading | None:
        """What an open span is, if it has only its name so far. `asked` are the tools that are due to run."""
        return None

    def may_become_model(self, reading: Reading) -> bool:
        """Whether a span that has just started without a kind could end as a model call."""
        span = reading.span
        return "operation" not in reading.facts and (
            span.name.startswith("chat ")
            or "provider" in reading.facts
            or any(word in span.library for word in _MODEL_LIBRARIES)
        )

    def whole_call(self, span: ForeignSpan) -> ForeignSpan:
        """A model call's span that has ended, with the times of the call."""
        return span

    def reveals(self, reading: Reading, ancestors: Iterator[Reading]) -> dict[Reading, Revealed]:
        """What a span that has ended tells of its ancestors, which come nearest first."""
        return {}

    def agent_name(self, reading: Reading) -> str | None:
        """None if it is not known yet. A workflow that has none takes that of its first agent."""
        span = reading.span
        operation, _, subject = span.name.partition(" ")
        if reading.kind != "agent":
            return span.text("gen_ai.workflow.name") or (
                subject if operation == "invoke_workflow" else span.name
            )
        if "label" in reading.facts and "operation" not in reading.facts:
            return span.text("agent.name") or span.name
        return reading.facts.get("agent") or (subject if operation == "invoke_agent" else None)

    def goal(self, reading: Reading) -> str | None:
        if "messages" in reading.layout.content or reading.span.events:
            return newest_text(self.input_messages(reading), "user")
        return conversation.words_in(reading.content("input"), "user") if reading.layout.content else None

    def summary(self, reading: Reading) -> str | None:
        if "reply" in reading.layout.content:
            return newest_text(reading.content("reply"), "assistant")
        if reading.span.events and "output" not in reading.layout.content:
            return reply_text(self.reply(reading))
        return (
            conversation.words_in(reading.content("output"), "assistant") if reading.layout.content else None
        )

    def request(self, reading: Reading) -> Event:
        """The fields of a model request, without its content."""
        facts, layout = reading.facts, reading.layout
        fields: Event = {}
        if "model" in facts:
            fields["model"] = facts["model"]
        if provider := provider_named(facts.get("provider", "")):
            fields["provider"] = provider
        if _stated_operation(reading) in EMBEDDINGS:
            fields["operation"] = "embeddings"
        if "parameters" in layout.content:
            given = as_dict(reading.content("parameters"))
            if isinstance(given.get("model"), str):
                fields["model"] = given["model"]
            fields |= parameters_in(given)
        for name, key in layout.parameters:
            fields[name] = reading.span.attributes[key]
        return fields

    def response(self, reading: Reading) -> Event:
        """The fields of a model response, without its content, and with tokens as the library counts them."""
        return reading.layout.read_response(reading.span.attributes)

    def input_includes_cache(self, reading: Reading) -> bool:
        """Whether the library counts cached tokens into its input tokens, as the conventions ask."""
        return True

    def input_messages(self, reading: Reading) -> list[Any]:
        return conversation.input_messages(reading)

    def system(self, reading: Reading, body: Mapping[str, Any]) -> Any:
        """`body` is `conversation.request_body`, which is costly to parse."""
        return conversation.system(reading, body)

    def reply(self, reading: Reading) -> list[Any]:
        return conversation.reply(reading)

    def tools(self, reading: Reading, body: Mapping[str, Any]) -> list[Any]:
        return conversation.tools(reading, body)

    def tool_name(self, reading: Reading) -> str:
        return reading.facts.get("tool_name") or reading.span.name.removeprefix("execute_tool ")

    def tool_call_id(self, reading: Reading) -> str | None:
        return reading.facts.get("tool_call_id")

    def tool_input(self, reading: Reading) -> Any:
        given = reading.content("input")
        if isinstance(given, str) and _stated_operation(reading) in RETRIEVAL:
            return {"query": given}
        # Instrumentors that wrap a function record its Python arguments.
        if type(given) is dict and type(given.get("kwargs")) is dict and not given.get("args"):
            return given["kwargs"]
        return given

    def tool_output(self, reading: Reading) -> Any:
        if "retrieval.documents" in reading.layout.flattened:
            return conversation.documents(reading)
        return conversation.tool_result_in(reading.content("output"))

    def ending(self, reading: Reading) -> Event:
        """The closer's fields for a span that did not simply succeed."""
        span, error_type = reading.span, reading.facts.get("error_type")
        failed = span.failed or error_type is not None
        if not (failed or span.events or span.cancelled):
            return {}
        raised = self.exception(reading)
        if error_type in _NO_ERROR_TYPE:
            error_type = raised.get(names.EXCEPTION_TYPE)
        elif error_type and error_type.isdecimal():  # It may be no more than a status code.
            error_type = raised.get(names.EXCEPTION_TYPE) or error_type
        name = _class_name(error_type) if isinstance(error_type, str) else None
        if outcome := EXCEPTION_OUTCOMES.get(name or ""):
            return {} if outcome == "success" else {"outcome": outcome}
        if name is None and (span.cancelled or span.status_message == _DROPPED_STREAM):
            return {"outcome": "cancelled"}
        if not failed:
            return {}
        message = str(raised.get(names.EXCEPTION_MESSAGE) or span.status_message).removeprefix(f"{name}: ")
        fields = {
            "error": ": ".join(dict.fromkeys(filter(None, (name, message)))) or "failed",
            "error_type": name,
            "traceback": raised.get(names.EXCEPTION_STACKTRACE),
        }
        # As in the exceptions that scopes capture: nobody chose to pass these texts.
        return {field: mask_evident_secrets(text) for field, text in fields.items() if isinstance(text, str)}

    def exception(self, reading: Reading) -> Mapping[str, Any]:
        """The attributes of the last exception that a span recorded."""
        return next((it.attributes for it in reversed(reading.span.events) if it.name == "exception"), {})

    def human_events(self, reading: Reading) -> Iterable[tuple[int, Event]]:
        """The waits and answers that a span tells of, each with its time."""
        return ()


def _stated_operation(reading: Reading) -> str:
    return reading.facts.get("operation") or reading.facts.get("label", "").lower()


def _class_name(error_type: str) -> str:
    """Without its module. Semantic Kernel gives it as Python prints a class."""
    return error_type.removeprefix("<class '").removesuffix("'>").rpartition(".")[2]
