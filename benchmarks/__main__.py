"""Run the benchmarks that are named, or all of them."""

import subprocess
import sys

for name in sys.argv[1:] or (
    "recording",
    "instrument",
    "replay",
    "bridge",
    "store",
    "store_text",
    "long_sessions",
    "coding_logs",
    "diagnose",
    "compare",
    "collector",
    "clickhouse",
    "serve",
    "remote",
    "seals",
    "dashboard",
):
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
