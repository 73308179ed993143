"""A real uWSGI, which imports the application once and then forks its workers without telling Python."""

import json
import socket
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection

from agenteye._record.spool.liveness import dead_writers
from tests.backends import free_port, installed, wait_for
from tests.record.programs import published, unix_only

APPLICATION = """
import os
import agenteye

with agenteye.agent("start-up"):
    pass
assert len(os.listdir("/proc/self/task")) == 1, "A thread in the master can hang the workers that it forks."

def application(environ, start_response):
    with agenteye.agent("support"):
        pass
    start_response("200 OK", [])
    return [b"ok"]
"""


def request(port):
    with (
        suppress(ConnectionRefusedError),
        closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection,
    ):
        connection.request("GET", "/")
        return connection.getresponse().read()


def is_settled(stats_port):
    """uWSGI itself leaves a worker behind if it is stopped while it forks that worker."""
    with socket.create_connection(("127.0.0.1", stats_port)) as stats, stats.makefile() as report:
        workers = json.load(report)["workers"]
    return all(
        each["accepting"] and each["status"] == "idle" and each["delta_requests"] < 3 for each in workers
    )


@unix_only("uWSGI")
def test_each_request_is_a_session_of_its_own_and_no_exit_is_a_death(home, tmp_path):
    uwsgi, port, stats_port = installed("uwsgi", "bin/uwsgi"), free_port(), free_port()
    (tmp_path / "app.py").write_text(APPLICATION)
    options = (
        f"--http-socket 127.0.0.1:{port} --master --processes 4 --max-requests 3 --min-worker-lifetime 0"
        f" --stats 127.0.0.1:{stats_port}"
    )
    command = [
        uwsgi,
        *options.split(),
        "--wsgi-file",
        "app.py",
        "--home",
        uwsgi.parent.parent,
        "--die-on-term",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(16):
                assert wait_for(lambda: request(port), "uWSGI") == b"ok"
            wait_for(lambda: is_settled(stats_port), "every worker")
        finally:
            server.terminate()
    starts = [event for event in published(home) if event["type"] == "agent_start"]
    assert len(starts) == 17
    for name in "session_id", "trace_id", "span_id":
        assert len({event[name] for event in starts}) == 17
    assert dead_writers(home / "events") == []
