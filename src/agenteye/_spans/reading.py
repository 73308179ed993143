"""What a span says of itself at one moment. It is all that a dialect sees."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agenteye._spans.foreign import ForeignSpan, parsed
from agenteye._spans.spellings import Layout

if TYPE_CHECKING:
    from agenteye._spans.dialects.dialect import Dialect


@dataclass(slots=True, eq=False)
class Reading:
    """`dialects.read` makes it, and nothing changes it afterwards."""

    span: ForeignSpan
    dialect: Dialect
    layout: Layout
    is_outermost: bool  # It is where its library's spans begin.
    facts: dict[str, str]  # By the names in spellings.IDENTITY.
    kind: str | None = None  # As `Dialect.kind` gives it.

    def content(self, part: str) -> Any:
        """A part of spellings.CONTENT, parsed if it is JSON."""
        key = self.layout.content.get(part)
        return None if key is None else parsed(self.span.attributes[key])
