"""Sealing and verifying events against indexing them, in CPU seconds of one process."""

import os
import subprocess
import sys
from pathlib import Path

import agenteye
from agenteye._audit.sealing import Sealer
from agenteye._audit.verifying import verify_store
from agenteye._store.database import Store
from benchmarks import store_conversations
from benchmarks.diagnose import WRITERS, record, seconds
from benchmarks.harness import measure, report, table


def run(shape):
    home = Path(os.environ["AGENTEYE_HOME"])
    record(home, shape)
    seals, key, public_key = home / "seals", home / "seal.pem", home / "seal.pub"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)
    subprocess.run(["openssl", "pkey", "-in", key, "-pubout", "-out", public_key], check=True)
    with agenteye.open(home) as reader:
        index = seconds(reader.refresh)
    with Store(home) as store:
        seal = seconds(lambda: Sealer(seals, key).seal(store))
    reports = []
    with Store(home) as store:
        verify = seconds(lambda: reports.append(verify_store(store, seals, public_key)))
    assert not reports[0].faults
    size = sum(path.stat().st_size for path in seals.iterdir()) / reports[0].proven
    report(index=index, seal=seal, verify=verify, size=size)


def main():
    cases = [(shape,) for shape in (*store_conversations.SHAPES, *WRITERS)]
    rows = [
        [shape, got["index"], got["seal"] / got["index"], got["verify"] / got["index"], got["size"]]
        for (shape,), got in measure("benchmarks.seals", cases, rounds=2, pick=min).items()
    ]
    header = ["events", "index, s", "seal ÷ index", "verify ÷ index", "bytes an event"]
    table("Sealing and verifying against indexing", header, rows)


if __name__ == "__main__":
    run(sys.argv[1]) if sys.argv[1:] else main()
