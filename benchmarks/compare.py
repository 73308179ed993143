"""Comparing 100,000 scored turns, against reading them with `stats`. Each turn is a session of its own."""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial

import agenteye
from benchmarks.harness import table

TURNS = 100_000
FEW_TURNS = 200
ROUNDS = 3


def record(numbers):
    """B sends a tenth more tokens, so that the comparison also has a change to explain."""
    dice = random.Random(1)
    for number in numbers:
        release, most_tokens = (("A", 1000), ("B", 1100))[number % 2]
        with agenteye.session(f"s{number}", release=release, task=number // 200), agenteye.agent("solver"):
            prompt = f"Solve task {number}.\nYou are release {release}."
            with agenteye.model("gpt-4o", system=prompt) as call:
                call.usage(input_tokens=dice.randint(1, most_tokens), output_tokens=5)
            with agenteye.tool("search"):
                agenteye.score("helpful", dice.random())


def cpu_seconds(action):
    started = time.process_time()
    action()
    return time.process_time() - started


def command_seconds(home, *options):
    """The least CPU time of the whole command."""

    def once():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "agenteye", "compare", "release", "A", "B", *options]
        subprocess.run(command, env=os.environ | {"AGENTEYE_HOME": home}, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(ROUNDS))


def what_changed(home, turns):
    """`--json` prints the figures alone."""
    with_changes, without = command_seconds(home), command_seconds(home, "--json")
    return f"{turns:,}", with_changes, without, with_changes / without


def main():
    with tempfile.TemporaryDirectory() as home:
        agenteye.configure(base_dir=home)
        record(range(FEW_TURNS))
        agenteye.flush()
        commands = [what_changed(home, FEW_TURNS)]
        record(range(FEW_TURNS, TURNS))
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
        commands.append(what_changed(home, TURNS))
    rows = [(name, seconds, seconds / least["stats by release"]) for name, seconds in least.items()]
    table(f"{TURNS:,} turns", ["call", "CPU s", "times stats"], rows)
    table("The command, in CPU s", ["turns", "with what changed", "without", "ratio"], commands)


if __name__ == "__main__":
    main()
