"""ClickHouse's HTTP interface, as its manual describes it, in front of the real engine in chdb.

Run it in the `chdb` environment: `clickhouse_front.py PORT FOLDER`. Of the interface it has:

- The statement is the parameter `query`, a line feed and the body, which may be compressed.
- `database` must exist, `default_format` applies without a FORMAT clause, and other parameters are settings.
- A GET is read-only.
- An error has a status by its code, and its text as the body.

The cluster `solo` is this engine alone. There is no Keeper, so a statement for it is parsed as it is, and
then run without ON CLUSTER and without replication.

Only `default` with no password, `fleet` with `open sesame`, and `limited` may sign in. The last has just the
rights that the engine has granted it, which takes the newest engine. A POST to /faults takes a list of
`[text, status, body]`: each answers, in the engine's place, the next statement that holds the text.
/usage gives the CPU seconds of this process, and the bytes that it has been sent.
"""

import base64
import json
import re
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import chdb
import zstandard

PASSWORDS = {"default": "", "fleet": "open sesame", "limited": ""}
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
</shard></solo></remote_servers>
<user_directories><users_xml><path>{folder}/users.xml</path></users_xml><memory/></user_directories>
<access_control_improvements>
    <allow_impersonate_user>1</allow_impersonate_user>
    <select_from_system_db_requires_grant>1</select_from_system_db_requires_grant>
    <table_engines_require_grant>1</table_engines_require_grant>
</access_control_improvements></clickhouse>"""
USERS = """<clickhouse><profiles><default/></profiles><quotas><default/></quotas><users><default>
    <password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>
    <access_management>1</access_management>
</default></users></clickhouse>"""
NEEDS_KEEPER = re.compile(r" ON CLUSTER 'solo'|Replicated|'/clickhouse/.*?', '\{replica\}', ")

IS_OLD = chdb.__version__.startswith("3.")

faults, sizes, turn = [], [], threading.Lock()


@contextmanager
def connection(settings):
    """Each has settings of its own. An old chdb has only one, so requests take turns and put them back."""
    if not IS_OLD:
        with closing(chdb.connect(location)) as engine:
            yield engine
        return
    with turn:
        try:
            yield first_connection
        finally:
            first_connection.query("USE default")
            for name in settings:
                first_connection.query(f"SET {name} = DEFAULT")


def execute(statement, parameters, user, *, read_only):
    settings = {name: value for name, value in parameters.items() if name not in NO_SETTINGS}
    with connection(settings) as engine:
        if user == "limited":
            engine.query("EXECUTE AS limited")
        if "database" in parameters:
            engine.query(f"USE `{parameters['database']}`")
        for name, value in settings.items():
            engine.query(f"SET {name} = '{value}'")
        if read_only and not IS_OLD:  # It cannot be put back.
            engine.query("SET readonly = 2")
        elif read_only and not statement.startswith(("SELECT", "WITH", "--")):
            raise RuntimeError("Code: 164. DB::Exception: Cannot execute query in readonly mode. (READONLY)")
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
            return 200, execute(statement, parameters, user, read_only=self.command == "GET")
        except Exception as error:
            return status_of(str(error)), str(error).encode()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    port, folder = sys.argv[1:]
    config = Path(folder, "config.xml")
    config.write_text(CONFIG.format(port=port, folder=folder))
    Path(folder, "users.xml").write_text(USERS)
    location = f"{folder}/data?config-file={config}"
    with closing(chdb.connect(location)) as first_connection:  # The engine runs while it has one.
        ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
