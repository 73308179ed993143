"""Record one run, and show the lines that were written."""

import os
from pathlib import Path

import agenteye

with agenteye.session("run-001", tenant_id="acme"), agenteye.agent("planner", goal="refund order 42"):
    with agenteye.model("claude-sonnet-4-6", messages=[{"role": "user", "content": "Refund 42"}]) as call:
        call.response("I will look the order up.")
        call.usage(input_tokens=1200, output_tokens=80)
    with agenteye.tool("lookup", input={"order": 42}) as tool:
        tool.output = {"total": "90 EUR"}

agenteye.flush()  # Only to read the file right now: events are also published twice a second, and at exit.
home = Path(os.environ.get("AGENTEYE_HOME") or "~/.agenteye").expanduser()
print(max(home.glob("events/*.jsonl")).read_text(encoding="utf-8"), end="")
