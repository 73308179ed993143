"""The user's own prices, from prices.toml."""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

from agenteye._base.errors import UserError
from agenteye._model.pricing import STANDARD, UNITS, PriceList, Rates

MAX_FILE_BYTES = 2**20
_MAX_PRICE = 10**9

_UNIT_OF_KEY = {unit.removesuffix("_tokens"): unit for unit in UNITS}
_TIERS = ("batch", "flex", "priority", "fast")

OwnPrices = dict[str, PriceList]  # By a model's name or a pattern, in lower case.


def read_file(path: Path) -> bytes:
    """The file's bytes, or none if there is no such file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UserError(f"{error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"It is larger than {MAX_FILE_BYTES >> 20} MiB.")
    return data


def parse(data: bytes) -> OwnPrices:
    """Raise a UserError that names the first mistake."""
    try:
        models = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError("It is in another encoding, such as UTF-16. Save it as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"{error}.") from None
    except RecursionError:
        raise UserError("It is nested too deeply.") from None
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
