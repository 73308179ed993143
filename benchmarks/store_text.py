"""What conversations cost to store and to read, against the first release, which kept each line whole.

That release is taken from the repository's history. Every figure is of a whole process, start-up included.
"""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import ROOT, table
from benchmarks.store import agenteye, best
from benchmarks.store_conversations import SHAPES, record
from benchmarks.store_events import write_spool

FIRST_RELEASE = "82d74f0"
ROUNDS = 2
READ_SHAPES = "coding agent", "short runs"
COMMANDS = "events --search absent-word", "show last", "show last --transcript", "export last"


def check_out_first_release(folder):
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT, check=True, capture_output=True
    )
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


def main():
    writers = {shape: partial(record, shape=shape) for shape in SHAPES}
    writers["short runs"] = partial(write_spool, events=50_000)
    storing, reading = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        source, old, new = folder / "source", folder / "old", folder / "new"
        homes = {old: check_out_first_release(folder), new: {}}
        for home, env in homes.items():
            run(home, "collect --local --once", env)  # Compiles the modules.
        for shape, write in writers.items():
            write(source)
            lines = bytes_in(source)
            rounds = [[collect(source, *each) for each in homes.items()] for _ in range(ROUNDS)]
            theirs, ours = zip(*rounds, strict=True)
            sizes = lines / 1e6, bytes_in(new) / 1e6, lines / bytes_in(new), lines / bytes_in(old)
            cpu = best(ours, "cpu"), best(ours, "cpu") / best(theirs, "cpu")
            storing.append([shape, *sizes, *cpu, best(ours, "megabytes")])
            for command in COMMANDS if shape in READ_SHAPES else ():
                theirs, ours = (
                    [run(home, command, env) for _ in range(ROUNDS)] for home, env in homes.items()
                )
                cpu = best(ours, "cpu"), best(ours, "cpu") / best(theirs, "cpu")
                reading.append([shape, f"`{command}`", *cpu, best(ours, "megabytes")])
            shutil.rmtree(source)
    costs = "CPU s", "x first release", "peak MB"
    header = ["shape", "lines, MB", "folder, MB", "times smaller", "first release, times smaller", *costs]
    table("After `collect --local --once` (target: 100 times smaller for the coding agent)", header, storing)
    table("Reading", ["shape", "command", *costs], reading)


if __name__ == "__main__":
    main()
