"""Keep recorded text from acting on the terminal or spreadsheet that shows it."""

import csv
import re
from collections.abc import Mapping
from typing import TextIO

from agenteye._base.encoding import text_of

# Control codes, line separators, and the marks that reorder text.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str, *, keep: str = "") -> str:
    """Write control characters, other than those in `keep`, as visible escapes."""
    if text.isprintable():
        return text
    return _ACTIVE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


class CsvPrinter:
    """Prints a header before the first row."""

    def __init__(self, file: TextIO) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._started = False

    def __call__(self, row: Mapping[str, object]) -> None:
        if not self._started:
            self._writer.writerow(map(_csv_text, row))
            self._started = True
        self._writer.writerow(
            value if value is None or isinstance(value, int | float) else _csv_text(text_of(value))
            for value in row.values()
        )


def _csv_text(text: str) -> str:
    text = printable(text, keep="\n\t")
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith("\t") else text
