"""An evaluation in a process pool, with every run tagged by its experiment.

    python examples/evaluation.py 100000
    agenteye stats --by experiment

The model is simulated. The script prints its own tally, which `stats` reproduces from the events.
"""

import json
import random
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from uuid import uuid4

import agenteye

EXPERIMENTS = {
    "baseline": "claude-sonnet-4-6",
    "short-prompt": "claude-sonnet-4-6",
    "small-model": "claude-haiku-4-5",
}


@agenteye.tool
def calculator(broken):
    if broken:
        raise ZeroDivisionError("division by zero")


def evaluate(case):
    chance = random.Random(case)
    experiment = chance.choice(list(EXPERIMENTS))
    usage = {"input_tokens": chance.randint(200, 2000), "output_tokens": chance.randint(10, 400)}
    broken = chance.random() < 0.05
    with agenteye.session(uuid4(), experiment=experiment), agenteye.agent("solver", goal=f"case {case}"):
        with agenteye.model(
            EXPERIMENTS[experiment], messages=[{"role": "user", "content": f"Solve {case}"}]
        ) as call:
            call.response("Let me calculate.")
            call.usage(**usage)
        with suppress(ZeroDivisionError):
            calculator(broken)
    return experiment, {"runs": 1, "errors": broken, **usage}


if __name__ == "__main__":
    agenteye.configure(environment="eval")
    tally = defaultdict(Counter)
    with ProcessPoolExecutor(4) as pool:
        for experiment, counts in pool.map(
            evaluate, range(int(sys.argv[1]) if sys.argv[1:] else 1000), chunksize=100
        ):
            tally[experiment].update(counts)
    print(json.dumps(tally, indent=2, sort_keys=True))
