"""Numbers and values in words, the same in the terminal, in logs and on pages."""

import json
import re
from collections.abc import Mapping
from typing import Any

from agenteye._base.encoding import text_of

LIST_PRICES = "Coding agents' costs are the API's list prices, not what a subscription charges."
_ESCAPES = r"\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+"


def readable(text: str) -> str:
    r"""JSON text with letters in place of the `\u041a` that `json.dumps` writes. It means the same."""
    if "\\u" not in text or not text.lstrip().startswith(("{", "[", '"')):
        return text
    return re.sub(_ESCAPES, _letters, text)


def _letters(escapes: re.Match[str]) -> str:
    letters: str = json.loads(f'"{escapes[0]}"')
    if letters == "\\":
        return escapes[0]
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in letters)


def one_line(value: object, width: int = 200) -> str:
    text = value if isinstance(value, str) else text_of(value)
    if "\\" in text:
        text = readable(text[: 48 * width])  # An emoji takes twelve characters as escapes.
    line = " ".join(text[: 4 * width].split())
    return line if len(line) <= width and len(text) <= 4 * width else line[: width - 1] + "…"


def duration_text(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ""
    if milliseconds < 999.5:
        return f"{milliseconds:.1f}ms" if 0.05 <= milliseconds < 0.95 else f"{milliseconds:.0f}ms"
    if milliseconds < 59_950:
        return f"{milliseconds / 1000:.1f}s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def amount_text(amount: float, unit: str = "") -> str:
    """A mean or a sum to three digits or so. The unit is "ms", "$", "%" for a share of 1, or none."""
    if unit == "ms":
        return duration_text(amount)
    if unit == "%":
        return f"{amount:.1%}"
    if abs(amount) >= 999.5:
        return f"{unit}{amount:,.0f}"
    if 0 < abs(amount) < 0.0001:  # The general format would write an exponent.
        return f"{unit}{amount:.7f}"
    return f"${amount:.2f}" if unit and amount >= 1 else f"{unit}{amount:.3g}"


def count_text(count: int | None) -> str:
    if count is None:
        return ""
    for size, suffix in (10**9, "B"), (10**6, "M"), (10**3, "k"):
        if count >= max(size * 0.99995, 10_000):
            return f"{count / size:.1f}{suffix}"
    return f"{count:,}"


def tokens_text(input_tokens: int, output_tokens: int) -> str:
    return f"{count_text(input_tokens)} in, {count_text(output_tokens)} out"


def usage_text(row: Mapping[str, Any]) -> str:
    """A row's tokens, with those of the input that were read from a cache or written to it."""
    cached = (row["cache_read_tokens"], "cached"), (row["cache_write_tokens"], "written to cache")
    detail = ", ".join(f"{count_text(count)} {what}" for count, what in cached if count)
    tokens_in = f"{count_text(row['input_tokens'])} in" + (f" ({detail})" if detail else "")
    return f"{tokens_in}, {count_text(row['output_tokens'] or 0)} out"


def size_text(size: int) -> str:
    for unit, suffix in (10**9, "GB"), (10**6, "MB"), (10**3, "kB"):
        if size >= unit:
            return f"{size / unit:.1f} {suffix}"
    return f"{size} B"


def cost_text(row: Mapping[str, Any]) -> str:
    """A row's `cost_usd`. A plus marks one that leaves something out."""
    cost = row["cost_usd"]
    if cost is None:
        return "unknown"
    text = f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"
    if text == "$0.0000":
        text = "<$0.0001"
    return text + "+" if cost_gaps(row) or row.get("partly_priced") else text


def cost_gaps(row: Mapping[str, Any]) -> str:
    """Which calls a total leaves out, in whole or in part, or ""."""
    gaps = (row.get("calls_without_price"), "full price"), (row.get("calls_without_usage"), "usage")
    return " and ".join(f"{plural(count, 'call')} had no {lack}" for count, lack in gaps if count)


def total_cost_text(row: Mapping[str, Any]) -> str:
    gaps = cost_gaps(row)
    return f"cost {cost_text(row)} ({gaps})" if gaps else f"cost {cost_text(row)}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
