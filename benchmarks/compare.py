"""Comparing 100,000 scored turns, against reading them with `stats`. Each turn is a session of its own."""

import random
import tempfile
import time
from functools import partial

import agenteye
from benchmarks.harness import table

TURNS = 100_000
ROUNDS = 3


def record():
    """B sends a tenth more tokens, so that the comparison also has a change to explain."""
    dice = random.Random(1)
    for number in range(TURNS):
        release, most_tokens = (("A", 1000), ("B", 1100))[number % 2]
        with agenteye.session(f"s{number}", release=release, task=number // 200), agenteye.agent("solver"):
            with agenteye.model("gpt-4o") as call:
                call.usage(input_tokens=dice.randint(1, most_tokens), output_tokens=5)
            with agenteye.tool("search"):
                agenteye.score("helpful", dice.random())


def cpu_seconds(action):
    started = time.process_time()
    action()
    return time.process_time() - started


def main():
    with tempfile.TemporaryDirectory() as home:
        agenteye.configure(base_dir=home)
        record()
        with agenteye.open() as store:
            compare = partial(store.compare, "release", "A", "B")
            assert sum(row.count_a + row.count_b for row in compare() if row.metric == "helpful") == TURNS
            actions = {
                "stats by release": partial(store.stats, by="release"),
                "compare": compare,
                "compare, paired by 500 tasks": partial(compare, pair_by="task"),
            }
            least = {
                name: min(cpu_seconds(action) for _ in range(ROUNDS)) for name, action in actions.items()
            }
    rows = [(name, seconds, seconds / least["stats by release"]) for name, seconds in least.items()]
    table(f"{TURNS:,} turns", ["call", "CPU s", "times stats"], rows)


if __name__ == "__main__":
    main()
