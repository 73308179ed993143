"""Conditions such as `tenant_id=acme`, `helpful<0.4`, `cost_usd>+10%` and `wait_age > 30m`.

This is only their grammar. What a name stands for is up to the filter, gate or rule that has one.
"""

import operator
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agenteye._base.errors import UserError
from agenteye._base.quantities import is_age, parse_age

Unit = Literal["", "%", "ms", "$"]

_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPERATOR = re.compile("<=|>=|!=|==|[=<>]")
_NUMBER = re.compile(r"(\$?)((?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([%k]?)", re.ASCII)
_BOOLEANS = {"true": 1.0, "false": 0.0}


class Amount(NamedTuple):
    """5% is (5, "%"), 1.5s is (1500, "ms"), $2 is (2, "$"), 20k is (20000, "") and true is (1, "")."""

    number: float
    unit: Unit


@dataclass(frozen=True)
class Condition:
    name: str
    operator: str  # One of =, !=, <, <=, > and >=, which SQL spells the same.
    value: str  # As typed.

    def __str__(self) -> str:
        return f"{self.name}{self.operator}{self.value}"

    @property
    def is_ordering(self) -> bool:
        return self.operator not in ("=", "!=")

    def spellings(self) -> set[str]:
        """The texts that equal the value. Spaces and quotes around it may or may not be part of it."""
        bare = self.value.strip()
        is_quoted = len(bare) > 1 and bare[0] == bare[-1] and bare[0] in "'\""
        as_json = bare.lower() if bare.lower() in _BOOLEANS else bare  # Python prints True.
        return {self.value, bare, bare[1:-1] if is_quoted else as_json}

    def amount(self, *units: Unit) -> Amount:
        """The value as a number, which is bare or has one of `units`."""
        amount = parse_amount(self.value)
        if amount is None:
            raise UserError(f"In {str(self)!r}, {self.value.strip()!r} is not a number.")
        if amount.unit and amount.unit not in units:
            what = {"%": "a percentage", "ms": "a length of time", "$": "dollars"}[amount.unit]
            raise UserError(f"In {str(self)!r}, {self.name} cannot be compared with {what}.")
        return amount

    def require_time_unit(self) -> None:
        """Where a name does not say that it counts milliseconds, a bare number could mean anything."""
        number, unit = self.amount("ms")
        if number and not unit:
            raise UserError(f"In {str(self)!r}, give the time a unit, as in 500ms, 30s or 2h.")

    def compare(self, actual: float, limit: float) -> bool:
        """Apply the operator."""
        return bool(_COMPARISONS[self.operator](actual, limit))


def parse_condition(text: str, *, example: str = "tenant_id=acme or 'cost_usd>0.5'") -> Condition:
    """Split a text at its first operator."""
    found = _OPERATOR.search(text)
    if found is None or not text[: found.start()].strip():
        raise UserError(f"{text!r} is not a condition. Write one like {example}.")
    return Condition(text[: found.start()].strip(), found[0].replace("==", "="), text[found.end() :])


def parse_amount(text: str) -> Amount | None:
    text = text.strip()
    if text.lower() in _BOOLEANS:
        return Amount(_BOOLEANS[text.lower()], "")
    sign = -1 if text.startswith("-") else 1
    digits = text[1:].lstrip() if text.startswith(("+", "-")) else text
    if is_age(digits):
        return Amount(sign * parse_age(digits) / 1000, "ms")
    match = _NUMBER.fullmatch(digits.lower())
    if match is None:
        return None
    dollars, written, suffix = match.groups()
    number = sign * float(written.replace("_", ""))
    if suffix == "%":
        return None if dollars else Amount(number, "%")
    return Amount(number * 1000 if suffix == "k" else number, "$" if dollars else "")
