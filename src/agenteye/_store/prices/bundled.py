"""Find a model in genai-prices, and turn its prices into plain numbers. Importing this is slow."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal
from itertools import product

from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.data_units import unit_data
from genai_prices.types import (
    ModelInfo,
    ModelPrice,
    Provider,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
)

from agenteye._base.clock import EPOCH, MICROSECOND
from agenteye._base.quantities import DAY
from agenteye._model.pricing import STANDARD, UNITS, PriceList, Rates
from agenteye._model.usage import STANDARD_LABELS
from agenteye._spans.providers import provider_named

# Spellings of OpenTelemetry and of frameworks that genai-prices does not know, or takes for another provider.
_PROVIDER_SPELLINGS = {
    r"az(ure)?([._-]|$)": "azure",
    r"gcp\.": "google",
    r"x[_-]?ai": "x-ai",
    r"fireworks": "fireworks",
    r"together": "together",
}
_COPIED_APIS = ("openai", "anthropic")  # Their clients are pointed at many other providers.

_MAKERS = ("openai", "perplexity", "google", "cohere", "mistral", "deepseek", "moonshotai", "meta", "zhipuai")
_OPEN_WEIGHTS = re.compile(r"gpt-oss|gemma|llama|qwen|deepseek-(r1|v3)|(?<!turbo)-instruct")
_LOCAL_TAG = re.compile(r":(latest|[\d.x]+[bm])\b")  # As in Ollama's deepseek-r1:8b.
_BEDROCK_NAME = re.compile(r"arn:aws|(?!system\.)[a-z-]+\.[a-z]")  # As in us.anthropic.claude-opus-4-6-v1.
_GOOGLE_PATH = re.compile(r"^(.*publishers/[^/]+/)?models/")
# As in groq/llama-3.3-70b-versatile, or openai:gpt-4o.
_ROUTE = re.compile(r"(?!ft:|accounts/)([\w-]+(?=/)|[a-z_-]+(?=:)).(.+)")


def look_up(model: str, provider: str) -> PriceList:
    """All the prices that the provider has had for the model. With no provider, the name must tell it."""
    name = model.lower()
    if name.endswith(":free"):
        return [Rates({})]
    for seller, name_there in _candidates(name, provider.lower().strip()):
        if info := seller.find_model(name_there, all_providers=get_snapshot().providers):
            # A reseller that charges the maker's standard prices need not offer the maker's tiers.
            return _price_list(info, with_tiers=any(info is own for own in seller.models))
    return []


def _candidates(name: str, provider: str) -> Iterator[tuple[Provider, str]]:
    """Who may have served a call, each with the name that the model has there."""
    if not provider_named(provider) or provider == "litellm":  # That names the route, not who served it.
        yield from _told_by_name(name)
    elif seller := _provider(provider):
        if seller.id in _COPIED_APIS:
            if not _names_its_seller(name):
                yield seller, name
            yield from _told_by_name(name)
        else:
            yield seller, _GOOGLE_PATH.sub("", name)
            if route := _ROUTE.fullmatch(name):
                yield seller, route[2]


def _names_its_seller(name: str) -> bool:
    return bool(_ROUTE.fullmatch(name) or _BEDROCK_NAME.match(name) or "@" in name)


def _told_by_name(name: str) -> Iterator[tuple[Provider, str]]:
    if _LOCAL_TAG.search(name):
        return
    name_there = name
    if _BEDROCK_NAME.match(name):
        sellers = ["aws"]
    elif _GOOGLE_PATH.match(name) or "@20" in name:
        sellers, name_there = ["google"], _GOOGLE_PATH.sub("", name)
    elif route := _ROUTE.fullmatch(name):
        sellers, name_there = [route[1]], route[2]
    else:
        sellers = list(_MAKERS)
        with suppress(LookupError):
            sellers = [get_snapshot().find_provider(name, None, None).id]
    for seller in filter(None, map(_provider, sellers)):
        # Many hosts serve a model with open weights under its maker's name, each at its own price.
        if not (seller.id in _MAKERS and _OPEN_WEIGHTS.search(name_there)):
            yield seller, name_there


def _provider(name: str) -> Provider | None:
    known_as = next((id_ for pattern, id_ in _PROVIDER_SPELLINGS.items() if re.match(pattern, name)), name)
    providers = get_snapshot().providers
    # The Vercel AI SDK adds the API, as in groq.chat.
    return find_provider_by_id(providers, known_as) or find_provider_by_id(providers, name.partition(".")[0])


def _price_list(info: ModelInfo, *, with_tiers: bool) -> PriceList:
    """Ask genai-prices for the model's price at each date and time of day at which that can change."""
    variants = (info.price_variants or []) if with_tiers else []
    conditional = info.prices if isinstance(info.prices, list) else []
    days, times = {EPOCH.date()}, {time()}
    for constraint in [each.constraint for each in conditional] + [each.constraint for each in variants]:
        if isinstance(constraint, StartDateConstraint):
            days.add(constraint.start_date)
        elif isinstance(constraint, TimeOfDateConstraint):
            times |= {constraint.start_time.replace(tzinfo=None), constraint.end_time.replace(tzinfo=None)}

    prices: PriceList = []
    for day, time_of_day in sorted(product(days, times), reverse=True):
        moment = datetime.combine(day, time_of_day, UTC)
        contexts: dict[str, dict[str, str]] = {STANDARD: {}}
        for variant in variants:
            tier = (
                variant.when.get("speed")
                or variant.when.get("service_tier")
                or variant.when.get("processing")
            )
            applies = variant.constraint is None or variant.constraint.active(moment)
            if tier and tier not in STANDARD_LABELS and applies:
                contexts[tier] = variant.when
        for tier, context in contexts.items():
            prices += _rates(info.get_prices(moment, context), tier, moment)
    return prices


def _rates(price: ModelPrice, tier: str, moment: datetime) -> Iterator[Rates]:
    """One set of rates for each size of input that has its own, largest first."""
    listed = {unit: getattr(price, unit_data[unit]["price_key"]) for unit in UNITS if unit in unit_data}
    by_unit = {unit: amount for unit, amount in listed.items() if amount is not None}
    if not by_unit and price != ModelPrice():
        return  # It is priced by something that we do not count, and is not free.
    at = (moment - EPOCH) // MICROSECOND
    sizes = {step.start for each in by_unit.values() if isinstance(each, TieredPrices) for step in each.tiers}
    for size in sorted({-1, *sizes}, reverse=True):
        usd = {unit: float(_above(size, amount) / unit_data[unit]["per"]) for unit, amount in by_unit.items()}
        yield Rates(usd, tier=tier, since=at - at % DAY, time_of_day=at % DAY, above_tokens=size)


def _above(size: int, amount: Decimal | TieredPrices) -> Decimal:
    if isinstance(amount, TieredPrices):
        return next((step.price for step in reversed(amount.tiers) if step.start <= size), amount.base)
    return amount
