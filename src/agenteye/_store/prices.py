"""What a model call cost: by the user's prices.toml, else by genai-prices' bundled data."""

import importlib.util
import math
import tomllib
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

import orjson

from agenteye._base.errors import UserError
from agenteye._model.sessions.span import Usage
from agenteye._store.database import Store

FILE_NAME = "prices.toml"
FOREVER = 2**62
UNKNOWN = -1.0

# The input size above which it applies; dollars a fresh, output, cache-read and cache-write token; a request.
Tier = list[float]


class Tariff(NamedTuple):
    since: int
    until: int
    tiers: list[Tier]  # Highest first. Empty if the price is unknown.


class Prices:
    """Use it inside a transaction.

    A `lazy` one neither loads genai-prices nor fails on a bad prices.toml. It leaves those calls unpriced,
    and marks the store so that the next reader prices them.
    """

    def __init__(self, store: Store, *, lazy: bool = False) -> None:
        self._store = store
        self._lazy = lazy
        self._path = store.base_dir / FILE_NAME
        self._overrides: dict[str, Tier] = {}
        self._tariffs: dict[tuple[str, str], Tariff] = {}
        self._loaded = ""

    def are_stale(self) -> bool:
        """Whether the stored costs were worked out from other prices than today's."""
        return not self._lazy and self._store.value(_STORED_EDITION) != self._edition()

    def prepare(self) -> None:
        """Take up any change of prices, and apply it to the calls already stored."""
        edition = self._edition()
        if edition != self._loaded:
            try:
                self._overrides = _read_overrides(self._path)
            except UserError:
                if not self._lazy:
                    raise
            self._tariffs, self._loaded = {}, edition
        stale = self._store.value(_STORED_EDITION) != edition
        if self._lazy:
            self._tariffs.clear()  # A reader may since have looked up what this one could not.
        elif stale:
            self._reprice()
        if stale:
            self._store.db.execute(_SET_EDITION, ["" if self._lazy else edition])

    def cost(self, model: str, provider: str, at: int, usage: Usage) -> float:
        tariff = self._tariffs.get((model, provider))
        if tariff is None or not tariff.since <= at < tariff.until:
            tariff = self._tariffs[model, provider] = self._tariff(model, provider, at)
        fresh, output, read, written = usage
        for above, per_fresh, per_output, per_read, per_written, per_request in tariff.tiers:
            if fresh + read + written > above:
                return (
                    fresh * per_fresh
                    + output * per_output
                    + read * per_read
                    + written * per_written
                    + per_request
                )
        return UNKNOWN

    def _tariff(self, model: str, provider: str, at: int) -> Tariff:
        name = model.lower()
        patterns = [name] if name in self._overrides else self._overrides
        for pattern in patterns:
            if pattern == name or fnmatchcase(name, pattern):
                return Tariff(0, FOREVER, [self._overrides[pattern]])
        if not model:
            return Tariff(0, FOREVER, [])
        db = self._store.db
        cached = """SELECT since, until, tiers FROM tariffs
            WHERE model = ?1 AND provider = ?2 AND since <= ?3 AND ?3 < until"""
        if row := db.execute(cached, (model, provider, at)).fetchone():
            return Tariff(row[0], row[1], orjson.loads(row[2]))
        if self._lazy:
            db.execute(_SET_EDITION, [""])
            return Tariff(0, FOREVER, [])

        from agenteye._store.tariffs import look_up

        tariff = look_up(model, provider, at)
        row = model, provider, tariff.since, tariff.until, orjson.dumps(tariff.tiers).decode()
        db.execute("INSERT OR REPLACE INTO tariffs VALUES (?, ?, ?, ?, ?)", row)
        return tariff

    def _reprice(self) -> None:
        db = self._store.db
        db.execute("DELETE FROM tariffs")
        db.execute("DELETE FROM checkpoints")
        self._tariffs.clear()
        db.create_function(
            "price", 7, lambda model, provider, at, *usage: self.cost(model, provider, at, usage)
        )
        db.execute("""
            UPDATE span_rows SET cost = nullif(price(
                name, provider, started_at, fresh_tokens, output_tokens, cache_read_tokens, cache_write_tokens
            ), -1) WHERE fresh_tokens IS NOT NULL""")
        db.execute("""
            UPDATE session_rows SET cost = total, priced_calls = priced FROM (
                SELECT session, total(cost) AS total, count(cost) AS priced
                FROM span_rows WHERE fresh_tokens IS NOT NULL GROUP BY session
            ) WHERE key = session""")

    def _edition(self) -> str:
        """Changes whenever prices.toml or genai-prices does."""
        try:
            own = self._path.read_bytes()
        except FileNotFoundError:
            own = b""
        except OSError as error:
            own = str(error).encode()
        return f"{_bundled_edition()} {own!r}"


_STORED_EDITION = "SELECT value FROM meta WHERE name = 'prices'"
_SET_EDITION = "UPDATE meta SET value = ? WHERE name = 'prices'"


@cache
def _bundled_edition() -> str:
    """The name of genai-prices' metadata folder, which holds its version and is quicker to find than that."""
    package = importlib.util.find_spec("genai_prices")
    site = Path(package.origin).parents[1] if package and package.origin else Path()
    return " ".join(sorted(path.name for path in site.glob("genai_prices-*")))


def _read_overrides(path: Path) -> dict[str, Tier]:
    try:
        models = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}.") from None
    return {model.lower(): _tier(f"{path}: [{model}]", rates) for model, rates in models.items()}


def _tier(where: str, rates: object) -> Tier:
    names = "input", "output", "cache_read", "cache_write"
    if not isinstance(rates, dict):
        raise UserError(f"{where} must be a table with input and output prices.")
    for name, rate in rates.items():
        if isinstance(rate, dict):
            raise UserError(f'{where} holds a table, {name}. Quote a model name that has a dot: ["gpt-4.1"].')
        if name not in names:
            raise UserError(f"{where} has the unknown key {name!r}. The keys are {', '.join(names)}.")
        if type(rate) not in (int, float) or not 0 <= rate < math.inf:
            raise UserError(f"{where} {name} must be a number of dollars per million tokens, not {rate!r}.")
    if missing := {"input", "output"} - rates.keys():
        raise UserError(f"{where} has no {' or '.join(sorted(missing))} price.")
    return [-1, *(rates[name if name in rates else "input"] / 1e6 for name in names), 0]
