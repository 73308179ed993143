"""Import made-up logs of Claude Code, beside ccusage and the time that parsing them takes.

The argument is their size in MB. ccusage, from npm, is looked for as $CCUSAGE and then on the path.
"""

import os
import random
import resource
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson

START = datetime(2026, 5, 1, tzinfo=UTC)
USAGE = {"service_tier": "standard", "server_tool_use": {"web_search_requests": 0}, "inference_geo": ""}


class Log:
    """A session that reads and searches Python's own library. Its lines average about 3 kB."""

    def __init__(self, folder, number, source):
        self.random, self.source = random.Random(number), source
        self.id, self.parent, self.tokens = self.new_id(), None, 15_000
        self.at = START + timedelta(minutes=20 * number)
        self.path = folder / f"-work-app{number % 7}" / f"{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def new_id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def text(self, usual_size):
        start = self.random.randrange(len(self.source))
        return self.source[start : start + 1 + int(self.random.expovariate(1 / usual_size))]

    def line(self, type_, **fields):
        self.at += timedelta(milliseconds=self.random.randrange(50, 4000))
        line = {"parentUuid": self.parent, "isSidechain": False, "type": type_, **fields}
        self.parent = self.new_id()
        line |= {"uuid": self.parent, "timestamp": self.at.isoformat(timespec="milliseconds")[:-6] + "Z"}
        line |= {"userType": "external", "cwd": f"/work/{self.path.parent.name[6:]}", "sessionId": self.id}
        return orjson.dumps(line | {"version": "2.1.143", "gitBranch": "main"}) + b"\n"

    def reply(self, last_block, stop_reason):
        id_, written = self.new_id().replace("-", ""), self.random.randrange(200, 2000)
        usage = {"input_tokens": 3, "cache_creation_input_tokens": written}
        usage |= {"cache_read_input_tokens": self.tokens, "output_tokens": self.random.randrange(20, 600)}
        self.tokens = self.tokens + written if self.tokens < 150_000 else 15_000
        signature = self.random.randbytes(300).hex()
        for block in {"type": "thinking", "thinking": self.text(300), "signature": signature}, last_block:
            message = {"model": "claude-sonnet-4-5", "id": f"msg_{id_}", "role": "assistant"}
            message |= {"content": [block], "stop_reason": stop_reason, "usage": usage | USAGE}
            yield self.line("assistant", message=message, requestId=f"req_{id_}")

    def turn(self):
        yield self.line("user", message={"role": "user", "content": f"Explain {self.text(100)}"})
        for _ in range(self.random.randrange(20)):
            id_, output = f"toolu_{self.new_id()}", self.text(3000)
            call = {"type": "tool_use", "id": id_, "name": "Bash", "input": {"command": self.text(150)}}
            yield from self.reply(call, "tool_use")
            result = {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": id_, "content": output}],
            }
            yield self.line("user", message=result, toolUseResult={"stdout": output, "stderr": ""})
        yield from self.reply({"type": "text", "text": self.text(600)}, "end_turn")
        yield self.line("system", subtype="turn_duration")

    def grow(self, turns):
        with self.path.open("ab") as file:
            return sum(file.write(line) for _ in range(turns) for line in self.turn())


def write_logs(folder, size):
    """Return the last."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source, number = "".join(path.read_text(errors="replace") for path in files), 0
    while size > 0:
        log, number = Log(folder, number, source), number + 1
        size -= log.grow(turns=log.random.randrange(1, 20))
    return log


def timed(*command, env):
    """Wall and CPU seconds, and the output."""
    started, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout
    return (
        time.perf_counter() - started,
        sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before,
        output,
    )


def parsing_time(folder):
    started, before = time.perf_counter(), time.process_time()
    for path in folder.rglob("*.jsonl"):
        with path.open("rb", buffering=2**16) as file:
            for line in file:
                orjson.loads(line)
    return time.perf_counter() - started, time.process_time() - before


def main(megabytes):
    ccusage = os.environ.get("CCUSAGE") or shutil.which("ccusage")
    with tempfile.TemporaryDirectory() as scratch:
        logs = Path(scratch, "claude", "projects")
        last = write_logs(logs, megabytes * 10**6)
        # Neither program may find the logs of whoever runs this.
        env = {
            "PATH": os.environ["PATH"],
            "HOME": scratch,
            "CLAUDE_CONFIG_DIR": str(logs.parent),
            "TZ": "UTC",
        }

        def agenteye(*arguments):
            return timed(sys.executable, "-m", "agenteye", *arguments, env=env)

        times = {"orjson.loads of every line": [parsing_time(logs) for _ in range(3)]}
        times["first import"] = [agenteye("import", logs)[:2]]
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
        for _ in range(3):
            last.grow(turns=1)
            again, stats = agenteye("import", logs), agenteye("stats", "--by", "day", "--json")
            both = again[0] + stats[0], again[1] + stats[1]
            times.setdefault("import again and stats --by day", []).append(both)
            if ccusage:
                *seconds, output = timed(ccusage, "claude", "daily", "--offline", "--json", env=env)
                times.setdefault("ccusage daily", []).append(seconds)
                ours = sum(orjson.loads(line)["output_tokens"] for line in stats[2].splitlines())
                assert ours == orjson.loads(output)["totals"]["outputTokens"]
        stored = Path(scratch, ".agenteye", "store.db").stat().st_size // 10**6
    print(f"{megabytes:,} MB of logs, {stored:,} MB stored, {peak:.0f} MB of memory at most\n")
    print("| | wall s | CPU s | CPU, times parsing |\n|---|---|---|---|")
    floor = min(cpu for _, cpu in times["orjson.loads of every line"])
    for name, runs in times.items():
        wall, cpu = map(min, zip(*runs, strict=True))
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {cpu / floor:.1f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
