"""Read a provider's usage object as the counts, labels and cost of a `model_response`."""

from typing import Any

from agenteye._model.usage import STANDARD_LABELS, amount_of, count_of
from agenteye._model.vocabulary import TOKEN_COUNTS, Event

Data = dict[str, Any]

_FRESH, _OUTPUT, _READ, _WRITTEN = TOKEN_COUNTS
_REASONING = "output_reasoning_tokens"
_XAI_TICKS_IN_A_DOLLAR = 10**10

# Our name for each number that providers report. The nesting is that of their usage objects.
_ONE_HOUR = {"ephemeral_1h_input_tokens": "cache_write_1h_tokens"}
_INPUT_DETAILS = {
    **dict.fromkeys(("cached_tokens", "cache_read_input_tokens", "cache_read"), _READ),
    **dict.fromkeys(("cache_write_tokens", "cache_creation_tokens", "cache_creation"), _WRITTEN),
    # LangChain puts the tier before a name.
    **dict.fromkeys(("flex_cache_read", "priority_cache_read"), _READ),
    **dict.fromkeys(("flex_cache_creation", "priority_cache_creation"), _WRITTEN),
    **dict.fromkeys(("audio_tokens", "audio"), "input_audio_tokens"),
    **_ONE_HOUR,
    "cache_creation_input_tokens": _WRITTEN,
    "cache_creation_token_details": _ONE_HOUR,
    "cache_write_tokens_details": {"ttl_12h_tokens": "cache_write_12h_tokens"},
    "image_tokens": "input_image_tokens",
    "video_tokens": "input_video_tokens",
    "web_search_requests": "web_searches",
    "cached_tokens_details": {
        "audio_tokens": "cache_audio_read_tokens",
        "image_tokens": "cache_image_read_tokens",
    },
}
_OUTPUT_DETAILS = {
    **dict.fromkeys(("reasoning_tokens", "thinking_tokens", "reasoning"), _REASONING),
    **dict.fromkeys(("flex_reasoning", "priority_reasoning"), _REASONING),
    **dict.fromkeys(("audio_tokens", "audio"), "output_audio_tokens"),
    "image_tokens": "output_image_tokens",
}
_NAMES: Data = {
    **dict.fromkeys(("input_tokens", "prompt_tokens", "inputTokens", "total_input_tokens"), _FRESH),
    **dict.fromkeys(("output_tokens", "completion_tokens", "outputTokens", "total_output_tokens"), _OUTPUT),
    **dict.fromkeys(("cache_read_input_tokens", "cacheReadInputTokens", "cacheReadTokens"), _READ),
    **dict.fromkeys(("cached_tokens", "prompt_cache_hit_tokens", "cached_prompt_text_tokens"), _READ),
    **dict.fromkeys(("cache_creation_input_tokens", "cacheWriteInputTokens", "cacheWriteTokens"), _WRITTEN),
    **dict.fromkeys(("prompt_tokens_details", "input_tokens_details", "input_token_details"), _INPUT_DETAILS),
    **dict.fromkeys(
        ("completion_tokens_details", "output_tokens_details", "output_token_details"), _OUTPUT_DETAILS
    ),
    **dict.fromkeys(("seconds", "billable_audio_seconds", "prompt_audio_seconds"), "audio_seconds"),
    "tokens": {"input_tokens": _FRESH, "output_tokens": _OUTPUT},
    "cache_creation": _ONE_HOUR,
    "num_cached_tokens": _READ,
    "reasoning_tokens": _REASONING,
    "citation_tokens": "output_citation_tokens",
    "num_search_queries": "web_searches",
    "tool_calls_details": {"search_web": {"invocation": "web_searches"}},
    "search_units": "rerank_searches",
    "pages_processed": "input_document_pages",
    "input_text_messages": "input_text_messages",
}
# Most usage objects have no other keys than these.
_USUAL_KEYS = frozenset({*_NAMES, "total_tokens", "totalTokens", "service_tier", "speed", "inference_geo"})

# Tools that the provider ran, as Anthropic and xAI count them. None is for one that has no fee.
_TOOL_COUNTS = {
    **dict.fromkeys(("web_search_requests", "web_search_calls"), "web_searches"),
    **dict.fromkeys(("code_execution_requests", "code_interpreter_calls"), "code_executions"),
    **dict.fromkeys(("web_fetch_requests", "tool_search_requests", "mcp_calls")),
    "x_search_calls": "social_searches",
    "file_search_calls": "storage_searches",
}


def read_usage(usage: object, model: object = None) -> Event:
    """The fields that a usage object tells, in any provider's form but Gemini's. A bad value is left out."""
    if not isinstance(usage, dict):
        return {}
    usage = usage.get("billed_units") or usage  # Cohere counts more tokens than it bills.
    fields: Event = {}
    _collect(usage, _NAMES, fields)
    cached = fields.get(_READ, 0) + fields.get(_WRITTEN, 0)
    if cached and _FRESH in fields and _counts_cached_as_input(usage):
        fields[_FRESH] = max(fields[_FRESH] - cached, 0)
    if _FRESH in fields and _OUTPUT in fields:
        fields[_OUTPUT] += _output_counted_apart(fields, usage, str(model))
        note_unexplained(fields, usage.get("total_tokens") or usage.get("totalTokens"))
    if not _USUAL_KEYS.issuperset(usage):
        _add_rare_items(fields, usage)
    for name in "service_tier", "speed", "inference_geo":
        if name in usage:
            add_label(fields, name, usage[name])
    return fields


def add_label(fields: Event, name: str, label: object) -> None:
    """Record a tier, a speed or a region, unless it is the usual one."""
    if label and isinstance(label, str) and label.lower() not in STANDARD_LABELS:
        fields[name] = label.lower()


def add_count(fields: Event, name: str, count: object) -> None:
    if amount := amount_of(count):
        fields[name] = fields.get(name, 0) + amount


def note_unexplained(fields: Event, total: object) -> None:
    """Tokens that are in the provider's total, and in none of our counts, may be billed at any price."""
    if type(total) is int and total > fields[_FRESH] + fields[_OUTPUT]:
        add_count(fields, "unexplained_tokens", total - tokens_in(fields))


def tokens_in(fields: Event) -> int:
    return sum(fields.get(name, 0) for name in TOKEN_COUNTS)


def _collect(reported: Data, names: Data, fields: Event) -> None:
    for key, value in reported.items():
        name = names.get(key)
        if type(name) is str:
            amount = value if type(value) is int and value >= 0 else _odd_amount(name, value)
            # A zero is kept only for the four counts, and never over another spelling's number.
            if amount or (amount == 0 and name in TOKEN_COUNTS and name not in fields):
                fields[name] = amount
        elif name and isinstance(value, dict):
            _collect(value, name, fields)


def _odd_amount(name: str, value: object) -> float | None:
    """Such as 5.0, "5" or a numpy number."""
    if value is None:
        return None
    return amount_of(str(value)) if name == "audio_seconds" else count_of(str(value))


def _counts_cached_as_input(usage: Data) -> bool:
    """All do so but Anthropic and Bedrock. LiteLLM adds Anthropic's keys to OpenAI's way of counting."""
    if "prompt_tokens" in usage:
        return True
    is_anthropics = usage.get(_READ) is not None or usage.get(_WRITTEN) is not None
    return not (is_anthropics or "inputTokens" in usage)


def _output_counted_apart(fields: Event, usage: Data, model: str) -> int:
    """The reasoning and the citations that a provider bills as output, but leaves out of that count."""
    reasoning: int = fields.get(_REASONING, 0)
    if "citation_tokens" in usage or "num_search_queries" in usage:  # Perplexity's total lacks them too.
        return reasoning + int(fields.get("output_citation_tokens", 0))
    if not reasoning and "gemini" not in model:
        return 0
    if reasoning > fields[_OUTPUT]:
        return reasoning
    total = usage.get("total_tokens")
    if type(total) is not int:
        return reasoning if "grok" in model and "completion_tokens" in usage else 0
    unexplained: int = max(total - tokens_in(fields), 0)
    # Gemini's OpenAI-style API shows its thinking only in the total.
    return unexplained if reasoning in (0, unexplained) else 0


def _add_rare_items(fields: Event, usage: Data) -> None:
    for iteration in usage.get("iterations") or ():  # Anthropic's totals hold only those that answered.
        counts = read_usage(iteration)
        if iteration.get("type") == "compaction":
            for name, count in counts.items():
                add_count(fields, name, count)
        elif iteration.get("type") == "advisor_message":
            add_count(fields, "other_model_tokens", tokens_in(counts))
    tools = usage.get("server_tool_use") or usage.get("server_side_tool_usage_details")
    for key, calls in tools.items() if isinstance(tools, dict) else ():
        if tool := _TOOL_COUNTS.get(key, "other_tool_calls"):
            add_count(fields, tool, calls)
    if "unexplained_tokens" not in fields and _FRESH in fields:
        add_count(fields, "unexplained_tokens", _unknown_tokens(usage))
    for written in usage.get("cacheDetails") or ():
        if written.get("ttl") == "1h":
            add_count(fields, "cache_write_1h_tokens", written.get("inputTokens"))
    if (cost := _reported_cost(usage)) is not None:
        fields["cost_usd"] = cost


def _unknown_tokens(usage: Data) -> int:
    """The counts that we do not know, unless a total shows that they can be parts of those that we do."""
    total = count_of(usage.get("total_tokens") or usage.get("totalTokens")) or 0
    counts = (count_of(usage[key]) or 0 for key in usage.keys() - _USUAL_KEYS if key.endswith("_tokens"))
    return sum(count for count in counts if count > total)


def _reported_cost(usage: Data) -> float | None:
    if (ticks := amount_of(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _XAI_TICKS_IN_A_DOLLAR
    cost = usage.get("cost", usage.get("estimated_cost"))
    if isinstance(cost, dict):  # Perplexity's.
        return amount_of(cost.get("total_cost"))
    if usage.get("is_byok"):  # OpenRouter's `cost` is then only its fee, and the provider bills the rest.
        upstream = amount_of((usage.get("cost_details") or {}).get("upstream_inference_cost"))
        return None if upstream is None else upstream + (amount_of(cost) or 0)
    return amount_of(cost)
