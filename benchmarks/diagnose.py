"""Diagnosing sessions against indexing them, in CPU seconds of one process."""

import os
import sys
import time
from pathlib import Path

import agenteye
from benchmarks import store_conversations
from benchmarks.harness import measure, report, table
from benchmarks.store_events import write_long_session, write_spool

WRITERS = {
    "50,000 events of short runs": lambda home: write_spool(home, 50_000),
    "one session of 50,000 events": lambda home: write_long_session(home, 50_000),
}


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def record(home, shape):
    import genai_prices  # noqa: F401  Its import would flatter us, as part of indexing.

    if shape in WRITERS:
        WRITERS[shape](home)
    else:
        store_conversations.record(home, shape)


def run(shape):
    home = Path(os.environ["AGENTEYE_HOME"])
    record(home, shape)
    with agenteye.open(home) as store:
        index = seconds(store.refresh)
    with agenteye.open(home) as store:
        first, again = seconds(store.diagnose), seconds(store.diagnose)
        report(index=index, first=first, again=again, findings=len(store.diagnose()))


def main():
    cases = [(shape,) for shape in (*store_conversations.SHAPES, *WRITERS)]
    rows = [
        [shape, got["index"], got["first"], got["first"] / got["index"], got["again"] * 1000, got["findings"]]
        for (shape,), got in measure("benchmarks.diagnose", cases, rounds=2, pick=min).items()
    ]
    header = ["sessions", "index, s", "diagnose, s", "times indexing", "again, ms", "findings"]
    table("Diagnosing against indexing", header, rows)


if __name__ == "__main__":
    run(sys.argv[1]) if sys.argv[1:] else main()
