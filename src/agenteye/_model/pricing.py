"""Work out what a call cost, from its usage and its model's prices."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from agenteye._base.quantities import DAY
from agenteye._model.usage import STANDARD_LABELS, Usage
from agenteye._model.vocabulary import BILLABLE_COUNTS

STANDARD = "standard"
# Tiers that cost less than the standard price, which is therefore no lower bound for them.
_CHEAPER_TIERS = frozenset({"batch", "flex", "offpeak", "scale", "reserved", "provisioned_throughput"})

# The counts that each count is a part of. A part with a rate of its own is taken out of them, and one
# without is billed as they are. Smaller parts come first.
_PART_OF = {
    "cache_audio_read_tokens": ("input_audio_tokens", "cache_read_tokens", "input_tokens"),
    "cache_image_read_tokens": ("input_image_tokens", "cache_read_tokens", "input_tokens"),
    "cache_video_read_tokens": ("input_video_tokens", "cache_read_tokens", "input_tokens"),
    "cache_write_1h_tokens": ("cache_write_tokens", "input_tokens"),
    "cache_write_12h_tokens": ("cache_write_tokens", "input_tokens"),
    "input_audio_tokens": ("input_tokens",),
    "input_image_tokens": ("input_tokens",),
    "input_video_tokens": ("input_tokens",),
    "output_audio_tokens": ("output_tokens",),
    "output_image_tokens": ("output_tokens",),
    "output_video_tokens": ("output_tokens",),
    "output_reasoning_tokens": ("output_tokens",),
    "output_citation_tokens": ("output_tokens",),
    "input_annotated_document_pages": ("input_document_pages",),
    "cache_read_tokens": ("input_tokens",),
    "cache_write_tokens": ("input_tokens",),
}

# All that a rate can be for, parts before their wholes. Here `input_tokens` includes the cached ones.
UNITS = tuple(dict.fromkeys((*_PART_OF, "input_tokens", "output_tokens", *BILLABLE_COUNTS, "requests")))


class Cost(NamedTuple):
    usd: float
    partial: bool = False  # Something that was billed has no price, so the true cost is higher.


class TokenRates(NamedTuple):
    """Dollars for one token."""

    fresh: float
    output: float
    cache_read: float
    cache_write: float


# Both take a call's model, provider (or ""), start in microseconds and usage. None means unknown.
CostOf = Callable[[str, str, int, Usage], Cost | None]
TokenRatesOf = Callable[[str, str, int, Usage], TokenRates | None]


@dataclass(frozen=True, slots=True)
class Rates:
    """What a model charges from a date, a time of day and a size of input on. Times are UTC microseconds."""

    usd: dict[str, float]  # For one of each unit, in the order of UNITS. Empty if the model is free.
    tier: str = STANDARD
    since: int = 0
    time_of_day: int = 0
    above_tokens: int = -1


# Of a model's rates, the first that applies to a call is its price. Empty if the price is unknown.
PriceList = list[Rates]


def cost_of(prices: PriceList, at: int, usage: Usage) -> Cost | None:
    """The cost of a call that began at `at`, or None if it is unknown."""
    tier = _tier_of(usage) if usage.details else STANDARD
    if rates := _rates_for(prices, tier, at, usage):
        return _charge(rates.usd, usage)
    if tier in _CHEAPER_TIERS:
        return None
    # The tier has no price of its own, so the call cost at least the standard price.
    standard = _rates_for(prices, STANDARD, at, usage)
    at_least = _charge(standard.usd, usage) if standard else None
    return Cost(at_least.usd, partial=True) if at_least else None


def token_rates_of(prices: PriceList, at: int, usage: Usage) -> TokenRates | None:
    """What one more token of text would have cost in this call."""
    rates = _rates_for(prices, _tier_of(usage), at, usage)
    if rates is None or (rates.usd and "input_tokens" not in rates.usd):
        return None
    fresh = rates.usd.get("input_tokens", 0.0)
    cache_write = rates.usd.get("cache_write_tokens", fresh)
    if usage.details.get("cache_write_1h_tokens"):
        cache_write = rates.usd.get("cache_write_1h_tokens", cache_write)
    return TokenRates(
        fresh=fresh,
        output=rates.usd.get("output_tokens", 0.0),
        cache_read=rates.usd.get("cache_read_tokens", fresh),
        cache_write=cache_write,
    )


def _tier_of(usage: Usage) -> str:
    for label in "speed", "service_tier":
        tier: str = usage.details.get(label, STANDARD)
        if tier not in STANDARD_LABELS:
            return tier
    return STANDARD


def _rates_for(prices: PriceList, tier: str, at: int, usage: Usage) -> Rates | None:
    size = usage.input_tokens
    for rates in prices:
        if (
            rates.tier == tier
            and rates.since <= at
            and rates.time_of_day <= at % DAY
            and rates.above_tokens < size
        ):
            return rates
    return None


def _charge(usd: dict[str, float], usage: Usage) -> Cost | None:
    if not usd:
        return Cost(0.0)
    unbilled: dict[str, Any] = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens or 0,
        "cache_read_tokens": usage.cache_read_tokens or 0,
        "cache_write_tokens": usage.cache_write_tokens or 0,
        "requests": 1,
    }
    if usage.details:
        unbilled.update(usage.details)
    total = 0.0
    for unit, rate in usd.items():
        count = unbilled.pop(unit, 0)
        if count > 0:
            total += count * rate
            for whole in _PART_OF.get(unit, ()):
                unbilled[whole] = unbilled.get(whole, 0) - count
    if _lacks_a_count(usd, usage) or _lacks_a_rate(usd, unbilled):
        return Cost(total, partial=True) if total else None
    return Cost(total)


def _lacks_a_count(usd: dict[str, float], usage: Usage) -> bool:
    """Whether tokens that cost something were never reported, as when a stream is cut off."""
    if usage.output_tokens is None and usd.get("output_tokens"):
        return True
    return usage.fresh_tokens is None and bool(usd.get("input_tokens"))


# A cache write that is kept longer never costs as little as the cache writes that it is a part of.
_LONG_WRITES = {"cache_write_1h_tokens", "cache_write_12h_tokens"}
_NEED_A_RATE = frozenset(UNITS) - _PART_OF.keys() - {"requests"} | _LONG_WRITES


def _lacks_a_rate(usd: dict[str, float], unbilled: dict[str, Any]) -> bool:
    if "requests" in usd:  # A fee for the request covers its searches.
        unbilled.pop("web_searches", None)
    if unbilled.get("inference_geo", STANDARD) not in STANDARD_LABELS:  # A surcharge that no list has.
        return True
    return not _NEED_A_RATE.isdisjoint(unbilled) and any(unbilled.get(unit, 0) > 0 for unit in _NEED_A_RATE)
