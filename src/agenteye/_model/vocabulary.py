"""The event types, their fields, and which of them form pairs.

Readers keep and show a type that they do not know. To give one a meaning, list it in `FIELDS`, and if it is
half of a step in `OPENS` or `CLOSES`. Then list its free text in `content.py`, and give it a function in
`event.py`, a span in `_spans/outbound.py` and a gist in `_analysis/gist.py`. A rule for statuses or totals
goes in `sessions/derivation.py`, with a higher `RULES_VERSION`.
"""

from collections.abc import Iterable
from typing import Any, Literal

Event = dict[str, Any]

MAX_LINE_BYTES = 8 * 1024 * 1024  # The most that ingest takes in one request, so also a file's limit.
DEFAULT_AGENT = "main"  # Who acts in a session before any agent has been named.

Direction = Literal["higher", "lower"]  # Which values of a score or a figure are better.
DIRECTIONS = ("higher", "lower")

# The environments of runs that no user had, and the session fields that name the session which each is about.
JUDGE, JUDGE_OF = "judge", "judge_of"
REPLAY, REPLAY_OF = "replay", "replay_of"
# Fields of a replay's model calls: that one went to the real model, and how the first to differ does so.
LIVE, DIFFERS = "live", "differs"
CODING_AGENT = "coding_agent"  # The session field that names the tool from whose log a session was read.

ENVELOPE = ("timestamp", "session_id", "agent_id", "type", "environment")
SPAN_IDS = ("trace_id", "span_id", "parent_span_id")
TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")

# What else a model call may be billed for, named as in genai-prices. A count of tokens is a part of the four
# above: `input_audio_tokens` of all input, cached or not, and `cache_write_1h_tokens` of the cache writes.
BILLABLE_COUNTS = (
    *("input_audio_tokens", "input_image_tokens", "input_video_tokens"),
    *("output_audio_tokens", "output_image_tokens", "output_video_tokens"),
    *("cache_audio_read_tokens", "cache_image_read_tokens", "cache_video_read_tokens"),
    *("cache_write_1h_tokens", "cache_write_12h_tokens", "output_reasoning_tokens", "output_citation_tokens"),
    *("web_searches", "social_searches", "storage_searches", "rerank_searches", "code_executions"),
    *("audio_seconds", "input_characters", "input_text_messages", "generated_images"),
    *("input_document_pages", "input_annotated_document_pages"),
    "other_model_tokens",  # Used by a second model within the call, such as an advisor. No part of the four.
    "unexplained_tokens",  # Reported, but in no count that we know. No part of the four either.
    "other_tool_calls",  # Of billed tools that have no count above, such as Google Maps.
    "placeholder_counts",  # How many of the four were logged too early, and are only a lower bound.
)
# What chooses among prices. `billed_by` is the provider, where the reply tells and the model's name does not.
BILLING_LABELS = ("service_tier", "speed", "inference_geo", "billed_by")
BILLING_DETAILS = ("cost_usd", *BILLABLE_COUNTS, *BILLING_LABELS)
USAGE_FIELDS = (*TOKEN_COUNTS, *BILLING_DETAILS)

FIELDS: dict[str, tuple[str, ...]] = {
    "agent_start": ("goal", "parent_id"),
    "agent_end": ("outcome", "summary"),
    "agent_pause": ("pause_id", "reason", "user_id"),
    "agent_resume": ("pause_id", "duration_ms", "reason", "user_id"),
    "tool_use": ("tool_name", "tool_call_id", "input"),
    "tool_result": ("tool_name", "tool_call_id", "output", "error", "duration_ms"),
    "model_request": ("model", "messages", "system", "tools", "request_id"),
    "model_response": (
        *("model", "stop_reason", *TOKEN_COUNTS, "cost_usd"),
        *("content", "role", "error", "request_id"),
    ),
    "hook_triggered": ("hook_name", "hook_id", "trigger_event", "input"),
    "hook_completed": ("hook_name", "hook_id", "outcome", "output", "error", "duration_ms"),
    "error": ("error_type", "message", "traceback"),
    "human_wait": ("input_id", "prompt", "options", "reason"),
    "human_input": ("input_id", "response", "duration_ms", "user_id"),
    "human_pause": ("reason", "user_id"),
    "human_interrupt": ("reason", "user_id", "at_step"),
    # A score's `span_id` is the step that it is about. `given_in` is the scorer's own session.
    "score": ("name", "value", "source", "comment", "better", "given_in"),
}

REQUIRED: dict[str, tuple[str, ...]] = {
    "agent_pause": ("pause_id",),
    "agent_resume": ("pause_id",),
    "tool_use": ("tool_name", "tool_call_id"),
    "tool_result": ("tool_name", "tool_call_id"),
    "hook_triggered": ("hook_name", "hook_id"),
    "hook_completed": ("hook_name", "hook_id"),
    "error": ("error_type", "message"),
    "human_wait": ("input_id",),
    "human_input": ("input_id",),
    "score": ("name", "value"),
}

# By event type, the keys that begin its line. Copying one is the cheapest way to get them in that order.
BLANKS: dict[str, Event] = {
    type_: dict.fromkeys((*ENVELOPE[:-1], *REQUIRED.get(type_, ()), "environment")) | {"type": type_}
    for type_ in FIELDS
}

# What scopes and the bridge may add to an event of any type.
ANNOTATIONS = (
    *SPAN_IDS,
    "outcome",
    "error",
    "error_type",
    "traceback",
    "time_to_first_chunk_ms",
    "content_withheld",
)

# By event type, the names that are not custom fields.
STANDARD_FIELDS = {type_: frozenset((*ENVELOPE, *names, *ANNOTATIONS)) for type_, names in FIELDS.items()}
STANDARD_FIELDS["model_response"] |= {*BILLING_DETAILS, "other_choices", "echoed_messages"}
STANDARD_FIELDS["model_request"] |= {"previous_response_id"}  # The `response_id` of the call it continues.
STANDARD_FIELDS["model_request"] |= {"prompt_is_partial"}  # More was sent than was logged, such as tools.
# What `instrument()` sees on the wire. What a scope's request lacked of it comes on the response.
STANDARD_FIELDS["model_request"] |= {"parameters", "input"}
STANDARD_FIELDS["model_response"] |= {"parameters", "input", "reply", "error_reply", "provider_request_id"}
STANDARD_FIELDS["tool_use"] |= {"inferred"}  # It was read from a conversation.
STANDARD_FIELDS["tool_result"] |= {"inferred"}

# What another library's span told only after its opener had been written comes on the closer.
STANDARD_FIELDS["agent_end"] |= {"goal"}
STANDARD_FIELDS["model_response"] |= {"messages", "system", "tools"}
STANDARD_FIELDS["tool_result"] |= {"input"}

# The kind of step that an event type opens or closes.
OPENS = {
    "agent_start": "agent",
    "model_request": "model",
    "tool_use": "tool",
    "hook_triggered": "hook",
    "human_wait": "human",
    "agent_pause": "pause",
}
CLOSES = {
    "agent_end": "agent",
    "model_response": "model",
    "tool_result": "tool",
    "hook_completed": "hook",
    "human_input": "human",
    "agent_resume": "pause",
}

# By kind, the field that ties a closer to its opener.
PAIR_ID = {
    "agent": "agent_id",
    "model": "request_id",
    "tool": "tool_call_id",
    "hook": "hook_id",
    "human": "input_id",
    "pause": "pause_id",
}

# By event type, the field that pairing reads beside the envelope.
PAIRED_BY = {type_: PAIR_ID[kind] for type_, kind in (OPENS | CLOSES).items()} | {"agent_start": "parent_id"}

# Kinds that outlive their agent and their process.
WAITS = frozenset({"human", "pause"})

RESERVED = frozenset({"timestamp", "type", "environment"})


def refuse_reserved(names: Iterable[str], *, shared: bool = False) -> None:
    """Raise if custom fields would replace ours. Those `shared` by several events have less choice."""
    reserved = RESERVED | {"session_id", "agent_id", "duration_ms"} if shared else RESERVED
    if used := reserved.intersection(names):
        raise ValueError(f"Reserved field names cannot be used as custom fields: {sorted(used)}")
