"""Run each contender in a process of its own, in turns, and print the figures as tables."""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent


def measure(module, cases, rounds=5, pick=statistics.median):
    """Run `python -m module *case` for each case, `rounds` times over, and return each case's medians.

    For short CPU timings pass `pick=min`: a busy neighbour can double a time, but never shortens one.
    The process gets an empty $AGENTEYE_HOME, and ends by calling `report`.
    """
    samples = {case: [] for case in cases}
    for _ in range(rounds):
        for case in cases:
            samples[case].append(_run(module, case))
    return {
        case: {name: pick(run[name] for run in runs) for name in runs[0]} for case, runs in samples.items()
    }


def _run(module, case):
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", module, *map(str, case)]
        env = os.environ | {"AGENTEYE_HOME": home, "PYTHONDONTWRITEBYTECODE": ""}
        output = subprocess.run(
            command, cwd=ROOT, env=env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout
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


@contextmanager
def otlp_sink():
    """Yield the URL of a loopback OTLP sink and a function that counts its spans. Its CPU is not ours."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True)
    process.start()

    def count():
        ours.send("count")
        return ours.recv()

    try:
        yield ours.recv(), count
    finally:
        process.kill()


def _serve(pipe):
    from tests.backends import Sink

    with Sink() as sink:
        pipe.send(sink.url)
        while pipe.recv():
            pipe.send(sink.count())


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
