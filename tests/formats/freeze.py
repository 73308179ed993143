"""Freeze a sample of the store that the installed agenteye writes: `python -m tests.formats.freeze`.

Run it once for each released format, with that release first on PYTHONPATH. The sample has all that an
upgrade could get wrong: checkpoints, long requests, open steps, an open wait, an import, a rejected line, and
two destinations that are in mid-delivery and have each refused a record.
"""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.backends import Sink
from tests.commands import command, rows, run

HERE = Path(__file__).parent
START = datetime(2026, 4, 1, 12, tzinfo=UTC)
REFUSED = "indigestible"


def line(second, session_id, type_, span=0, **fields):
    timestamp = (START + timedelta(seconds=second)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    event = {"timestamp": timestamp, "session_id": session_id, "agent_id": "support", "type": type_}
    ids = {"trace_id": session_id.encode().hex().ljust(32, "0"), "span_id": f"{span + 1:016x}"}
    return json.dumps(event | {"environment": "prod"} | fields | ids, ensure_ascii=False)


def tool(second, session_id, span, name="search"):
    call = {"tool_name": name, "tool_call_id": f"call_{span}"}
    return [
        line(second, session_id, "tool_use", span, **call, input={"order": span}),
        line(second + 1, session_id, "tool_result", span, **call, output="found"),
    ]


def long_run():
    """Its agent and its first tool call are still open."""
    lines = [line(0, "long", "agent_start", goal="Check the orders", tenant_id="acme"), tool(1, "long", 1)[0]]
    return lines + [each for span in range(2, 302) for each in tool(2 * span, "long", span)]


def chat():
    lines, history = [line(0, "chat", "agent_start", goal="Grüße")], []
    for span in range(1, 13):
        history.append({"role": "user", "content": f"Where is 订单 {span}? " * 20})
        request = {"model": "gpt-4o", "system": "Be brief. " * 500, "messages": history}
        reply = {"model": "gpt-4o", "content": "On its way.", "input_tokens": 1000, "output_tokens": 100}
        lines.append(line(2 * span, "chat", "model_request", span, **request))
        lines.append(line(2 * span + 1, "chat", "model_response", span, **reply))
        history.append({"role": "assistant", "content": reply["content"]})
    return [*lines, line(30, "chat", "agent_end", outcome="success")]


def spool(home, name, lines):
    path = home / "events" / f"event-{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{each}\n" for each in lines), encoding="utf-8")
    return path


def deliver(home, port, *options, refusing=False):
    """Run the collector once, and return the lines and the spans that it delivered.

    A destination is known by its URL, so each sample has a port of its own.
    """
    lines = []

    def respond(handler, body):
        if refusing and REFUSED.encode() in body:
            return 400, {}, b"no"
        if handler.path == "/events":
            lines.extend(body.decode().splitlines())
            return 200, {}, json.dumps({"accepted": len(body.splitlines()), "skipped": 0}).encode()
        return None

    with Sink(respond, port) as sink:
        options += "--forward", f"{sink.url}/events", "--otlp", sink.url
        run("collect", "--once", "--unfinished-after", "9999d", *options, "--home", home, status=None)
    return lines, [f"{span.trace_id}/{span.span_id}" for span in sink.spans()]


def fill(home, port):
    waiting = [line(0, "asking", "agent_start"), line(1, "asking", "human_wait", 1, input_id="refund")]
    spool(home, "1", [*long_run()[:400], *waiting, *tool(0, "refused", 1, REFUSED), '{"torn": '])
    delivered = deliver(home, port, refusing=True)
    later = spool(home, "2", [*long_run()[400:], *chat()])
    command("import", "-", "--home", home, stdin="\n".join(tool(0, "imported", 1)))
    later.unlink()
    return delivered


def main():
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        command("import", "-", "--home", home)
        with closing(sqlite3.connect(home / "store.db")) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
        port = 24310 + version
        lines, spans = fill(home, port)
        facts = {
            "port": port,
            "events": rows("sql", "SELECT id, imported, line FROM events ORDER BY id", "--home", home),
            "delivered_lines": lines,
            "delivered_spans": spans,
        }
        for suffix, data in ("db", (home / "store.db").read_bytes()), ("json", json.dumps(facts).encode()):
            (HERE / f"store-{version}-in-use.{suffix}.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    main()
