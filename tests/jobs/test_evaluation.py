import json
import os

from tests.commands import ROOT, python, rows

RUNS = int(os.environ.get("EVALUATION_RUNS", 5_000))


def test_stats_by_experiment_equal_the_generators_tally():
    tally = json.loads(python(ROOT / "examples/evaluation.py", RUNS).stdout)
    assert sum(counts["runs"] for counts in tally.values()) == RUNS
    assert tally == {
        row["experiment"]: {
            "runs": row["model_calls"],
            "errors": row["failures"],
            "input_tokens": row["input_tokens"],
            "output_tokens": row["output_tokens"],
        }
        for row in rows("stats", "--by", "experiment")
    }
    assert rows("sql", "SELECT status, environment, count(*) AS n FROM sessions GROUP BY 1, 2") == [
        {"status": "success", "environment": "eval", "n": RUNS}
    ]
