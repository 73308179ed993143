"""Run each contender in a process of its own, in turns, and print the medians as tables."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent


def measure(module, cases, rounds=5):
    """Run `python -m module *case` for each case, `rounds` times over, and return each case's medians.

    The process gets an empty $AGENTEYE_HOME, and ends by calling `report`.
    """
    samples = {case: [] for case in cases}
    for _ in range(rounds):
        for case in cases:
            samples[case].append(_run(module, case))
    return {
        case: {name: statistics.median(run[name] for run in runs) for name in runs[0]}
        for case, runs in samples.items()
    }


def _run(module, case):
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", module, *map(str, case)]
        env = os.environ | {"AGENTEYE_HOME": home}
        output = subprocess.run(command, cwd=ROOT, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def report(**figures):
    print(json.dumps(figures))


def time_runs(run, flush, inputs):
    """CPU microseconds for each `run(input)`: in the calling thread, and in all threads with the flush."""
    caller, total = time.thread_time(), time.process_time()
    for each in inputs:
        run(each)
    caller = time.thread_time() - caller
    flush()
    total = time.process_time() - total
    return {"caller": caller / len(inputs) * 1e6, "total": total / len(inputs) * 1e6}


def count_lines(folder):
    return sum(path.read_bytes().count(b"\n") for path in Path(folder).glob("**/*.jsonl"))


def expect_delivered(delivered, expected):
    if delivered != expected:
        sys.exit(f"{' '.join(sys.argv[1:])}: delivered {delivered} of {expected}")


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 3 else f"{value:.2f}"
    return str(value)
