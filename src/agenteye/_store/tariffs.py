"""Turn genai-prices' data into plain numbers. Importing this is slow, so the store keeps its answers."""

from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal

from genai_prices import data_snapshot
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices

from agenteye._model.lines import EPOCH, MICROSECOND
from agenteye._store.prices import FOREVER, Tariff, Tier

_QUARTER_HOUR = 900 * 10**6  # Prices that depend on the time of day change on these.


def look_up(model: str, provider: str, at: int) -> Tariff:
    """The tariff in force at a time. It has no tiers if the model is unknown."""
    info = _find(model, provider)
    if info is None:
        return Tariff(0, FOREVER, [])
    changes = [0, FOREVER]
    for price in info.prices if isinstance(info.prices, list) else ():
        if isinstance(price.constraint, StartDateConstraint):
            changes.append(
                (datetime.combine(price.constraint.start_date, time(), UTC) - EPOCH) // MICROSECOND
            )
        elif price.constraint is not None:
            changes += [start := at - at % _QUARTER_HOUR, start + _QUARTER_HOUR]
    since = max(change for change in changes if change <= at)
    until = min(change for change in changes if change > at)
    return Tariff(since, until, _tiers(info.get_prices(EPOCH + at * MICROSECOND)))


def _find(model: str, provider: str) -> ModelInfo | None:
    candidates: list[tuple[str, str | None]] = [(model, provider)] if provider else []
    candidates.append((model, None))
    # As routers and frameworks write them: openai/gpt-4o, openai:gpt-4o, models/gemini-2.5-pro.
    for separator in "/:":
        prefix, found, rest = model.partition(separator)
        if found:
            candidates.append((rest, None if prefix == "models" else prefix))
    if "." in model.partition("-")[0]:
        candidates.append((model, "aws"))  # As in us.anthropic.claude-sonnet-4-5-20250929-v1:0.
    if "/" in model:
        candidates.append((model, "openrouter"))
    for name, provider_id in candidates:
        with suppress(LookupError):
            return data_snapshot.get_snapshot().find_provider_model(name, None, provider_id, None)[1]
    return None


def _tiers(price: ModelPrice) -> list[Tier]:
    fresh, output = price.input_mtok, price.output_mtok
    if fresh is None and output is None and price != ModelPrice():
        return []  # Priced by something that events do not count, such as hours of audio.
    cached = [fresh if rate is None else rate for rate in (price.cache_read_mtok, price.cache_write_mtok)]
    rates = [fresh, output, *cached]
    starts = {tier.start for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}
    return [
        [start, *(_rate(rate, start) / 1e6 for rate in rates), _rate(price.requests_kcount, start) / 1e3]
        for start in sorted({-1, *starts}, reverse=True)
    ]


def _rate(price: Decimal | TieredPrices | None, start: int) -> float:
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base)
    return float(price or 0)
