"""The pages that are plain tables: errors, waits and rejected lines."""

from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import NotFound, Page, filter_choices, paged, recent_period, window
from agenteye._explorer import Explorer

_BYTES_IN_LIST = 600  # Of a rejected line.
_BYTES_IN_PANEL = 16 * 2**20


def errors(reader: Explorer, address: Address) -> Page:
    period = recent_period(reader, address, errors=True)
    groups = paged(reader.errors(**period.filters), address)
    return Page("errors.html", groups=groups, period=period, choices=filter_choices(reader, address))


def waiting(reader: Explorer, address: Address) -> Page:
    return Page(
        "waiting.html",
        open_waits=reader.waiting(**window(address), **address.filters),
        decisions=reader.oversight(**window(address), **address.filters),
        choices=filter_choices(reader, address),
    )


def rejected(reader: Explorer, address: Address) -> Page:
    """Lines are numbered from the oldest, so that a number stays with its line as more come."""
    with reader.snapshot():
        first_number = reader.health.count_rejected() - window(address)["offset"]
        lines = reader.health.rejected_lines(**window(address), most_bytes=_BYTES_IN_LIST)
    return Page("rejected.html", lines=lines, first_number=first_number)


def rejected_line(reader: Explorer, address: Address) -> Page | None:
    number = address.number("line")
    if number is None:
        return None
    with reader.snapshot():
        count = reader.health.count_rejected()
        if not 1 <= number <= count:
            raise NotFound(f"There is no rejected line {number}. It may have been pruned.")
        (line,) = reader.health.rejected_lines(limit=1, offset=count - number, most_bytes=_BYTES_IN_PANEL)
    return Page("parts/rejected_line.html", line=line)
