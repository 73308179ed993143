"""The user's own prices, from prices.toml."""

from fnmatch import fnmatchcase

from agenteye._base.errors import UserError
from agenteye._base.toml_file import parse_toml
from agenteye._model.pricing import STANDARD, UNITS, PriceList, Rates

_MAX_PRICE = 10**9

_UNIT_OF_KEY = {unit.removesuffix("_tokens"): unit for unit in UNITS}
_TIERS = ("batch", "flex", "priority", "fast")

OwnPrices = dict[str, PriceList]  # By a model's name or a pattern, in lower case.


def parse(text: str) -> OwnPrices:
    """Raise a UserError that names the first mistake."""
    models = parse_toml(text)
    return {model.lower(): _price_list(model, table) for model, table in models.items()}


def find(own: OwnPrices, model: str) -> PriceList | None:
    """An exact name wins, then the first pattern that matches."""
    name = model.lower()
    if name in own:
        return own[name]
    return next((prices for pattern, prices in own.items() if fnmatchcase(name, pattern)), None)


def _price_list(model: str, table: object) -> PriceList:
    if not isinstance(table, dict):
        raise UserError(f"[{model}] must be a table with input and output prices.")
    tiers = {tier: table.pop(tier) for tier in _TIERS if isinstance(table.get(tier), dict)}
    return [Rates(_usd(model, rates), tier=tier) for tier, rates in ({STANDARD: table} | tiers).items()]


def _usd(model: str, table: dict[str, object]) -> dict[str, float]:
    usd = {}
    for key, price in table.items():
        if isinstance(price, dict):
            raise UserError(
                f'[{model}] holds a table, {key}. Quote a model name that has a dot: ["gpt-4.1"].'
            )
        if key not in _UNIT_OF_KEY:
            usual = "input, output, cache_read and cache_write"
            raise UserError(f"[{model}] has the unknown key {key!r}. The usual keys are {usual}.")
        if isinstance(price, bool) or not isinstance(price, int | float) or not 0 <= price < _MAX_PRICE:
            raise UserError(f"[{model}] {key} must be a number of dollars, 0 or more.")
        unit = _UNIT_OF_KEY[key]
        usd[unit] = price / (10**6 if unit.endswith("_tokens") else 1000)
    if missing := {"input", "output"} - table.keys():
        raise UserError(f"[{model}] has no {' or '.join(sorted(missing))} price.")
    return {unit: usd[unit] for unit in UNITS if unit in usd}
