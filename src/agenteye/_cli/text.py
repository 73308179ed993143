"""Keep recorded text from acting on the terminal or spreadsheet that shows it."""

import re

# Control codes, line separators, and the marks that reorder text.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str, *, keep: str = "") -> str:
    """Write control characters, other than those in `keep`, as visible escapes."""
    if text.isprintable():
        return text
    return _ACTIVE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def csv_text(text: str) -> str:
    text = printable(text, keep="\n\t")
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith("\t") else text
