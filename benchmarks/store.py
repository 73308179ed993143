"""Indexing against its floor, and commands on a store ten times as large.

Every figure is of a whole process, start-up included, as a user runs it.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import table
from benchmarks.store_events import write_long_session, write_spool
from benchmarks.store_odd import ODD_INPUTS

SIZES = {100_000: 3, 1_000_000: 1}  # Events, and rounds.
ODD_COMMANDS = "show odd", "show odd --transcript", "events", "events --search absent", "stats", "check"

# One table, no index, one transaction.
FLOOR = """
import pathlib, sqlite3, sys, orjson
home = pathlib.Path(sys.argv[1])
db = sqlite3.connect(home / "floor.db")
db.execute("CREATE TABLE events (timestamp, session_id, type, line)")
for path in sorted(home.glob("events/*.jsonl")):
    lines = path.read_bytes().splitlines()
    rows = [((e := orjson.loads(line))["timestamp"], e["session_id"], e["type"], line) for line in lines]
    db.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
db.commit()
"""
# A child's peak memory starts at its parent's, so a small process stands between this one and each command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


class Run(NamedTuple):
    cpu: float
    megabytes: float
    wall: float
    lines: list


def python(*arguments):
    command = [sys.executable, "-S", "-c", METER, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(
        command, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""}, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    *lines, used = done.stdout.splitlines()
    return Run(*map(float, used.split()), time.perf_counter() - start, lines)


def agenteye(home, *arguments):
    return python("-m", "agenteye", *arguments, "--home", home)


def best(runs, figure):
    """Other work on the machine only ever adds to a figure."""
    return min(getattr(run, figure) for run in runs)


def index(home):
    for path in home.glob("store.db*"):
        path.unlink()
    return agenteye(home, "sessions", "--limit", 1)


def floor(home):
    run = python("-c", FLOOR, home)
    (home / "floor.db").unlink()
    return run


def check_answers(home, tally):
    def rows(*arguments):
        return list(map(json.loads, agenteye(home, *arguments, "--json").lines))

    names = "events", "model_calls", "tool_calls", "errors", "input_tokens", "output_tokens", "cost_usd"
    (totals,) = rows("sql", f"SELECT {', '.join(f'sum({name}) AS {name}' for name in names)} FROM sessions")
    statuses = rows("sql", "SELECT status, count(*) AS count FROM sessions GROUP BY status")
    answers = [(round(totals[name], 4), round(getattr(tally, name), 4)) for name in names] + [
        ({row["status"]: row["count"] for row in statuses}, tally.statuses),
        (
            {row["tenant_id"]: row["calls"] for row in rows("stats", "--by", "tenant_id")},
            tally.calls_by_tenant,
        ),
        ([row["session_id"] for row in rows("sessions")], tally.session_ids[:-51:-1]),
    ]
    for answer, expected in answers:
        if answer != expected:
            sys.exit(f"The store says {answer}, and the generator {expected}")


def indexing(homes):
    rows = []
    for size, (home, tally) in homes.items():
        floors, ours = zip(*[(floor(home), index(home)) for _ in range(SIZES[size])], strict=True)
        check_answers(home, tally)
        ratios = [best(ours, figure) / best(floors, figure) for figure in ("cpu", "wall")]
        rate = tally.events / best(ours, "wall")
        rows.append(
            [
                f"{size:,}",
                best(floors, "cpu"),
                best(ours, "cpu"),
                *ratios,
                rate,
                best(ours, "megabytes"),
            ]
        )
    header = [
        "events",
        "floor, CPU s",
        "agenteye, CPU s",
        "x floor, CPU",
        "x floor, wall",
        "events/s",
        "peak MB",
    ]
    table("Indexing into a new store (target: at most 6 times the floor, in flat memory)", header, rows)


def commands(homes):
    rows = []
    for command in (
        "sessions",
        "sessions --status failed --where tenant_id=acme",
        "sessions --sort cost",
        "show {session}",
        "events --session {session}",
        "events --type tool_result --environment staging --where tenant_id=acme",
        "events --type error",
        "events",
        "turns",
        "stats --since 1h",
        "errors --since 1h",
        "stats --by model",
    ):
        runs = {size: [] for size in homes}
        for _ in range(2):
            for size, (home, tally) in homes.items():
                runs[size].append(agenteye(home, *command.format(session=tally.session_ids[100]).split()))
        small, large = (best(each, "cpu") * 1000 for each in runs.values())
        rows.append([f"`{command.format(session='ID')}`", small, large, large / small])
    header = ["command", *(f"{size:,} events, CPU ms" for size in homes), "ratio"]
    table("Commands (target: at most 1.5 times as long; `stats` reads every call)", header, rows)


def shapes(folder):
    rows = []
    for name, write, size in (
        ("one session", write_long_session, 50_000),
        ("a file for each event", partial(write_spool, per_file=1), 5_000),
    ):
        costs = []
        for events in size, 4 * size:
            tally = write(folder, events)
            costs.append(index(folder).cpu)
            check_answers(folder, tally)
            shutil.rmtree(folder)
        rows.append([name, f"{size:,}", *costs, costs[1] / costs[0]])
    header = ["shape", "events", "CPU s", "CPU s at 4 times the events", "ratio"]
    table("Indexing other shapes (target: linear, so at most 4)", header, rows)


def odd_inputs(folder):
    rows = []
    for name, write in ODD_INPUTS.items():
        write(home := folder / name)
        runs = [index(home), *(agenteye(home, *command.split()) for command in ODD_COMMANDS)]
        rows.append([name, *(run.cpu for run in runs)])
    header = ["input", "indexing", *(f"`{command}`" for command in ODD_COMMANDS)]
    table("Odd inputs, CPU seconds", header, rows)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        homes = {size: (folder / str(size), write_spool(folder / str(size), size)) for size in SIZES}
        agenteye(folder / "empty", "sessions")  # Compiles the modules.
        indexing(homes)
        commands(homes)
        shapes(folder / "shapes")
        odd_inputs(folder)


if __name__ == "__main__":
    main()
