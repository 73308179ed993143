"""What a model call used and is billed for, as its `model_response` tells it."""

import math
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import orjson

from agenteye._model.content import is_label
from agenteye._model.vocabulary import BILLING_DETAILS, BILLING_LABELS, Event

_MAX_COUNT = 2**40  # Of tokens or milliseconds. Sums of such numbers fit in 64 bits.
_NO_DETAILS: Mapping[str, Any] = MappingProxyType({})
_DETAIL_NAMES = frozenset(BILLING_DETAILS)

# What providers call their usual tier, speed or region. Such a label changes no price, and is not recorded.
STANDARD_LABELS = frozenset(
    {
        "standard",
        "default",
        "auto",
        "on_demand",
        "global",
        "not_available",
        "unspecified",
        "traffic_type_unspecified",
    }
)

# The four counts, then the details as JSON, or None where there are none.
UsageRow = tuple[int | None, int | None, int | None, int | None, str | None]


class Usage(NamedTuple):
    """The four token counts never overlap. A count that was not reported is None, which is not 0."""

    fresh_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    details: Mapping[str, Any] = _NO_DETAILS  # Those of BILLING_DETAILS that were reported.

    @property
    def input_tokens(self) -> int:
        """All input, cached or not."""
        return (self.fresh_tokens or 0) + (self.cache_read_tokens or 0) + (self.cache_write_tokens or 0)

    @property
    def reported_cost(self) -> float | None:
        """The dollars that the provider or the caller said the call cost."""
        return self.details.get("cost_usd")

    def to_row(self) -> UsageRow:
        """All that is needed to price the call again, as five plain values."""
        details = orjson.dumps(self.details).decode() if self.details else None
        return self.fresh_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens, details

    @classmethod
    def from_row(cls, row: UsageRow) -> Self:
        fresh, output, read, written, details = row
        return cls(fresh, output, read, written, orjson.loads(details) if details else _NO_DETAILS)


NOT_BILLED = Usage(details={"cost_usd": 0.0})


def usage_of(response: Event) -> Usage | None:
    """The usage of a model response, or None if it tells neither an amount nor a cost."""
    counts = (
        count_of(response.get("input_tokens")),
        count_of(response.get("output_tokens")),
        count_of(response.get("cache_read_input_tokens")),
        count_of(response.get("cache_creation_input_tokens")),
    )
    details = _NO_DETAILS if _DETAIL_NAMES.isdisjoint(response) else _details_of(response)
    if counts != (None, None, None, None) or details.keys() - BILLING_LABELS:
        return Usage(*counts, details)
    return NOT_BILLED if _was_refused(response) else None


def _details_of(response: Event) -> dict[str, Any]:
    details: dict[str, Any] = {}
    for name in sorted(_DETAIL_NAMES.intersection(response)):
        value = response[name]
        if name in BILLING_LABELS:
            if value and isinstance(value, str) and is_label(value):
                details[name] = value.lower()
        elif (amount := amount_of(value)) is not None:
            details[name] = amount
    return details


def count_of(value: object) -> int | None:
    """A recorded count or duration, or None if it makes no sense as one."""
    if type(value) is int:
        return value if 0 <= value < _MAX_COUNT else None
    amount = None if value is None else amount_of(value)
    return None if amount is None else round(amount)


def amount_of(value: Any) -> float | None:
    """A recorded amount that need not be whole. A Decimal was recorded as text."""
    if type(value) is str:
        try:
            value = float(value)
        except ValueError:
            return None
    is_number = type(value) is int or (type(value) is float and math.isfinite(value))
    return value if is_number and 0 <= value < _MAX_COUNT else None


# The clients' exceptions for an HTTP status that turns a request away. A timeout or a server's error
# may come after the work was done, and so may have been billed.
_REFUSAL = re.compile(
    r"""\b( (BadRequest|Authentication|PermissionDenied|NotFound|RequestTooLarge|UnprocessableEntity
             |RateLimit|Overloaded|ContextWindowExceeded)Error
          | (Validation|Throttling|AccessDenied|ResourceNotFound|ServiceQuotaExceeded)Exception
          | (ClientError:|Error\ code:|status_code:|HTTP|Client\ error)\ '?(40[0-4]|413|422|429|529)
          | ^(40[0-4]|413|422|429|529)
          | ClientError:\ \[withheld   # Gemini's, for any such status.
        )\b""",
    re.VERBOSE,
)


def _was_refused(response: Event) -> bool:
    """Whether the provider turned the request away before it began to answer, which costs nothing."""
    if not response.get("error") or response.get("content") or "time_to_first_chunk_ms" in response:
        return False
    error = str(response["error"])[:200]
    return bool(_REFUSAL.search(error) or _REFUSAL.search(f"{response.get('error_type')}: {error}"))
