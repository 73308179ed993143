"""Run real collectors, and give them events and an ingest server."""

import json
import os
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import agenteye
from agenteye._store.database import Store
from agenteye._store.destinations import cursors
from tests.backends import Sink, wait_for
from tests.commands import run, start

JSON = {"Content-Type": "application/json"}


def once(*arguments, expect=0, **env):
    """Drain, and return the log."""
    result = run("collect", "--once", "--drain-timeout", 120, *arguments, status=expect, env=env)
    assert "Traceback" not in result.stderr
    return result.stderr


class Collector:
    def __init__(self, process, log):
        self.process = process
        self._log = log

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log or self.process.poll() is not None, repr(text))
        assert text in self.log

    def stop(self):
        self.process.terminate()
        return self.process.wait(120)


@contextmanager
def collector(*arguments, inside=(), **env):
    """Kills it at the end of the block, if it is still running."""
    with (
        tempfile.TemporaryFile() as log,
        start("collect", *arguments, stderr=log, env=env, inside=inside) as process,
    ):
        try:
            running = Collector(process, log)
            running.wait_for_log("Collecting from")
            yield running
        finally:
            process.kill()


def destinations(home):
    with Store(home) as store:
        return cursors.destinations(store)


def stored_sessions(home):
    with Store(home) as store:
        return {row["session_id"] for row in store.rows("SELECT session_id FROM sessions")}


def spool(home):
    return sorted((home / "events").glob("*.jsonl"))


def spool_lines(home):
    return [line for path in spool(home) for line in path.read_bytes().splitlines()]


def record_tools(*names, session="run", **fields):
    """Record one finished tool call, so two events and one span, for each name."""
    for name in names:
        call = {"session_id": session, "agent_id": "planner", "tool_name": name, "tool_call_id": name}
        agenteye.event.tool_use(**call, **fields)
        agenteye.event.tool_result(**call)
    assert agenteye.flush(60)


def tools(sink):
    return sorted(span.attributes["gen_ai.tool.name"] for span in sink.spans())


def line(type_, age=0, session="run", **fields):
    """An event that happened `age` seconds ago."""
    moment = datetime.fromtimestamp(time.time() - age, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    envelope = {"timestamp": moment, "session_id": session, "agent_id": "planner", "type": type_}
    return json.dumps(envelope | {"environment": "dev"} | fields).encode()


def publish(home, *lines):
    (events := home / "events").mkdir(parents=True, exist_ok=True)
    draft = events / f"event-{time.time_ns()}.tmp"
    draft.write_bytes(b"\n".join([*lines, b""]))
    draft.rename(draft.with_suffix(".jsonl"))


class Ingest(Sink):
    """Failproof AI's ingest, as its public client describes it. It skips lines that hold `skip`."""

    def __init__(self, refuse=None, skip=b"\0"):
        super().__init__(self._answer)
        self.refuse, self.skip = refuse, skip
        self.lines = set()
        self.requests = []

    def _answer(self, handler, body):
        self.requests.append((handler.path, handler.headers, body))
        return (self.refuse and self.refuse(handler, body)) or self.take(body)

    def take(self, body):
        lines = body.splitlines()
        taken = [line for line in lines if self.skip not in line]
        self.lines.update(taken)
        return 200, JSON, json.dumps({"accepted": len(taken), "skipped": len(lines) - len(taken)}).encode()
