"""The CPU of a replayed call, against that of the bare OpenAI client on a canned reply.

A replay's figure has all of it: reading the case, comparing, answering, recording the replay, and the flush.
"""

import os
import sys
import time
from itertools import islice
from pathlib import Path

import agenteye
from benchmarks.harness import measure, report, table
from benchmarks.instrument import CASES, canned_client, requests, time_call

CALLS = {"one message": 200, "301 messages": 30, "a stream of 500 chunks": 20}


def run(case):
    length, chunks, _ = CASES[case]
    create = canned_client(chunks).chat.completions.create
    conversation = list(islice(requests(length, chunks), CALLS[case]))
    home = Path(os.environ["AGENTEYE_HOME"])

    def bare():
        for request in conversation:
            time_call(create, request)

    def replayed():
        with agenteye.replay(home / "case.jsonl"), agenteye.agent("support"):
            bare()
        agenteye.flush(60)

    with agenteye.instrument(), agenteye.agent("support"):
        bare()
    agenteye.flush(60)
    (home / "case.jsonl").write_bytes(b"".join(map(Path.read_bytes, sorted(home.glob("events/*.jsonl")))))
    rounds = [[seconds(work) / len(conversation) * 1e6 for work in (bare, replayed)] for _ in range(5)]
    report(bare=min(each[0] for each in rounds), replayed=min(each[1] for each in rounds))


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main():
    figures = measure(__spec__.name, [(case,) for case in CALLS], rounds=2, pick=min)
    rows = [[case, *got.values(), got["replayed"] / got["bare"]] for (case,), got in figures.items()]
    table("CPU microseconds of a call", ["", "bare client", "replayed", "ratio"], rows)


if __name__ == "__main__":
    run(sys.argv[1]) if sys.argv[1:] else main()
