"""ClickHouse's HTTP interface, as its manual describes it, in front of the real engine in chdb.

Run it in the `chdb` environment: `clickhouse_front.py PORT FOLDER`. Of the interface it has:

- The statement is the parameter `query`, a line feed and the body, which may be compressed.
- `database` must exist, `default_format` applies without a FORMAT clause, and other parameters are settings.
- A GET is read-only.
- An error has a status by its code, and its text as the body.

The cluster `solo` is this engine alone. There is no Keeper, so a statement for it is parsed as it is, and
then run without ON CLUSTER and without replication.

Only `default` with no password and `fleet` with `open sesame` may sign in. A POST to /faults takes a list of
`[text, status, body]`: each answers, in the engine's place, the next statement that holds the text.
/usage gives the CPU seconds of this process, and the bytes that it has been sent.
"""

import base64
import json
import re
import sys
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import chdb
import zstandard

PASSWORDS = {"default": "", "fleet": "open sesame"}
NO_SETTINGS = ("query", "database", "default_format", "user", "password", "wait_end_of_query")
STATUSES = {
    **dict.fromkeys(
        ("SYNTAX_ERROR", "INCORRECT_DATA", "TYPE_MISMATCH", "BAD_ARGUMENTS", "CANNOT_PARSE"), 400
    ),
    "UNKNOWN_": 404,
}
# A replica with the engine's own port is the engine, and is reached without a connection.
CONFIG = """<clickhouse><tcp_port>{port}</tcp_port><remote_servers><solo><shard>
    <replica><host>127.0.0.1</host><port>{port}</port></replica>
</shard></solo></remote_servers></clickhouse>"""
NEEDS_KEEPER = re.compile(r" ON CLUSTER 'solo'|Replicated|'/clickhouse/.*?', '\{replica\}', ")

faults, sizes = [], []


def execute(statement, parameters, *, read_only):
    with closing(chdb.connect(location)) as engine:  # Each connection has settings of its own.
        if "database" in parameters:
            engine.query(f"USE `{parameters['database']}`")
        for name, value in parameters.items():
            if name not in NO_SETTINGS:
                engine.query(f"SET {name} = '{value}'")
        if read_only:
            engine.query("SET readonly = 2")
        if " ON CLUSTER 'solo'" in statement:
            engine.query(f"EXPLAIN AST {statement}")
            statement = NEEDS_KEEPER.sub("", statement)
        return engine.query(statement, parameters.get("default_format", "TabSeparated")).bytes()


def status_of(error):
    names = re.findall(r"\(([A-Z_]+)\)", error) or [""]
    return next((status for start, status in STATUSES.items() if names[-1].startswith(start)), 500)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.path == "/faults":
            faults[:] = json.loads(body)
            status, reply = 200, b""
        elif self.path == "/usage":
            status, reply = 200, json.dumps([time.process_time(), sum(sizes)]).encode()
        else:
            status, reply = self.answer(body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST

    def answer(self, body):
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        user, password = parameters.get("user", "default"), parameters.get("password", "")
        if basic := self.headers["Authorization"]:
            user, _, password = base64.b64decode(basic.split()[1]).decode().partition(":")
        if PASSWORDS.get(user) != password:
            return 403, f"Code: 516. DB::Exception: {user}: Authentication failed".encode()

        sizes.append(len(body))
        if self.headers["Content-Encoding"] == "zstd":
            body = zstandard.decompress(body)
        statement = "\n".join(filter(None, [parameters.get("query"), body.decode()]))
        for fault in faults:
            text, status, reply = fault
            if text in statement:
                faults.remove(fault)
                return status, reply.encode()
        try:
            return 200, execute(statement, parameters, read_only=self.command == "GET")
        except Exception as error:
            return status_of(str(error)), str(error).encode()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    port, folder = sys.argv[1:]
    config = Path(folder, "config.xml")
    config.write_text(CONFIG.format(port=port))
    location = f"{folder}/data?config-file={config}"
    with closing(chdb.connect(location)):  # The engine runs for as long as it has a connection.
        ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
