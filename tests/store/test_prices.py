import random
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from agenteye._base.errors import UserError
from agenteye._store.database import Store
from agenteye._store.indexing import Indexer
from agenteye._store.prices import Prices
from tests.commands import run
from tests.kit import event, has, indexed, model, session, spool

CACHED = {
    "input_tokens": 10,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 90,
    "output_tokens": 5,
}


def test_costs_equal_genai_prices_own_for_every_model_tier_and_date(home):
    rng, compared = random.Random(0), 0
    with Store(home) as store, store.transaction():
        prices = Prices(store)
        for provider, info in ((each, info) for each in providers for info in each.models):
            for scale in 1000, 400_000, 1000:
                fresh, output, read, written = usage = tuple(rng.randrange(scale) for _ in range(4))
                seconds = rng.randrange(1_700_000_000, 1_830_000_000)
                cost = prices.cost(info.id, provider.id, seconds * 10**6, usage)
                if cost < 0 or not info.is_match(info.id):
                    continue
                counts = Usage(
                    input_tokens=fresh + read + written,
                    output_tokens=output,
                    cache_read_tokens=read,
                    cache_write_tokens=written,
                )
                moment = datetime.fromtimestamp(seconds, UTC)
                expected = calc_price(
                    counts, info.id, provider_id=provider.id, genai_request_timestamp=moment
                )
                assert cost == pytest.approx(float(expected.total_price)), (provider.id, info.id)
                compared += 1
    assert compared > 3000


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
        assert "cost $0.0035+ (1 call had no price and 1 call had no usage)" in run(*command).stdout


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
        ("[m]\ninput = ", "Cannot read .*prices.toml"),
        ("m = 3", "must be a table"),
        ("[m]\ninput = 1", "no output price"),
        ("[m]\ninput = 1\noutput = '2'", "output must be a number"),
        ("[m]\ninput = -1\noutput = 2", "input must be a number"),
        ("[m]\ninput = 1\noutput = 2\ncached = 1", "unknown key 'cached'"),
        ("[gpt-4.1]\ninput = 1\noutput = 2", "Quote a model name"),
    ],
)
def test_a_bad_prices_toml_names_the_cause_but_never_stops_the_collector(home, text, cause):
    spool(home, model(0, 1))
    (home / "prices.toml").write_text(text)
    with pytest.raises(UserError, match=cause):
        indexed(home)
    with Store(home) as store:
        assert Indexer(store, lazy_prices=True).take().events == 2


def test_what_the_collector_left_unpriced_is_priced_by_the_next_reader(home):
    session(home, model(0, 1))
    spool(home, model(2, 3) + model(4, 5, "gpt-4o-mini"))
    with Store(home) as store:
        Indexer(store, lazy_prices=True).take()
        assert store.value("SELECT calls_without_price FROM sessions") == 1
    has(session(home), cost_usd=0.00721, calls_without_price=0)
