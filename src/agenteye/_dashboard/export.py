"""Files to download: a session as a page that needs nothing else or as a test case, and oversight."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from io import TextIOWrapper
from math import inf
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from markupsafe import Markup
from starlette.background import BackgroundTask
from starlette.responses import Response, StreamingResponse

from agenteye._base.errors import UserError
from agenteye._base.inert import CsvPrinter
from agenteye._dashboard import chat, timeline
from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.session import find_session, overview
from agenteye._dashboard.rendering import render_pieces
from agenteye._explorer import Explorer
from agenteye._model.rows import as_dict
from agenteye._replay import case as cases
from agenteye.read import SessionRow

MAX_EVENTS = 100_000  # A browser does not open much more.
_SHEETS = ("theme", "frame", "tables", "charts", "timeline", "panel", "chat")


def write_html(reader: Explorer, row: SessionRow, file: IO[bytes], *, mask: bool, content: bool) -> None:
    if row.events > MAX_EVENTS:
        raise UserError(
            f"This session has {row.events:,} events, and an HTML file holds at most {MAX_EVENTS:,}."
            " Export it as JSON lines."
        )
    with ExitStack() as stack:
        if mask or not content:
            # Titles, errors and findings are derived afresh from the copy, so they can quote nothing else.
            reader = stack.enter_context(reader.redacted_copy(row.session_id, mask=mask, content=content))
            (row,) = reader.sessions()
        file.writelines(piece.encode(errors="replace") for piece in _pieces(reader, row, mask=mask))


def download(reader: Explorer, address: Address) -> Response:
    row = find_session(reader, address, "")
    if address.get("case"):
        lines = cases.file_lines(reader, row.session_id)
        return _attachment(
            cases.file_name(row.session_id), "application/x-ndjson", lambda file: file.writelines(lines)
        )
    write = partial(
        write_html, reader, row, mask=bool(address.get("mask")), content=not address.get("no_content")
    )
    return _attachment(file_name(row), "text/html", write)


def oversight_csv(reader: Explorer, address: Address) -> Response:
    """As `agenteye oversight --csv` prints it."""

    def write(file: IO[bytes]) -> None:
        text = TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
        print_row = CsvPrinter(text)
        for row in reader.iter_oversight(**address.filters):
            print_row(as_dict(row))
        text.detach()

    return _attachment("oversight.csv", "text/csv", write)


def _attachment(name: str, media_type: str, write: Callable[[IO[bytes]], None]) -> Response:
    """It is written whole first, so that a failure gives an error and not half a file."""
    with ExitStack() as stack:
        file = stack.enter_context(TemporaryFile())
        write(file)
        file.seek(0)
        return StreamingResponse(
            iter(lambda: file.read(2**20), b""),
            media_type=media_type,
            headers={"Content-Disposition": f'attachment; filename="{name}"'},
            background=BackgroundTask(stack.pop_all().close),
        )


def file_name(row: SessionRow) -> str:
    """By its time, since an id may hold a secret, or anything else."""
    return f"session-{row.started_at[:19].replace(':', '')}.html"


def _pieces(reader: Explorer, row: SessionRow, *, mask: bool) -> Iterator[str]:
    session_id, count = row.session_id, reader.timeline.count_events(row.session_id)
    static = Path(__file__).with_name("static")

    def parts(size: int) -> Iterator[range]:
        return (range(start, start + size) for start in range(0, count, size))

    context = overview(reader, row, range(count), is_analysed=True) | {
        "is_export": True,
        "is_masked": mask,
        "style": Markup("".join((static / f"{name}.css").read_text("utf-8") for name in _SHEETS)),
        "chats": (chat.Chat(reader, session_id, part, payload=inf) for part in parts(chat.PAGE_EVENTS)),
        "timelines": (timeline.Timeline(reader, session_id, part) for part in parts(timeline.PAGE_EVENTS)),
        "matches": (),
    }
    return render_pieces("export.html", context)
