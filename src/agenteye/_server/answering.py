"""Answer queries in a process apart from the server's, which can be ended whatever a query is doing.

A request is a line of JSON on standard input. Its answer is a line with the status, the lines of the body,
and END.
"""

import json
import logging
import os
import signal
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, get_type_hints

from agenteye._base.errors import UserError
from agenteye._explorer import Explorer
from agenteye._reports import alerts, checks, events, folder, page, session, stats
from agenteye._server.workers import END
from agenteye._sources import wire
from agenteye._sources.asking import QUERIES
from agenteye._store.queries.sql import keep_to_views

REPORTS = alerts, checks, events, folder, page, session, stats  # Importing them has made their queries known.
MOST_SQLITE_BYTES = 150 * 10**6
MOST_BYTES = 500 * 10**6  # A row grows on its way into JSON.


def main(home: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server ends it.
    output = sys.stdout.buffer
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    while True:
        name, given = json.loads(requests.get())
        has_begun = False
        try:
            for lines in _answer(home, name, given):
                output.write(lines if has_begun else b"200\n" + lines)
                output.flush()
                has_begun = True
        except Exception as error:
            status, line = _failure(name, error)
            output.write((wire.BREAK if has_begun else b"%d\n" % status) + line)
        output.write(END)
        output.flush()


def _listen(requests: SimpleQueue[bytes]) -> None:
    """End the process once the server has gone, even in the middle of a query."""
    for request in sys.stdin.buffer:
        requests.put(request)
    os._exit(0)


def _answer(home: Path, name: str, given: dict[str, Any]) -> Iterator[bytes]:
    if name not in QUERIES:
        public = ", ".join(sorted(known for known in QUERIES if "." not in known and known[0] != "_"))
        raise UserError(f"This server has no query {name!r}. It has {public}.")
    method = QUERIES[name]
    hints = get_type_hints(method)
    arguments = {each: wire.restore(hints.get(each), value) for each, value in given.items()}
    with Explorer(home, live=False) as reader:
        if name == "sql":
            _limit_memory()
            keep_to_views(reader._store, given.get("query", ""), given.get("parameters", ()))
        owner = method.__qualname__.rpartition(".")[0].lower()
        yield from wire.answer_lines(method(getattr(reader, owner, reader), **arguments))


def _limit_memory() -> None:
    """For the rest of this process's life."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"PRAGMA hard_heap_limit = {MOST_SQLITE_BYTES}")
    with suppress(ImportError, ValueError):  # Windows has no such limit, and a lower one may be set.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))


def _failure(name: str, error: Exception) -> tuple[int, bytes]:
    if isinstance(error, UnicodeEncodeError):
        error = UserError(f"{error.object!r} is not valid UTF-8.")
    elif isinstance(error, MemoryError):
        error = UserError("The server has not enough memory for this answer. Ask for less.")
    if isinstance(error, wire.MISTAKES):
        return 400, wire.error_line(error)
    logging.getLogger("agenteye").error("The query %s failed: %r", name, error)
    return 500, wire.error_line(UserError(f"The server could not answer: {error!r}."))


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        main(Path(sys.argv[1]))
    os._exit(0)
