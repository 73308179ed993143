"""Answer in a process apart from the server's, which can be ended whatever a query is doing."""

import faulthandler
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from agenteye._explorer import Explorer
from agenteye._mcp.answers import RowRange, answer
from agenteye._mcp.tools import Tool

_MOST_SQLITE_BYTES = 150 * 10**6


def catch_up(home: Path | str, seconds: int) -> None:
    with _reading(home, seconds) as reader:
        reader.refresh()


def run(home: Path | str, seconds: int, tool: Tool, page: RowRange, arguments: dict[str, Any]) -> str:
    with closing(sqlite3.connect(":memory:")) as db:  # The limit holds for the whole process.
        db.execute(f"PRAGMA hard_heap_limit = {_MOST_SQLITE_BYTES}")
    with _reading(home, seconds) as reader:
        text = answer(tool(reader, page, **arguments), page)
        return f"{text}\nNo events in {home} yet." if reader.health.is_empty() else text


@contextmanager
def _reading(home: Path | str, seconds: int) -> Iterator[Explorer]:
    """This process ends when its time is up, even if it holds the GIL, and the server is gone by then."""
    with open(os.devnull, "w") as nowhere:
        faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
        try:
            with Explorer(home, live=False) as reader:
                yield reader
        finally:
            faulthandler.cancel_dump_traceback_later()
