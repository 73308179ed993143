"""Print rows as a table for people, or as JSON lines or CSV for programs."""

import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

import typer

from agenteye._base.encoding import text_of
from agenteye._base.errors import UserError
from agenteye._base.inert import CsvPrinter, printable

Row = dict[str, Any]
Format = Literal["table", "json", "csv"]
T = TypeVar("T")

_TABLE_ROWS = 10_000
_TABLE_CHARACTERS = 8_000_000
_is_narrow = re.compile("[ -~·→…─│└├]*").fullmatch  # The signs that we add ourselves take one cell each.

STATUS_COLOURS = {
    "success": "green",
    "failed": "red",
    "running": "cyan",
    "waiting": "yellow",
    "interrupted": "magenta",
    "cancelled": "bright_black",
    "unfinished": "bright_black",
    "expired": "bright_black",
}
KIND_COLOURS = {
    "agent": "blue",
    "model": "magenta",
    "tool": "cyan",
    "hook": "green",
    "human": "yellow",
    "pause": "yellow",
    "human_input": "yellow",
    "human_pause": "yellow",
    "human_interrupt": "yellow",
    "error": "red",
}


class Column(NamedTuple):
    title: str
    text: Callable[[Row], str]
    numeric: bool = False
    least: int | None = None  # The width that it may be cut to, for a table to fit the terminal.
    colour: Callable[[Row], str | None] | None = None
    spare: bool = False  # Whether it is left out if the table does not fit even so.


def format_of(as_json: bool, as_csv: bool) -> Format:
    """Also sets standard output up for it."""
    if as_json and as_csv:
        raise UserError("Choose --json or --csv, not both.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Buffered even under PYTHONUNBUFFERED, which containers often set.
        sys.stdout.reconfigure(
            encoding="utf-8" if as_json or as_csv else None, errors="backslashreplace", write_through=False
        )
    return "json" if as_json else "csv" if as_csv else "table"


def note(message: str) -> None:
    """Say something about the output, without mixing into it."""
    sys.stdout.flush()
    print(printable(message), file=sys.stderr)


def one_more(limit: int) -> int | None:
    """The limit to ask for, which shows whether a list was cut."""
    return min(limit + 1, sys.maxsize) if limit else None


class Limited(Iterable[T]):
    """The first items of a list. After printing them, call `note`."""

    def __init__(self, items: Iterable[T], limit: int) -> None:
        self._items, self._limit = iter(items), min(limit, sys.maxsize)

    def __iter__(self) -> Iterator[T]:
        return islice(self._items, self._limit or None)

    def note(self, things: str) -> None:
        if next(self._items, None) is not None:
            note_cut(f"first {self._limit:,}", things)


def note_cut(shown: str, things: str) -> None:
    note(f"Showing only the {shown} of the {things}. Use --limit 0 for all.")


def print_rows(rows: Iterable[Row], format_: Format, columns: Sequence[Column]) -> int:
    """Return how many there were."""
    if format_ == "table":
        return sum(_print_table(some, columns) for some in table_parts(rows))
    count = 0
    print_csv = CsvPrinter(sys.stdout)
    for row in rows:
        count += 1
        if format_ == "json":
            print(text_of(row))
        else:
            print_csv(row)
    return count


def table_parts(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """A long table comes in parts, each with its heading, so that memory is bounded."""
    part: list[Row] = []
    size = 0
    for row in rows:
        part.append(row)
        size += sum(len(value) for value in row.values() if type(value) is str)
        if len(part) == _TABLE_ROWS or size > _TABLE_CHARACTERS:
            yield part
            part, size = [], 0
    if part:
        yield part


def terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def paint(text: str, colour: str | None = None, *, bold: bool = False) -> str:
    return typer.style(text, fg=colour, bold=bold or None) if (colour or bold) and _wants_colour() else text


@cache
def _wants_colour() -> bool:
    return not os.environ.get("NO_COLOR") and (sys.stdout.isatty() or bool(os.environ.get("FORCE_COLOR")))


def width_of(text: str) -> int:
    if text.isascii() or _is_narrow(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fit(text: str, width: int, *, right: bool = False) -> str:
    """Pad or cut a text to a number of terminal cells."""
    spare = width - width_of(text)
    if spare >= 0:
        return " " * spare + text if right else text + " " * spare
    from rich.cells import set_cell_size

    return set_cell_size(text, width - 1) + "…"


class _Filled(NamedTuple):
    column: Column
    cells: list[str]
    width: int
    least: int


def _fill(rows: list[Row], columns: Sequence[Column]) -> Iterator[_Filled]:
    """The columns that are not empty."""
    for column in columns:
        cells = [printable(column.text(row)) for row in rows]
        if any(cells):
            width = max(map(width_of, [column.title, *cells]))
            yield _Filled(column, cells, width, min(width, column.least or width))


def _fits(filled: Iterable[_Filled]) -> bool:
    available = terminal_width()
    return available is None or sum(each.least + 1 for each in filled) - 1 <= available


def table_fits(rows: list[Row], columns: Sequence[Column]) -> bool:
    return _fits(_fill(rows, columns))


# Not rich's Table, which takes a millisecond a row: a session can have tens of thousands.
def _print_table(rows: list[Row], columns: Sequence[Column]) -> int:
    filled, left_out = list(_fill(rows, columns)), []
    for each in filled.copy():
        if each.column.spare and not _fits(filled):
            filled.remove(each)
            left_out.append(each.column.title)
    if not filled:
        return len(rows)
    widths = [each.width for each in filled]
    gap = _squeeze(widths, [each.least for each in filled])
    if not filled[-1].column.numeric and terminal_width() is None:
        widths[-1] = 0

    laid_out = (_lay_out(each, width, rows) for each, width in zip(filled, widths, strict=True))
    heading, *lines = (gap.join(cells).rstrip() for cells in zip(*laid_out, strict=True))
    print(paint(heading, bold=True), "\n".join(lines), sep="\n")
    if left_out:
        note(f"No room for {', '.join(left_out)}. Widen the terminal, or use --json.")
    return len(rows)


def _lay_out(filled: _Filled, width: int, rows: list[Row]) -> list[str]:
    """A column's title and cells, all of one width unless that is 0."""
    column = filled.column
    cells = [printable(column.title), *filled.cells]
    if width:
        cells = [fit(text, width, right=column.numeric) for text in cells]
    if column.colour and _wants_colour():
        cells[1:] = map(paint, cells[1:], map(column.colour, rows))
    return cells


def _squeeze(widths: list[int], least: list[int]) -> str:
    """Narrow the widest columns that allow it until the table fits, and return the gap between columns."""
    if (available := terminal_width()) is None:
        return "  "
    gap = "  " if sum(least) + 2 * len(least) + 10 <= available else " "
    while sum(widths) + len(gap) * (len(widths) - 1) > available and widths != least:
        widest = max(range(len(widths)), key=lambda place: widths[place] - least[place])
        widths[widest] -= 1
    return gap
