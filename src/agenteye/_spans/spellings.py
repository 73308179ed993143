"""Every attribute under which a fact is known to be held, whichever library sends it.

In each row the preferred spelling comes first. To read one more, add it to its row.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from agenteye._model.messages.reading import items_of
from agenteye._model.usage import amount_of, count_of
from agenteye._model.vocabulary import BILLING_LABELS
from agenteye._spans import names
from agenteye._spans.foreign import parsed

_TRACELOOP = "traceloop.association.properties."
_VERCEL = "ai.telemetry.metadata."
_ADK = "gcp.vertex.agent."
_LANGFUSE = "langfuse.observation."
_LANGFUSE_METADATA = f"{_LANGFUSE}metadata."
_LAMINAR = "lmnr.association.properties."
_LANGSMITH = "langsmith.metadata."
_AGENTOPS_KINDS = ("agent", "tool", "workflow", "entity")

# What a span is, and whose. All of these are read as text.
IDENTITY = {
    "operation": (names.OPERATION, "llm.request.type", "gen_ai.request.type"),
    "label": (
        *("openinference.span.kind", "traceloop.span.kind", f"{_LANGFUSE}type"),
        *("mlflow.spanType", "lmnr.span.type", "agentops.span.kind"),
    ),
    "session": (
        *(names.SESSION, names.CONVERSATION, f"{_ADK}session_id", "langfuse.session.id"),
        "spring.ai.chat.client.conversation.id",
        *(
            prefix + name
            for prefix in (_TRACELOOP, _VERCEL, _LAMINAR, _LANGSMITH, _LANGFUSE_METADATA)
            for name in (
                "session_id",
                "sessionId",
                "conversation_id",
                "conversationId",
                "thread_id",
                "threadId",
            )
        ),
    ),
    "user_id": (
        *(names.USER, f"{_TRACELOOP}user_id", f"{_VERCEL}userId", f"{_VERCEL}user_id"),
        *(f"{_LAMINAR}user_id", "llm.user"),
    ),
    "agent": (names.AGENT,),
    "model": (
        *(names.REQUEST_MODEL, "llm.request.model_name", "ai.model.id", f"{_LANGFUSE}model.name"),
        *("llm.model_name", "embedding.model_name", "mlflow.llm.model", names.RESPONSE_MODEL),
    ),
    "provider": (
        *(names.PROVIDER, f"{_LANGSMITH}ls_provider", "gen_ai.system", "llm.provider", "llm.system"),
        *("ai.model.provider", f"{_LANGFUSE_METADATA}ls_provider", "mlflow.llm.provider"),
    ),
    "tool_name": (
        *(names.TOOL_NAME, "tool.name", "ai.toolCall.name"),
        *("spring.ai.tool.definition.name", "lk.function_tool.name"),
    ),
    "tool_call_id": (
        *(names.TOOL_CALL_ID, "tool.id", "tool_call.id", "ai.toolCall.id"),
        *(f"{_TRACELOOP}lc_tool_call_id", "spring.ai.tool.call.id", "lk.function_tool.id"),
        f"{_LANGFUSE_METADATA}tool_call_id",
    ),
    "error_type": (names.ERROR_TYPE,),
    "environment": (names.ENVIRONMENT, "deployment.environment", "langfuse.environment"),
}

# By field of a model response. Here `input_tokens` is as the library counts, usually with the cached ones.
COUNTS = {
    "input_tokens": (
        *(names.INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        *("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens", "llm.usage.prompt_tokens"),
        "gen_ai.response.prompt_tokens",
    ),
    "output_tokens": (
        *(names.OUTPUT_TOKENS, "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
        *("ai.usage.outputTokens", "ai.usage.completionTokens", "llm.usage.completion_tokens"),
        "gen_ai.response.completion_tokens",
    ),
    "total_tokens": (
        *("gen_ai.usage.total_tokens", "llm.token_count.total"),
        *("ai.usage.totalTokens", "llm.usage.total_tokens"),
    ),
    "cache_read_input_tokens": (
        *(
            names.CACHE_READ_TOKENS,
            "gen_ai.usage.cache_read_input_tokens",
            "gen_ai.usage.input_tokens.cached",
        ),
        *("gen_ai.usage.details.cache_read_tokens", "llm.token_count.prompt_details.cache_read"),
        *("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
    ),
    "cache_creation_input_tokens": (
        *(names.CACHE_WRITE_TOKENS, names.CACHE_CREATION_TOKENS, "gen_ai.usage.cache_creation_input_tokens"),
        *("gen_ai.usage.cache_write_input_tokens", "gen_ai.usage.details.cache_write_tokens"),
        *("llm.token_count.prompt_details.cache_write", "ai.usage.inputTokenDetails.cacheWriteTokens"),
    ),
    "compaction_input_tokens": ("anthropic.usage.compaction.input_tokens",),
    "compaction_output_tokens": ("anthropic.usage.compaction.output_tokens",),
}
# Beside the spelling in names.BILLING.
BILLING = {
    "cost_usd": ("gen_ai.cost.total_cost", "llm.cost.total", "operation.cost"),
    "output_reasoning_tokens": (
        *("gen_ai.usage.reasoning_tokens", "gen_ai.usage.details.reasoning_tokens"),
        *("llm.token_count.completion_details.reasoning", "ai.usage.reasoningTokens"),
        "gen_ai.usage.thinking_tokens",
    ),
    "input_audio_tokens": ("gen_ai.usage.details.input_audio_tokens", "llm.token_count.prompt_details.audio"),
    "output_audio_tokens": (
        "gen_ai.usage.details.output_audio_tokens",
        "llm.token_count.completion_details.audio",
    ),
    "cache_write_1h_tokens": ("anthropic.usage.cache_creation.ephemeral_1h_input_tokens",),
    "audio_seconds": ("gen_ai.usage.details.audio_seconds",),
    "web_searches": ("gen_ai.usage.details.web_search_requests",),
    "service_tier": (
        *("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
        "anthropic.response.service_tier",
    ),
}
REPLY = {
    "model": (names.RESPONSE_MODEL, "llm.response.model_name", "ai.response.model", "llm.model_name"),
    "response_id": (names.RESPONSE_ID, "ai.response.id"),
}
STOP_REASON = (
    *("anthropic.message.stop_reason", names.FINISH_REASONS, "llm.finish_reason"),
    *("ai.response.finishReason", "gen_ai.completion.0.finish_reason"),
)

CONTENT = {
    "messages": (names.INPUT_MESSAGES, "ai.prompt.messages", "gen_ai.prompt"),
    "reply": (names.OUTPUT_MESSAGES, "gen_ai.completion"),
    "system": (names.SYSTEM_INSTRUCTIONS,),
    "tools": (names.TOOL_DEFINITIONS, "ai.prompt.tools", "mlflow.chat.tools"),
    "prompts": ("llm.prompts", "ai.value", "ai.values"),
    "parameters": ("llm.invocation_parameters", f"{_LANGFUSE}model.parameters"),
    # Whatever the operation was given and returned, such as a provider's request and response.
    "input": (
        *(names.TOOL_ARGUMENTS, "ai.toolCall.args", f"{_ADK}tool_call_args", "tool_arguments"),
        *("gen_ai.retrieval.query.text", "input.value", "traceloop.entity.input", f"{_LANGFUSE}input"),
        *("ai.prompt", f"{_ADK}llm_request", "request_data", "genkit:input", "mlflow.spanInputs"),
        *("spring.ai.tool.call.arguments", "lk.function_tool.arguments", "lk.pii.function_tool.arguments"),
        *("lmnr.span.input", "mastra.agent_run.input"),
        *(f"agentops.{kind}.input" for kind in _AGENTOPS_KINDS),
    ),
    "output": (
        *(names.TOOL_RESULT, "ai.toolCall.result", f"{_ADK}tool_response", "tool_response"),
        *("anthropic.tool_result.content", "gen_ai.retrieval.documents", "output.value"),
        *("traceloop.entity.output", f"{_LANGFUSE}output", f"{_ADK}llm_response", "response_data"),
        *("ai.response.text", "ai.response.object", "final_result", "genkit:output", "mlflow.spanOutputs"),
        *("spring.ai.tool.call.result", "lk.function_tool.output", "lk.pii.function_tool.output"),
        *("lmnr.span.output", "mastra.agent_run.output", "tool.result"),
        *(f"agentops.{kind}.output" for kind in _AGENTOPS_KINDS),
    ),
}
# Lists that are flattened into `prefix.0.key` and so on.
FLATTENED = (
    *("llm.input_messages", "llm.output_messages", "llm.tools", "llm.prompts", "llm.choices"),
    *("gen_ai.prompt", "gen_ai.completion", "llm.request.functions", "retrieval.documents"),
)

# What follows one of these prefixes names a custom field.
FIELD_PREFIXES = (
    names.FIELD_PREFIX,
    _VERCEL,
    _TRACELOOP,
    "langfuse.trace.metadata.",
    _LANGFUSE_METADATA,
    _LANGSMITH,
    f"{_LAMINAR}metadata.",
)
METADATA = "metadata"  # OpenInference and MLflow hold all of them in one JSON object.
TAGS = ("tag.tags", "langfuse.trace.tags")
# LangChain's own bookkeeping, which instrumentors pass on with the user's metadata.
BOOKKEEPING = (
    *("langgraph_", "checkpoint_", "ls_", "lc_", "thread_id", "__", "is_langchain_root"),
    *("LANGSMITH_", "LANGCHAIN_", "usage_metadata", "invocation_params", "_type"),
)

# An attribute with such a name suggests model or tool work.
_WORK = re.compile(
    r"tokens|token[_.]?(count|usage)|(^|[._])(llm|ai|embedding|reranker)\.(.+\.)?model"
    r"|\.llm\.(input|output)|tool([_.]?call)?[_.]?name|genkit:metadata:subtype",
    re.IGNORECASE,
)
_LIST_ITEM = re.compile(r"(.+?)\.\d+\.")
_USUAL_TIERS = ("default", "standard", "auto", "global", "not_available")


def _text(value: object) -> str | None:
    return value if value and isinstance(value, str) else None


def _amount(value: object) -> float | None:
    return amount_of(value) or None  # Libraries give a cost of 0 for a model whose price they do not know.


def _unusual_label(value: object) -> str | None:
    return None if value in _USUAL_TIERS else _text(value)


def _first_reason(value: object) -> str | None:
    reasons = items_of(parsed(value) if type(value) is str and value.startswith("[") else value)
    return _text(reasons[0]) if reasons else None


def _seconds_as_ms(value: object) -> int | None:
    seconds = amount_of(value)
    return None if seconds is None else round(seconds * 1000)


_Read = Callable[[Any], Any]
_Rows = list[tuple[str, tuple[str, ...], _Read]]
_RESPONSE: _Rows = [
    *((field, keys, _text) for field, keys in REPLY.items()),
    ("stop_reason", STOP_REASON, _first_reason),
    *((field, keys, count_of) for field, keys in COUNTS.items()),
    *(
        (field, (key, *BILLING.get(field, ())), _unusual_label if field in BILLING_LABELS else _amount)
        for field, key in names.BILLING.items()
    ),
    ("time_to_first_chunk_ms", ("ai.response.msToFirstChunk",), count_of),
    ("time_to_first_chunk_ms", (names.FIRST_CHUNK_SECONDS,), _seconds_as_ms),
]
_IDS = ("session", "user_id", "tool_call_id")
_USAGE_KEYS = frozenset((*COUNTS["input_tokens"], *COUNTS["output_tokens"]))
_IDENTITY_KEYS = frozenset(key for keys in IDENTITY.values() for key in keys)


@dataclass(slots=True, frozen=True)
class Layout:
    """Which spellings a span uses. Spans with the same keys share one, so that reading them is quick.

    A fact's spellings are listed with the preferred one last.
    """

    identity: tuple[tuple[str, str], ...]
    parameters: tuple[tuple[str, str], ...]
    response: tuple[tuple[str, str, _Read], ...]
    content: Mapping[str, str]
    flattened: frozenset[str]
    fields: tuple[tuple[str, str], ...]
    has_usage: bool
    suggests_work: bool

    def read_identity(self, attributes: Mapping[str, Any]) -> dict[str, str]:
        facts = {}
        for fact, key in self.identity:
            value = attributes[key]
            if value and isinstance(value, str):
                facts[fact] = value
            elif type(value) is int and fact in _IDS:
                facts[fact] = str(value)
        return facts

    def read_response(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        fields = {}
        for field, key, read in self.response:
            value = read(attributes[key])
            if value is not None:
                fields[field] = value
        return fields


def layout_of(keys: Collection[str]) -> Layout:
    present = frozenset(keys)

    def among(spellings: tuple[str, ...]) -> list[str]:
        return [key for key in reversed(spellings) if key in present]

    listed = (_LIST_ITEM.match(key) for key in keys if key.startswith(FLATTENED))
    return Layout(
        identity=tuple((fact, key) for fact, spellings in IDENTITY.items() for key in among(spellings)),
        parameters=tuple((field, key) for field, key in names.REQUEST_PARAMETERS.items() if key in present),
        response=tuple(
            (field, key, read) for field, spellings, read in _RESPONSE for key in among(spellings)
        ),
        content={part: key for part, spellings in CONTENT.items() for key in among(spellings)},
        flattened=frozenset(item[1] for item in listed if item),
        fields=tuple((name, key) for key in keys if (name := _field_name(key))),
        has_usage=not present.isdisjoint(_USAGE_KEYS),
        suggests_work=any(map(_WORK.search, keys)),
    )


def _field_name(key: str) -> str | None:
    if key == METADATA:
        return key
    if key in TAGS:
        return "tags"
    if key in _IDENTITY_KEYS or not key.startswith(FIELD_PREFIXES):
        return None
    return next(key.removeprefix(prefix) for prefix in FIELD_PREFIXES if key.startswith(prefix))
