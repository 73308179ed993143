"""Peak memory of the reading commands on two long sessions, and on many short ones. None may pass 250 MB.

`--full` takes the sizes at which that is promised. It needs about five minutes, and 5 GB of disk.
"""

import shlex
import sys
import tempfile
from functools import partial

from benchmarks.harness import table
from benchmarks.store import python
from benchmarks.store_conversations import record
from benchmarks.store_events import write_long_session, write_spool

COMMANDS = (
    "check",
    "diagnose last",
    "show last",
    "show last --transcript",
    "export last",
    "events --limit 0",
    "events --limit 0 --csv",
    "sessions --search absent-word",
    "stats --search order",
    "sql 'SELECT * FROM events'",
    "sql 'SELECT * FROM events ORDER BY line' --json",
)
SUMMING_COMMANDS = ("stats", "stats --by session", "compare tenant_id acme globex", "diagnose")
WITHOUT_OUTPUT = """
import os
from agenteye.__main__ import main
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
try:
    main()
except SystemExit as stop:
    assert stop.code in (0, 1), stop.code  # 1 is a fault that `check` found. A refusal is text.
"""


def main():
    events, calls = (500_000, 2000) if "--full" in sys.argv else (60_000, 300)
    stores = {
        f"a session of {events:,} events": (partial(write_long_session, events=events), COMMANDS),
        f"a session of {calls:,} long calls": (
            partial(record, shape="coding agent", sessions=1, calls=calls),
            COMMANDS,
        ),
        f"{2 * events:,} events in short sessions": (
            partial(write_spool, events=2 * events),
            SUMMING_COMMANDS,
        ),
    }
    rows = []
    for shape, (write, commands) in stores.items():
        with tempfile.TemporaryDirectory() as home:
            write(home)
            for command in "sessions", *commands:  # The first one indexes.
                run = python("-c", WITHOUT_OUTPUT, *shlex.split(command), "--home", home)
                rows.append([shape, f"`{command}`", run.cpu, run.megabytes])
    table("Memory of the reading commands", ["store", "command", "CPU s", "peak MB"], rows)


if __name__ == "__main__":
    main()
