"""Commands against a server on loopback, beside the same commands on its folder."""

import os
import resource
import shlex
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import table
from benchmarks.store_conversations import record
from benchmarks.store_events import write_spool
from tests.commands import COMMAND
from tests.server.rig import server

EVENTS, ROUNDS = 60_000, 3
COMMANDS = (
    "sessions",
    "turns -n 0 --json",
    "show last",
    "events -n 0",
    "events -n 0 --json",
    "stats",
    "diagnose",
    "export run-0",
    "compare tenant_id acme globex",
    "sql 'SELECT * FROM spans' --json",
)


def cpu_of_tree(pid):
    """Seconds so far, of a process and its living children."""
    seconds = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError):
            seconds += int((task / "schedstat").read_text().split()[0]) / 1e9
            seconds += sum(map(cpu_of_tree, (task / "children").read_text().split()))
    return seconds


def timed(command, running, is_remote):
    """Seconds on the clock, and of CPU in all the processes that take part."""

    def now():
        own = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return time.perf_counter(), own + is_remote * cpu_of_tree(running.process.pid)

    place = ["--server", running.url] if is_remote else ["--home", running.home]
    env = os.environ | {"AGENTEYE_READ_KEY": running.read_key, "PYTHONDONTWRITEBYTECODE": ""}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    before = now()
    subprocess.run([*COMMAND, *shlex.split(command), *place], env=env, check=True, **quiet)
    return [end - start for start, end in zip(before, now(), strict=True)]


def main():
    rows = []
    with tempfile.TemporaryDirectory() as home:
        write_spool(Path(home), EVENTS)
        record(home, "coding agent", sessions=1)
        with server(home=home) as running:
            for command in COMMANDS:
                rounds = [
                    timed(command, running, False) + timed(command, running, True) for _ in range(ROUNDS)
                ]
                clock, cpu, remote_clock, remote_cpu = map(min, zip(*rounds, strict=True))
                rows.append([command, clock, remote_clock / clock, remote_cpu / cpu])
    header = ["", "seconds, local", "remote to local", "the same in CPU time"]
    table(f"Reading {EVENTS:,} events from a server", header, rows)


if __name__ == "__main__":
    main()
