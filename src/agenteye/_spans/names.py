"""Attribute names of the GenAI conventions. They are not stable, and their constants are deprecated."""

from agenteye._model.vocabulary import BILLING_DETAILS

OPERATION = "gen_ai.operation.name"
CONVERSATION = "gen_ai.conversation.id"
AGENT = "gen_ai.agent.name"
PROVIDER = "gen_ai.provider.name"
ENVIRONMENT = "deployment.environment.name"
SESSION = "session.id"
USER = "user.id"

REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
FIRST_CHUNK_SECONDS = "gen_ai.response.time_to_first_chunk"

INPUT_TOKENS = "gen_ai.usage.input_tokens"  # Unlike our `input_tokens`, it includes the two cached counts.
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
CACHE_CREATION_TOKENS = "gen_ai.usage.cache_creation.input_tokens"  # The older name, which back ends read.

INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"

TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"

EVALUATION = "gen_ai.evaluation.result"  # The name of a score's span or span event.
EVALUATION_NAME = "gen_ai.evaluation.name"
EVALUATION_VALUE = "gen_ai.evaluation.score.value"
EVALUATION_LABEL = "gen_ai.evaluation.score.label"
EVALUATION_EXPLANATION = "gen_ai.evaluation.explanation"

ERROR_TYPE = "error.type"
EXCEPTION_TYPE = "exception.type"
EXCEPTION_MESSAGE = "exception.message"
EXCEPTION_STACKTRACE = "exception.stacktrace"

# By custom field of a model request, its attribute.
REQUEST_PARAMETERS = {
    name: f"gen_ai.request.{name}"
    for name in (
        "temperature",
        "max_tokens",
        "top_p",
        "top_k",
        "frequency_penalty",
        "presence_penalty",
        "seed",
    )
} | {"previous_response_id": "gen_ai.request.previous_response.id"}

# By field of a model response, its attribute.
BILLING = {name: f"agenteye.usage.{name}" for name in BILLING_DETAILS} | {
    "cost_usd": "gen_ai.usage.cost",
    "output_reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "input_audio_tokens": "gen_ai.usage.audio.input_tokens",
    "output_audio_tokens": "gen_ai.usage.audio.output_tokens",
    "cache_audio_read_tokens": "gen_ai.usage.audio.cache_read.input_tokens",
    "input_image_tokens": "gen_ai.usage.image.input_tokens",
    "output_image_tokens": "gen_ai.usage.image.output_tokens",
    "cache_image_read_tokens": "gen_ai.usage.image.cache_read.input_tokens",
}

# Ours, where no convention exists.
LIBRARY = "agenteye"  # The instrumentation scope of our spans.
SCORE_SOURCE = "agenteye.score.source"
SCORE_TARGET = "agenteye.score.span_id"
FIELD_PREFIX = "agenteye.field."
UNFINISHED = "agenteye.unfinished"
