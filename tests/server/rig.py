"""Run a real server, and send it events and spans."""

import json
import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import urllib3

import agenteye
from agenteye._keys import Keys
from tests.collector.rig import Collector
from tests.commands import ROOT, start

CAPTURES = ROOT / "tests/spans/captures"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
START_NS = time.time_ns() - 600 * 10**9


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


class Server(Collector):
    def __init__(self, process, log, home):
        super().__init__(process, log)
        self.home = home
        self.url = process.stdout.readline().rpartition(" on ")[2].strip()
        assert self.url, self.log
        self.link = process.stdout.readline().removeprefix("Open ").strip()
        self.grpc_url = process.stdout.readline().partition("gRPC to ")[2].strip(".\n")
        self.port = urlsplit(self.url).port
        name = f"{time.time_ns()}"
        self.write_key, self.read_key = (
            Keys(home).add(f"{scope}-{name}", scope) for scope in ("write", "read")
        )
        self._pool = urllib3.PoolManager(retries=False, timeout=120, maxsize=32)

    def request(self, method, path, body=None, headers=None):
        return self._pool.request(method, self.url + path, body=body, headers=headers)

    def get(self, path):
        return self.request("GET", path, headers=bearer(self.read_key))

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, bearer(self.write_key) | (headers or {}))

    def send_spans(self, *spans):
        response = self.post("/v1/traces", json.dumps(request_of(*spans)), JSON)
        assert (response.status, response.json()) == (200, {})


@contextmanager
def server(*arguments, home=None, inside=(), seen_at=None, new_python=False, **env):
    """Kills it at the end of the block, if it is still running.

    `inside` is a command that runs it in a mount namespace, and `seen_at` is where its folder is from here.
    """
    home = Path(home or os.environ["AGENTEYE_HOME"])
    port = [] if "--port" in arguments else ["--port", 0]
    command = "serve", "--home", home, *port, *arguments
    with (
        tempfile.TemporaryFile() as log,
        start(*command, stderr=log, env=env, inside=inside, new_python=new_python) as process,
    ):
        try:
            running = Server(process, log, seen_at or home)
            yield running
            assert "Traceback" not in running.log, running.log
        finally:
            process.kill()


def span(number, parent=None, *, trace=1, start=0.0, end=1.0, library="framework", **attributes):
    """An OTLP/JSON span. In an attribute's name, `__` stands for a dot."""
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": attributes.get("gen_ai__operation__name", "GET"),
        "library": library,
        "startTimeUnixNano": str(START_NS + round(start * 1e9)),
        "endTimeUnixNano": str(START_NS + round(end * 1e9)),
        "attributes": [
            {
                "key": name.replace("__", "."),
                "value": {"intValue" if type(value) is int else "stringValue": value},
            }
            for name, value in attributes.items()
        ],
    }


def agent_span(number, parent=None, *, session="chat", **more):
    names = {"gen_ai__operation__name": "invoke_agent", "gen_ai__agent__name": "planner"}
    return span(number, parent, gen_ai__conversation__id=session, **{"end": 100} | names | more)


def tool_span(number, parent, name="search", **more):
    names = {"gen_ai__operation__name": "execute_tool", "gen_ai__tool__name": name}
    return span(number, parent, **{"start": number / 1000} | names | more)


def model_span(number, parent, **more):
    call = {"gen_ai__operation__name": "chat", "gen_ai__request__model": "gpt-4o"}
    usage = {"gen_ai__usage__input_tokens": 100, "gen_ai__usage__output_tokens": 10}
    return span(number, parent, **{"start": number / 1000} | call | usage | more)


def request_of(*spans):
    scopes = [{"scope": {"name": each["library"]}, "spans": [each]} for each in spans]
    return {"resourceSpans": [{"scopeSpans": scopes}]}


def query(home, sql):
    with agenteye.open(home) as store:
        return [tuple(row.values()) for row in store.sql(sql)]


def lines(home):
    return sorted(line for (line,) in query(home, "SELECT line FROM events"))


def steps(home):
    """Each step's session, kind, name and status, and the name of its parent."""
    return query(
        home,
        """SELECT p.session_id, p.kind, p.name, p.status, above.name AS parent
        FROM spans p LEFT JOIN spans above ON above.id = p.parent_id ORDER BY 1, 2, 3, 4, 5""",
    )
