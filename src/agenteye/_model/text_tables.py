"""Find the cells that a name labels in a table of text, as databases, shells and Markdown print them."""

import re
from collections.abc import Iterator
from itertools import islice

Range = tuple[int, int]

_WIDEST = 400  # Bytes. A name is looked for only this far into its line.
_BAR = "│".encode()
# By what divides a line, the pattern of its cells.
_CELLS = {
    b"|": rb"(?:^|\|) *+([^|]*+)",
    _BAR: rb"(?:^|%b) *+((?:(?!%b).)*+)" % (_BAR, _BAR),
    b"\t": rb"(?:^|\t)([^\t]*+)",
    b"  ": rb"(\S++(?: \S++)*+)",
    b",": rb'(?:^|,)("[^"]*+"|[^,]*+)',
    b";": rb'(?:^|;)("[^"]*+"|[^;]*+)',
}
_NAME = rb"[`*\"]{0,2}[A-Za-z_][\w.-]*+(?: [\w.-]++){0,2}[`*\"]{0,2}"
_HEADING = rb"[`*\"]{0,2}[A-Za-z_#][A-Za-z_. -]{0,40}+[`*\"]{0,2}|"
_RULE = rb"(?=.*(?:--|==|\xe2[\x94\x95]))[-+=|: \t\r\x80-\xbf\xe2]++"  # Also of box-drawing characters.


def labelled_cells(data: bytes, name_end: int) -> list[Range]:
    """If a name is a cell: the cells below it where it heads a column, and otherwise the one beside it."""
    start = data.rfind(b"\n", max(name_end - _WIDEST, 0), name_end) + 1
    if name_end - start > _WIDEST:
        return []
    line = _line_at(data, start)
    divider = next((each for each in _CELLS if each in line.strip()), None)
    if divider is None:
        return []
    cells = _cells(line, start, divider)
    texts = [data[begin:end] for begin, end in cells]
    column = next((index for index, (begin, end) in enumerate(cells) if begin < name_end <= end), None)
    if column is None or not re.fullmatch(_NAME, texts[column]):
        return []
    is_first = not any(texts[:column])
    after = start + len(line) + 1
    is_pair = is_first and sum(map(bool, texts)) == 2 and not re.fullmatch(_RULE, _line_at(data, after))
    is_header = all(re.fullmatch(_HEADING, text) for text in texts) and not _follows_row(data, start, divider)
    headings = _cells(line, 0, divider)
    if is_header and not is_pair and (below := list(_column(data, after, divider, headings, column))):
        return below
    if divider == b"|" and b" |" not in line and b"\n" not in data:  # An id, or a pattern.
        return []
    # Code has commas and runs of spaces too.
    beside = b"".join(texts[column + 1 : column + 2])
    is_code = (divider in b",;" and not is_first) or (divider == b"  " and b" " in beside)
    return [cells[column + 1]] if beside and not is_code else []


def _line_at(data: bytes, start: int) -> bytes:
    end = data.find(b"\n", start)
    return data[start:] if end < 0 else data[start:end]


def _cells(line: bytes, offset: int, divider: bytes) -> list[Range]:
    found = islice(re.finditer(_CELLS[divider], line), _WIDEST)
    return [(offset + cell.start(1), offset + cell.start(1) + len(cell[1].rstrip())) for cell in found]


def _follows_row(data: bytes, start: int, divider: bytes) -> bool:
    above = data[max(start - 2 * _WIDEST, 0) : start].split(b"\n")[-3:-1]
    nearest = next((line for line in reversed(above) if not re.fullmatch(_RULE, line)), b"")
    return divider in nearest.strip() and not _is_prose(nearest, divider)


def _column(data: bytes, start: int, divider: bytes, headings: list[Range], column: int) -> Iterator[Range]:
    while line := _line_at(data, start):
        if not re.fullmatch(_RULE, line):
            if divider not in line or _is_prose(line, divider):
                return
            cells = _cells(line, start, divider)
            if divider == b"  " and len(cells) != len(headings):  # A cell is blank, so go by the alignment.
                left, right = headings[column]
                yield from (cell for cell in cells if cell[0] - start < right and cell[1] - start > left)
            else:
                yield from cells[column : column + 1]
        start += len(line) + 1


def _is_prose(line: bytes, divider: bytes) -> bool:
    return divider in b",;" and divider + b" " in line and b'"' not in line
