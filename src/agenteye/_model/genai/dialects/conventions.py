"""OpenTelemetry's GenAI conventions, old names and new. The other dialects say where they differ."""

from collections.abc import Iterator
from typing import Any

from agenteye._model.failure import EXCEPTION_OUTCOMES
from agenteye._model.genai import names
from agenteye._model.genai.foreign import ForeignSpan, as_dict, as_list, parsed
from agenteye._model.messages import blocks
from agenteye._model.messages.reading import newest_text
from agenteye._model.vocabulary import TOKEN_COUNTS, Event

# A workflow is an agent too, but only once something worth keeping has happened inside it.
_KINDS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "embeddings"), "model"),
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "invoke_workflow": "workflow",
}
_MODEL_LIBRARIES = ("genai", "anthropic", "openai", "langchain")
_DROPPED_STREAM = "abandoned stream"  # The official instrumentors' error, when a reader stops early.


class Conventions:
    """Reads spans. Fields that a span lacks come out as None."""

    content_attributes: tuple[str, ...] = (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES, names.TOOL_ARGUMENTS)

    def kind(self, span: ForeignSpan) -> str | None:
        """Agent, workflow, model or tool, as far as can be told yet; None for a span that we skip."""
        if operation := span.text(names.OPERATION):
            return _KINDS.get(operation)
        if span.name.startswith(("invoke_agent ", "invoke_workflow ", "execute_tool ")):
            return _KINDS[span.name.partition(" ")[0]]
        return None

    def may_become_model(self, span: ForeignSpan) -> bool:
        """Whether a span that has just started without a kind could end as a model call."""
        return names.OPERATION not in span.attributes and (
            span.name.startswith("chat ")
            or names.PROVIDER in span.attributes
            or any(word in span.library for word in _MODEL_LIBRARIES)
        )

    def reveal_ancestors(self, span: ForeignSpan) -> None:
        """Set the `revealed_kind` of ancestors that will not tell it until they end."""

    def session(self, span: ForeignSpan) -> str | None:
        return span.text(names.SESSION, names.CONVERSATION)

    def has_content(self, span: ForeignSpan) -> bool:
        return any(key in span.attributes for key in self.content_attributes)

    def agent_name(self, span: ForeignSpan) -> str | None:
        operation, _, subject = span.name.partition(" ")
        if operation == "invoke_workflow":
            return span.text("gen_ai.workflow.name") or subject
        return span.text(names.AGENT) or (subject if operation == "invoke_agent" else None)

    def goal(self, span: ForeignSpan) -> str | None:
        return newest_text(self.input_messages(span), "user")

    def summary(self, span: ForeignSpan) -> str | None:
        return newest_text(self.output_messages(span), "assistant")

    def request(self, span: ForeignSpan) -> Event:
        return {
            "model": span.text(names.REQUEST_MODEL, names.RESPONSE_MODEL),
            "provider": span.text(names.PROVIDER, "gen_ai.system"),
            **{name: span.attributes.get(key) for name, key in names.REQUEST_PARAMETERS.items()},
        }

    def response(self, span: ForeignSpan) -> Event:
        reasons = as_list(span.json(names.FINISH_REASONS))
        return {
            "model": span.text(names.RESPONSE_MODEL),
            "stop_reason": span.text("anthropic.message.stop_reason") or next(iter(reasons), None),
            **token_counts(
                span.count(names.INPUT_TOKENS, "gen_ai.usage.prompt_tokens"),
                span.count(names.OUTPUT_TOKENS, "gen_ai.usage.completion_tokens"),
                span.count(names.CACHE_READ_TOKENS, "gen_ai.usage.cache_read_input_tokens"),
                span.count(
                    names.CACHE_WRITE_TOKENS,
                    "gen_ai.usage.cache_creation.input_tokens",
                    "gen_ai.usage.cache_creation_input_tokens",
                    "gen_ai.usage.cache_write_input_tokens",
                ),
            ),
            "response_id": span.text(names.RESPONSE_ID),
            "time_to_first_chunk_ms": _milliseconds(span.attributes.get(names.FIRST_CHUNK_SECONDS)),
        }

    def input_messages(self, span: ForeignSpan) -> list[Any]:
        return blocks.messages(self.content(span, names.INPUT_MESSAGES))

    def output_messages(self, span: ForeignSpan) -> list[Any]:
        return blocks.messages(self.content(span, names.OUTPUT_MESSAGES))

    def system(self, span: ForeignSpan) -> Any:
        return blocks.message("system", blocks.blocks(self.content(span, names.SYSTEM_INSTRUCTIONS)))[
            "content"
        ]

    def tools(self, span: ForeignSpan) -> list[Any]:
        return blocks.tools(self.content(span, names.TOOL_DEFINITIONS))

    def tool_name(self, span: ForeignSpan) -> str:
        return span.text(names.TOOL_NAME) or span.name.removeprefix("execute_tool ")

    def tool_call_id(self, span: ForeignSpan) -> str | None:
        return span.text(names.TOOL_CALL_ID, "traceloop.association.properties.lc_tool_call_id")

    def tool_input(self, span: ForeignSpan) -> Any:
        return span.json(names.TOOL_ARGUMENTS)

    def tool_output(self, span: ForeignSpan) -> Any:
        return span.json(names.TOOL_RESULT, "anthropic.tool_result.content")

    def ending(self, span: ForeignSpan) -> Event:
        """The closer's fields for a span that did not simply succeed."""
        raised = as_dict(
            next((it.attributes for it in reversed(span.events) if it.name == "exception"), None)
        )
        error_type = span.text(names.ERROR_TYPE)
        failed = span.failed or error_type is not None
        if error_type in (None, "_OTHER"):
            error_type = raised.get(names.EXCEPTION_TYPE)
        name = error_type.rpartition(".")[2] if isinstance(error_type, str) else None
        if outcome := EXCEPTION_OUTCOMES.get(name or ""):
            return {} if outcome == "success" else {"outcome": outcome}
        if name is None and (span.cancelled or span.status_message == _DROPPED_STREAM):
            return {"outcome": "cancelled"}
        if not failed:
            return {}
        message = str(raised.get(names.EXCEPTION_MESSAGE) or span.status_message).removeprefix(f"{name}: ")
        return {
            "error": ": ".join(filter(None, (name, message))) or "failed",
            "error_type": name,
            "traceback": raised.get(names.EXCEPTION_STACKTRACE),
        }

    def human_events(self, span: ForeignSpan) -> Iterator[tuple[int, Event]]:
        """The waits and answers that a span tells of, each with its time."""
        return iter(())

    def content(self, span: ForeignSpan, key: str) -> Any:
        """A content attribute, which may also be kept on a span event."""
        holders = span.attributes, *(event.attributes for event in span.events)
        return next((parsed(holder[key]) for holder in holders if key in holder), None)


def token_counts(total: int | None, output: int | None, read: int | None, written: int | None) -> Event:
    cached = (read or 0) + (written or 0)
    # A total below its cached part comes from a library that counts them apart, as we do.
    fresh = total - cached if total is not None and total >= cached else total
    return dict(zip(TOKEN_COUNTS, (fresh, output, read, written), strict=True))


def _milliseconds(seconds: Any) -> int | None:
    return round(seconds * 1000) if type(seconds) in (int, float) and 0 <= seconds < 1e9 else None
