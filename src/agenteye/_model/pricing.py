"""Work out what a call cost, from its usage and its model's prices."""

from collections.abc import Callable
from typing import NamedTuple

from agenteye._model.usage import Usage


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
