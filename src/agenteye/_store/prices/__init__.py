"""What a model call cost: as reported, else by the user's prices.toml, else by genai-prices' bundled data.

The table `model_prices` holds the prices by which the stored calls of each model were priced, or NULL if some
are still to be priced. So genai-prices is imported only for a new model, and after a change of prices only
the calls of the models that changed are priced again.
"""

import hashlib
import importlib.util
from functools import cache
from pathlib import Path
from typing import NamedTuple

import orjson

from agenteye._base.errors import UserError
from agenteye._base.log import warn
from agenteye._base.toml_file import read_file
from agenteye._base.version import __version__
from agenteye._model.pricing import Cost, PriceList, Rates, TokenRates, cost_of, token_rates_of
from agenteye._model.usage import Usage
from agenteye._store.database import Store
from agenteye._store.prices import own

FILE_NAME = "prices.toml"


class Offer(NamedTuple):
    """A model as one provider sells it."""

    model: str
    provider: str  # As the caller gave it.
    billed_by: str  # As the reply told it.


class Prices:
    """Call `prepare` and then `cost` inside each transaction that stores calls.

    A `lazy` one never imports genai-prices. It leaves a new model's calls for the next reader to price.
    """

    def __init__(self, store: Store, *, lazy: bool = False) -> None:
        self._store = store
        self._lazy = lazy
        self._path = store.base_dir / FILE_NAME
        self._own: own.OwnPrices = {}
        self.version = ""  # It changes whenever prices may.
        self._in_use: dict[tuple[str, str, str], PriceList] = {}
        self.problem: str | None = None  # What is wrong with prices.toml, in one line.
        self.reload()

    def reload(self) -> None:
        """Read prices.toml again, and bring `version` and `problem` up to date."""
        try:
            text = read_file(self._path)
            version = f"{_package_versions()} {hashlib.sha256(text.encode()).hexdigest()}"
            if version != self.version:
                self._own, self.version = own.parse(text), version
            self.problem = None
        except UserError as error:
            cause = " ".join(str(error).split())
            self.problem = f"New calls have no price until {self._path} is fixed. {cause}"
            warn(self.problem, "%s", self.problem)

    def are_stale(self) -> bool:
        """Whether `prepare` may find stored calls that need pricing again."""
        self.reload()
        if self._lazy or self.problem:
            return False
        return bool(self._store.value("SELECT value FROM meta WHERE name = 'prices'") != self.version)

    def prepare(self) -> list[tuple[str, str]]:
        """Take up any change of prices. Return each model and provider whose calls must be priced again."""
        self._in_use.clear()  # Another process may have written since, or our last transaction failed.
        if not self.are_stale():
            return []
        changed = set()
        rows = self._store.db.execute(
            "SELECT model, provider, billed_by, prices FROM model_prices"
        ).fetchall()
        for model, provider, billed_by, stored in rows:
            offer = Offer(model, provider, billed_by)
            prices = self._look_up(offer)
            if orjson.dumps(prices).decode() != stored:
                self._save(offer, prices)
                changed.add((model, provider))
        self._set_version(self.version)
        return sorted(changed)

    def cost(self, model: str, provider: str, at: int, usage: Usage) -> Cost | None:
        """The cost of a call that is being stored, or None if it is unknown."""
        if usage.reported_cost is not None:
            return Cost(usage.reported_cost)
        key = model, provider, usage.details.get("billed_by", "")
        if key not in self._in_use:
            self._in_use[key] = self._take_into_use(Offer(*key))
        return cost_of(self._in_use[key], at, usage)

    def token_rates(self, model: str, provider: str, at: int, usage: Usage) -> TokenRates | None:
        """What a token cost in a stored call. This writes nothing, and needs no transaction."""
        offer = Offer(model, provider, usage.details.get("billed_by", ""))
        if offer not in self._in_use:
            stored, _ = self._stored(offer)
            self._in_use[offer] = self._look_up(offer) if stored is None else stored
        return token_rates_of(self._in_use[offer], at, usage)

    def _take_into_use(self, offer: Offer) -> PriceList:
        stored, is_new = self._stored(offer)
        prices: PriceList | None
        if self.problem:
            prices = None  # The file may hold a price for this very model.
        elif self._lazy:
            prices = own.find(self._own, offer.model) or stored
        else:
            prices = self._look_up(offer) if stored is None else stored
        if prices is not None and is_new:
            self._save(offer, prices)
        elif prices is None or prices != stored:
            self._save(offer, None)
            self._set_version("")
        return prices or []

    def _look_up(self, offer: Offer) -> PriceList:
        if prices := own.find(self._own, offer.model):
            return prices
        if not offer.model or self.problem:
            return []
        from agenteye._store.prices import bundled

        return bundled.look_up(offer.model, offer.billed_by or offer.provider)

    def _stored(self, offer: Offer) -> tuple[PriceList | None, bool]:
        """The prices of the offer's stored calls, and whether it has no such calls yet."""
        query = "SELECT prices FROM model_prices WHERE (model, provider, billed_by) = (?, ?, ?)"
        row = self._store.db.execute(query, offer).fetchone()
        if row is None or row[0] is None:
            return None, row is None
        return [Rates(**rates) for rates in orjson.loads(row[0])], False

    def _save(self, offer: Offer, prices: PriceList | None) -> None:
        text = None if prices is None else orjson.dumps(prices).decode()
        self._store.db.execute("INSERT OR REPLACE INTO model_prices VALUES (?, ?, ?, ?)", (*offer, text))

    def _set_version(self, version: str) -> None:
        self._store.db.execute("UPDATE meta SET value = ? WHERE name = 'prices'", [version])


@cache
def _package_versions() -> str:
    """Ours, and genai-prices' as the name of its metadata folder, which is quicker to find than to read."""
    package = importlib.util.find_spec("genai_prices")
    site = Path(package.origin).parents[1] if package and package.origin else Path()
    return " ".join([__version__, *sorted(path.name for path in site.glob("genai_prices-*"))])
