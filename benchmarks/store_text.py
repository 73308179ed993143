"""What conversations cost to store and to read. Every figure is of a whole process, start-up included.

`python -m benchmarks.store_text REVISION` also compares with that revision of this repository.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import ROOT, table
from benchmarks.store import agenteye, best
from benchmarks.store_conversations import SHAPES, record
from benchmarks.store_events import write_spool

ROUNDS = 2
READ_SHAPES = "coding agent", "short runs"
COMMANDS = (
    "sessions",
    "events --search absent-word",
    "stats",
    "show last",
    "show last --transcript",
    "export last",
)


def check_out(revision, folder):
    archive = subprocess.run(["git", "archive", revision, "src"], cwd=ROOT, check=True, capture_output=True)
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder / "src")}


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def run(home, command, env):
    with patch.dict(os.environ, env):
        return agenteye(home, *command.split())


def collect(source, home, env):
    shutil.rmtree(home, ignore_errors=True)
    shutil.copytree(source, home, copy_function=os.link)
    return run(home, "collect --local --once", env)


def costs(runs):
    """From each version's runs, ours first: our CPU, our peak memory, and our CPU against each other's."""
    ours, *others = runs
    cpu = best(ours, "cpu")
    return [cpu, best(ours, "megabytes"), *(cpu / best(theirs, "cpu") for theirs in others)]


def main():
    revisions = sys.argv[1:]
    writers = {shape: partial(record, shape=shape) for shape in SHAPES}
    writers["short runs"] = partial(write_spool, events=50_000)
    storing, reading = [], []
    with tempfile.TemporaryDirectory() as scratch:
        source, ours = Path(scratch, "source"), Path(scratch, "ours")
        homes = {ours: {}}
        for number, revision in enumerate(revisions):
            homes[Path(scratch, f"home-{number}")] = check_out(revision, Path(scratch, f"code-{number}"))

        def measure(action):
            rounds = [[action(home=home, env=env) for home, env in homes.items()] for _ in range(ROUNDS)]
            return costs(zip(*rounds, strict=True))

        for home, env in homes.items():
            run(home, "collect --local --once", env)  # Compiles the modules.
        for shape, write in writers.items():
            write(source)
            figures = measure(partial(collect, source))
            lines, folder = bytes_in(source), bytes_in(ours)
            storing.append([shape, lines / 1e6, folder / 1e6, lines / folder, *figures])
            for command in COMMANDS if shape in READ_SHAPES else ():
                reading.append([shape, f"`{command}`", *measure(partial(run, command=command))])
            shutil.rmtree(source)
    cost_columns = "CPU s", "peak MB", *(f"CPU, x {revision}" for revision in revisions)
    header = ["shape", "lines, MB", "folder, MB", "times smaller", *cost_columns]
    table("After `collect --local --once` (target: 100 times smaller for the coding agent)", header, storing)
    table("Reading", ["shape", "command", *cost_columns], reading)


if __name__ == "__main__":
    main()
