import random
import re
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import genai_prices
import pytest
from genai_prices.data import providers

from agenteye._model.pricing import Cost, cost_of
from agenteye._model.usage import Usage, usage_of
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.prices import Prices
from agenteye._store.prices.bundled import look_up
from tests.commands import rows, run
from tests.kit import event, has, model, session, spool

CACHED = {
    "input_tokens": 10,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 90,
    "output_tokens": 5,
}


NOW = int(datetime(2026, 12, 15, tzinfo=UTC).timestamp()) * 10**6
PLAIN = {"input_tokens": 100_000, "output_tokens": 10_000}
CONTEXTS = {
    "standard": {},
    "batch": {"processing": "batch"},
    "flex": {"service_tier": "flex"},
    "priority": {"service_tier": "priority"},
    "fast": {"service_tier": "fast", "speed": "fast"},
}


def cost(name, provider="", **fields):
    usage = usage_of(PLAIN | fields)
    return cost_of(look_up(name, provider), NOW, usage)


def random_details(rng, fresh, output, read, written):
    cached_audio = rng.randint(0, read // 2)
    return {
        "cache_audio_read_tokens": cached_audio,
        "cache_image_read_tokens": 0,
        "input_audio_tokens": cached_audio + rng.randint(0, fresh // 3),
        "input_image_tokens": rng.randint(0, fresh // 3),
        "input_video_tokens": rng.randint(0, fresh // 3),
        "cache_write_1h_tokens": rng.randint(0, written),
        "web_searches": rng.randint(0, 3),
    } | {
        f"output_{part}_tokens": rng.randint(0, output // 5)
        for part in ("audio", "image", "video", "reasoning", "citation")
    }


@pytest.mark.parametrize("provider", providers, ids=lambda provider: provider.id)
def test_costs_equal_genai_prices_own_for_every_model_tier_size_and_date(provider):
    rng, compared = random.Random(provider.id), 0
    for info in provider.models:
        names = (info.id, f"accounts/fireworks/models/{info.id}")
        name = next((name for name in names if provider.find_model(name) is info), None)
        if name is None:
            continue
        prices = look_up(name, provider.id)
        assert prices, info.id
        tiers = sorted({rates.tier for rates in prices} & CONTEXTS.keys())
        for tier, scale in product(tiers, (1000, 400_000)):
            fresh, output, read, written = counts = [rng.randrange(1, scale) for _ in range(4)]
            details = random_details(rng, *counts)
            if "audio_seconds" in prices[0].usd:
                details["audio_seconds"] = rng.uniform(10, 600)
            seconds = rng.randrange(1_700_000_000 if tier == "standard" else NOW // 10**6, 1_830_000_000)
            ours = cost_of(prices, seconds * 10**6, Usage(*counts, details | {"service_tier": tier}))
            usage = genai_prices.Usage(
                input_tokens=fresh + read + written,
                output_tokens=output,
                cache_read_tokens=read,
                cache_write_tokens=written,
                input_audio_seconds=details.get("audio_seconds"),
                **details,
            )
            moment = datetime.fromtimestamp(seconds, UTC)
            theirs = info.calc_price(
                usage, provider, genai_request_timestamp=moment, price_context=CONTEXTS[tier]
            )
            assert (ours.usd if ours else 0) == pytest.approx(float(theirs.total_price)), (info.id, tier)
            compared += 1
    assert compared


@pytest.mark.parametrize(
    ("name", "provider", "seller", "name_there"),
    [
        ("text-embedding-3-small", "", "openai", "text-embedding-3-small"),
        ("ft:gpt-4o-mini-2024-07-18:acme::9x", "", "openai", "ft:gpt-4o-mini-2024-07-18:acme::9x"),
        ("chatgpt-4o-latest", "", "openai", "chatgpt-4o-latest"),
        ("sonar-pro", "", "perplexity", "sonar-pro"),
        ("projects/p/locations/eu/publishers/google/models/gemini-2.5-pro", "", "google", "gemini-2.5-pro"),
        ("models/gemini-2.5-flash", "gcp.gen_ai", "google", "gemini-2.5-flash"),
        ("google-gla:gemini-2.5-flash", "", "google", "gemini-2.5-flash"),
        ("groq/openai/gpt-oss-120b", "litellm", "groq", "openai/gpt-oss-120b"),
        ("openai/gpt-oss-120b", "groq.chat", "groq", "openai/gpt-oss-120b"),
        ("openrouter/deepseek/deepseek-r1", "", "openrouter", "deepseek/deepseek-r1"),
        ("deepseek-chat", "openai", "deepseek", "deepseek-chat"),
        ("grok-4", "x_ai", "x-ai", "grok-4"),
        ("gpt-4o", "azure.ai.openai", "azure", "gpt-4o"),
        ("us.anthropic.claude-opus-4-6-v1", "anthropic", "aws", "us.anthropic.claude-opus-4-6-v1"),
        ("bedrock/amazon.nova-pro-v1:0", "", "aws", "amazon.nova-pro-v1:0"),
        ("amazon.nova-pro-v1:0", "aws.bedrock", "aws", "amazon.nova-pro-v1:0"),
    ],
)
def test_a_call_has_the_price_of_who_served_it(name, provider, seller, name_there):
    usage, moment = genai_prices.Usage(**PLAIN), datetime.fromtimestamp(NOW / 1e6, UTC)
    expected = genai_prices.calc_price(usage, name_there, provider_id=seller, genai_request_timestamp=moment)
    assert cost(name, provider).usd == pytest.approx(float(expected.total_price))


@pytest.mark.parametrize(
    ("name", "provider"),
    [
        ("deepseek-r1:8b", "ollama"),
        ("deepseek-r1:8b", "openai"),
        ("deepseek-r1", ""),
        ("mistral-small:24b", ""),
        ("ollama/deepseek-chat", ""),
        ("openai/gpt-oss-120b", ""),
        ("openai/gpt-oss-120b", "openai"),
        ("gpt-oss-120b", ""),
        ("deepseek-ai/DeepSeek-R1", ""),
        ("meta-llama/llama-3.3-70b-instruct", ""),
        ("google/gemma-3-27b-it", ""),
        ("claude-haiku-4-5", "aws.bedrock"),
        ("gpt-4o", "groq"),
        ("gpt-4o", "in-house"),
    ],
)
def test_no_price_is_borrowed_from_another_vendor(name, provider):
    assert cost(name, provider) is None


def test_a_free_model_costs_nothing():
    assert cost("deepseek/deepseek-r1:free") == Cost(0)


def test_tiers_and_speeds_have_their_own_prices():
    for name, label, factor in [
        ("claude-sonnet-4-5", {"service_tier": "batch"}, 0.5),
        ("claude-opus-4-8", {"speed": "fast"}, 2),
        ("gpt-5", {"service_tier": "priority"}, 2),
        ("gpt-5", {"service_tier": "default"}, 1),
    ]:
        assert cost(name, **label) == (pytest.approx(cost(name).usd * factor), False)


@pytest.mark.parametrize(
    "fields",
    [
        {"service_tier": "priority"},
        {"code_executions": 1},
        {"other_model_tokens": 9},
        {"inference_geo": "us"},
    ],
)
def test_what_has_no_price_makes_the_cost_a_lower_bound(fields):
    assert cost("claude-haiku-4-5", **fields) == Cost(cost("claude-haiku-4-5").usd, partial=True)


def test_a_count_that_never_came_is_not_zero():
    assert cost("gpt-4o", output_tokens=None) == (pytest.approx(0.25), True)
    assert cost("text-embedding-3-small", output_tokens=None) == (pytest.approx(0.002), False)
    assert cost("whisper-1") is None


def test_a_tier_that_may_be_cheaper_and_has_no_price_is_unknown():
    assert cost("gpt-4", service_tier="flex") is None


def test_only_the_models_whose_prices_changed_are_priced_again(home):
    session(home, model(0, 1) + model(2, 3, "gpt-4o-mini") + model(4, 5, "home-made"))
    (home / "prices.toml").write_text('["home-*"]\ninput = 1\noutput = 2')
    with Store(home) as store, store.transaction():
        prices = Prices(store)
        assert prices.prepare() == [("home-made", "")]
        assert prices.prepare() == []


def test_own_prices_for_parts_searches_and_tiers(home):
    home.mkdir(exist_ok=True)
    text = (
        "[m]\ninput = 1\noutput = 2\ninput_audio = 10\nweb_searches = 5\n[m.batch]\ninput = 0.5\noutput = 1"
    )
    (home / "prices.toml").write_text(text)
    with Store(home) as store, store.transaction():
        prices = Prices(store)
        prices.prepare()
        spoken = usage_of(PLAIN | {"input_audio_tokens": 50_000, "web_searches": 2})
        assert prices.cost("m", "", NOW, spoken) == (pytest.approx(0.05 + 0.5 + 0.02 + 0.01), False)
        batch = usage_of(PLAIN | {"service_tier": "batch"})
        assert prices.token_rates("m", "", NOW, batch) == pytest.approx((5e-7, 1e-6, 5e-7, 5e-7))


@pytest.mark.parametrize(
    "name", ["claude-haiku-4-5", "anthropic/claude-haiku-4-5", "anthropic:claude-haiku-4-5-20251001"]
)
def test_cached_tokens_have_their_own_prices(home, name):
    row = session(home, model(0, 1, name, CACHED))
    has(row, input_tokens=1000, cost_usd=pytest.approx((10 * 1 + 900 * 0.1 + 90 * 1.25 + 5 * 5) / 1e6))


def test_an_unknown_price_is_unknown_and_a_total_says_what_it_lacks(home):
    has(session(home, model(0, 1, "home-made")), cost_usd=None, calls_without_price=1)
    assert "unknown" in run("sessions").stdout
    row = session(home, model(2, 3) + model(4, 5, usage={}))
    has(row, cost_usd=0.0035, calls_without_price=1, calls_without_usage=1)
    for command in ["stats"], ["show", "s"]:
        assert "cost $0.0035+ (1 call had no full price and 1 call had no usage)" in run(*command).stdout


def test_prices_toml_overrides_and_applies_to_stored_calls(home):
    session(home, [event(0, "agent_start"), *model(1, 2, "Local-7b", CACHED), *model(3, 4)])
    own = '\ufeff["local-*"]\r\ninput = 1\r\noutput = 2\r\ncache_read = 0\r\n[gpt-4o]\ninput = 0\noutput = 10'
    (home / "prices.toml").write_text(own, encoding="utf-8")
    has(session(home), cost_usd=0.00111, calls_without_price=0)
    has(session(home, model(5, 6)), cost_usd=0.00211)
    (home / "prices.toml").unlink()
    has(session(home), cost_usd=0.007, calls_without_price=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[m]\ninput = ", "Invalid value"),
        pytest.param("[m]\ninput = 1\noutput = 2".encode("utf-16"), "Save it as UTF-8", id="utf-16"),
        pytest.param("m = " + "[" * 10**6, "nested too deeply", id="deep"),
        pytest.param("#" * 2**21, "larger than 1 MiB", id="large"),
        ("m = 3", "must be a table"),
        ("[m]\ninput = 1", "no output price"),
        ("[m]\ninput = 1\noutput = '2'", "output must be a number"),
        ("[m]\ninput = -1\noutput = 2", "input must be a number"),
        ("[m]\ninput = 1\noutput = 2\ncached = 1", "unknown key 'cached'"),
        ("[gpt-4.1]\ninput = 1\noutput = 2", "Quote a model name"),
    ],
)
def test_a_bad_prices_toml_leaves_new_calls_unpriced_and_one_line_names_the_cause(
    home, logged_warnings, text, cause
):
    session(home, model(0, 1))
    (home / "prices.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    has(session(home), cost_usd=0.0035)
    row = session(home, model(2, 3))
    assert row["model_calls"] == 2
    assert row["calls_without_price"]
    [line] = logged_warnings
    assert re.fullmatch(f".*prices.toml.*{cause}.*", line)
    (home / "prices.toml").unlink()
    has(session(home), cost_usd=0.007, calls_without_price=0)


def test_what_the_collector_left_unpriced_is_priced_by_the_next_reader(home):
    session(home, model(0, 1))
    spool(home, model(2, 3) + model(4, 5, "gpt-4o-mini"))
    with Store(home) as store:
        Indexer(store, lazy_prices=True).take()
        assert store.value("SELECT calls_without_price FROM sessions") == 1
    has(session(home), cost_usd=0.00721, calls_without_price=0)


def test_the_manuals_prices_toml_works(home):
    page = (Path(__file__).parents[2] / "docs/reference/cost.md").read_text(encoding="utf-8")
    spool(home, model(0, 1, "llama-3-70b"))
    (home / "prices.toml").write_text(re.search("```toml\n(.*?)```", page, re.DOTALL)[1])
    has(session(home), cost_usd=0.00068)


def test_a_refused_call_and_its_retry_are_one_model_with_an_exact_cost(home):
    refused = model(0, 1, "gpt-4o", {"error": "BadRequestError: Error code: 400"})
    spool(home, refused + model(2, 3, "gpt-4o-2024-08-06"))
    [row] = rows("stats", "--by", "model")
    has(row, model="gpt-4o", calls=2, cost_usd=0.0035, calls_without_price=0, calls_without_usage=0)


def test_a_reported_cost_wins_and_a_lower_bound_is_marked(home):
    spool(home, model(0, 1, "gpt-4o", PLAIN | {"cost_usd": 2}) + model(2, 3, "home-made", {"cost_usd": 1}))
    assert "cost $3.00\n" in run("stats").stdout
    spool(home, model(4, 5, "gpt-4o", PLAIN | {"code_executions": 1}))
    for command in ["stats"], ["show", "s"]:
        assert "cost $3.35+" in run(*command).stdout
    assert re.findall(r"\$[\d.]+\+?", run("show", "s").stdout) == ["$3.35+", "$2.00", "$1.00", "$0.3500+"]
