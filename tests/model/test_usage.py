"""Usage as replies tell it, checked against genai-prices' own reading and pricing."""

import random
from datetime import UTC, datetime

import pytest

from agenteye._model.model_names import canonical_model
from agenteye._model.pricing import cost_of
from agenteye._model.replies import read_reply
from agenteye._model.usage import Usage, usage_of

data = pytest.importorskip("genai_prices.data")

MOMENT = datetime(2026, 11, 15, tzinfo=UTC)
EXTRACTORS = [
    pytest.param(provider, extractor, id=f"{provider.id}-{extractor.api_flavor}")
    for provider in data.providers
    for extractor in provider.extractors or ()
    if extractor.api_flavor
    != "ocr_annotated"  # The reply is that of `ocr`: only the request tells them apart.
]


def put(target, path, value):
    *steps, last = [path] if isinstance(path, str) else path
    for step, following in zip(steps, [*steps, last][1:], strict=True):
        if isinstance(step, str):
            target = target.setdefault(step, {} if isinstance(following, str) else [])
        else:
            if not step.extract(target):
                target.append({step.field: step.match.equals})
            target = step.extract(target)
    target[last] = value


def random_usage(rng, extractor):
    """A number at every path that genai-prices reads. Each part is well below its whole."""
    units = {}
    for mapping in extractor.mappings:
        units.setdefault(repr(mapping.path), (mapping.path, []))[1].append(mapping.dest)
    usage = {}
    for path, counted_in in units.values():
        finest = max(unit.count("_") + unit.startswith("cache") for unit in counted_in)
        largest = {1: 90_000, 2: 4000, 3: 4000}.get(finest, 100)
        put(usage, path, rng.randint(largest // 2, largest))
    if "inputTokens" not in usage and usage.keys() >= {"input_tokens", "cache_read_input_tokens"}:
        usage.pop("input_tokens_details", None)  # OpenRouter sends one of two shapes, never both.
        usage.get("output_tokens_details", {}).pop("reasoning_tokens", None)
    return usage


@pytest.mark.parametrize(("provider", "extractor"), EXTRACTORS)
def test_every_reply_that_genai_prices_reads_has_the_same_tokens_and_cost(provider, extractor):
    from agenteye._store.prices.bundled import look_up

    rng, compared = random.Random(0), 0
    for info in provider.models[:150]:
        names = (info.id, f"accounts/fireworks/models/{info.id}")
        name = next((name for name in names if provider.find_model(name) is info), None)
        if name is None:
            continue
        body = {}
        reported = random_usage(rng, extractor)
        put(body, extractor.root, reported)
        put(body, extractor.model_path, name)
        _, expected = extractor.extract(body)
        if "completion_tokens" in reported:
            reported["total_tokens"] = expected.input_tokens + expected.output_tokens
        usage = usage_of(read_reply(body.get("response", body)))
        assert usage.input_tokens == expected.reported_value("input_tokens")
        assert (usage.output_tokens or 0) == expected.reported_value("output_tokens")
        try:
            price = info.calc_price(expected, provider, genai_request_timestamp=MOMENT).total_price
        except ValueError:
            continue  # It will not price cached audio unless the reply counts that.
        cost = cost_of(look_up(name, provider.id), int(MOMENT.timestamp()) * 10**6, usage)
        assert (cost.usd if cost else 0) == pytest.approx(float(price)), name
        compared += 1
    assert compared


def chat(model, **usage):
    return read_reply({"object": "chat.completion", "model": model, "choices": [], "usage": usage})


@pytest.mark.parametrize(
    ("model", "total", "reasoning", "output"),
    [
        ("grok-4", 170, 20, 70),
        ("x-ai/grok-4", 150, 20, 50),
        ("o3", 150, 20, 50),
        ("gemini-2.5-pro", 170, 0, 70),
    ],
)
def test_reasoning_is_output_wherever_the_provider_counts_it(model, total, reasoning, output):
    details = {"reasoning_tokens": reasoning}
    fields = chat(
        model, prompt_tokens=100, completion_tokens=50, total_tokens=total, completion_tokens_details=details
    )
    assert fields["output_tokens"] == output


def test_compaction_is_added_and_an_advisor_is_kept_apart():
    iterations = [
        {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3500},
        {"type": "advisor_message", "input_tokens": 700, "output_tokens": 20},
        {"type": "message", "input_tokens": 23_000, "output_tokens": 1000},
    ]
    usage = {"input_tokens": 23_000, "output_tokens": 1000, "iterations": iterations}
    fields = read_reply({"role": "assistant", "content": [], "usage": usage})
    assert usage_of(fields) == Usage(203_000, 4500, details={"other_model_tokens": 720})


def test_litellms_cache_writes_are_not_fresh():
    fields = chat("claude", prompt_tokens=1000, cache_creation_input_tokens=700, cache_read_input_tokens=200)
    assert usage_of(fields) == Usage(100, None, 200, 700)


@pytest.mark.parametrize(
    "told",
    [
        {"cost": 0.25},
        {"cost": {"total_cost": 0.25}},
        {"cost_in_usd_ticks": 25 * 10**8},
        {"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}},
    ],
)
def test_a_reported_cost_is_read(told):
    assert usage_of(chat("m", prompt_tokens=1, **told)).reported_cost == 0.25


def test_a_reply_can_tell_who_served_it_and_which_tools_it_ran():
    assert read_reply({"choices": [], "x_groq": {"id": "req_1"}})["billed_by"] == "groq"
    output = [{"type": "web_search_call", "action": {"type": action}} for action in ("search", "open_page")]
    assert read_reply({"object": "response", "output": output})["web_searches"] == 1


@pytest.mark.parametrize("bad", [-1, float("nan"), "many", True, [1], 2**70])
def test_a_bad_value_costs_only_itself(bad):
    fields = chat("m", prompt_tokens=5, completion_tokens=bad, cost=bad, completion_tokens_details=bad)
    assert usage_of(fields) == Usage(5)
    assert usage_of({"input_tokens": 5, "cost_usd": bad, "web_searches": bad}) == Usage(5)


def test_a_stored_usage_is_the_same_again():
    for usage in Usage(0, None, 3, None), Usage(1, 2, details={"speed": "fast", "cost_usd": 0.5}):
        assert Usage.from_row(usage.to_row()) == usage


@pytest.mark.parametrize("error", ["APITimeoutError: timed out", "HTTP 500", "ValueError: 400 rows"])
def test_a_failure_that_may_have_been_billed_has_no_known_cost(error):
    assert usage_of({"error": error}) is None


@pytest.mark.parametrize(
    "spellings",
    [
        ["gpt-4o", "gpt-4o-2024-08-06", "openai/gpt-4o", "openai:gpt-4o"],
        ["gpt-3.5-turbo", "gpt-3.5-turbo-0125"],
        ["claude-sonnet-4", "claude-sonnet-4-0", "claude-sonnet-4-20250514", "claude-sonnet-4@20250514"],
        ["claude-3-5-haiku", "claude-3-5-haiku-latest", "us.anthropic.claude-3-5-haiku-20241022-v1:0"],
        ["gemini-2.0-flash", "models/gemini-2.0-flash", "gemini-2.0-flash-001"],
        ["mistral-large", "mistral-large-latest", "mistral-large-2411"],
        *([name] for name in ("gpt-4o-mini", "claude-sonnet-4-5", "deepseek-r1:8b", "llama3-70b-8192", "")),
    ],
)
def test_one_model_has_one_name(spellings):
    assert {canonical_model(name) for name in spellings} == {spellings[0]}
