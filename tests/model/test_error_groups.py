"""Which failures have one cause."""

import http.server
import json
import random
import string
import subprocess
import threading
import urllib.request
import uuid

import anthropic
import httpx
import openai
import pytest

import agenteye
from agenteye._model.error_groups import pattern_of
from tests.kit import event, indexed, tool


def groups(home, *files):
    """The size of each group, largest first."""
    agenteye.flush()
    with indexed(home, *files) as store:
        sizes = "SELECT count(*) FROM span_rows WHERE counted GROUP BY error_key ORDER BY 1 DESC"
        return [size for (size,) in store.db.execute(sizes)]


def failures(*errors):
    return [each for n, error in enumerate(errors) for each in tool(n, n + 0.5, result={"error": error})]


class Refusing(http.server.BaseHTTPRequestHandler):
    """Answers with the status that its path begins with, and with ids and amounts that differ each time."""

    rng = random.Random(1)

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request_id = "req_" + "".join(self.rng.choices(string.ascii_letters + string.digits, k=24))
        account = uuid.UUID(int=self.rng.getrandbits(128))
        message = (
            f"Limit 30,000, used {self.rng.randrange(40_000):,}, for {account}."
            f" Try again in {self.rng.choice(['20ms', '1.5s', '6m0s'])}."
        )
        body = json.dumps(
            {"error": {"type": "refused", "message": message}, "request_id": request_id}
        ).encode()
        self.send_response(int(self.path.split("/")[1]))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as running:
        threading.Thread(target=running.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def anthropic_client(url):
    client = anthropic.Anthropic(base_url=url, api_key="k", max_retries=0)
    return lambda: client.messages.create(model="m", max_tokens=1, messages=[])


def openai_client(url):
    client = openai.OpenAI(base_url=url, api_key="k", max_retries=0)
    return lambda: client.chat.completions.create(model="m", messages=[])


def httpx_client(url):
    client = httpx.Client(trust_env=False)
    return lambda: client.post(f"{url}/orders/{uuid.uuid4()}").raise_for_status()


def urllib_client(url):
    return lambda: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"")


@pytest.mark.parametrize("client", [anthropic_client, openai_client, httpx_client, urllib_client])
def test_a_real_clients_errors_are_grouped_by_status(home, server, client):
    statuses = (401, 404, 429, 500, 503, 529)
    for status in statuses:
        call = client(f"{server}/{status}")
        for _ in range(5):
            with pytest.raises(Exception, match=str(status)), agenteye.tool("ask"):
                call()
    assert groups(home) == [5] * len(statuses)


def test_exit_statuses_are_apart(home):
    for n, status in enumerate([1, 1, 137, 137]):
        with pytest.raises(subprocess.CalledProcessError), agenteye.tool("shell"):
            subprocess.run(["sh", "-c", f"exit {status} # job {n}"], check=True)
    assert groups(home) == [2, 2]


@pytest.mark.parametrize(
    "errors",
    [
        [f"<Pool object at 0x7f{n:010x}>: refused" for n in (0xABCDEFABCD, 1, 0xFACE1)],
        ["cannot reach 10.0.0.7:5432", "cannot reach 192.168.1.20:443"],
        ["cannot reach [2001:db8::e]:443", "cannot reach [fe80::a:b:1]:80"],
        ["403 Forbidden for url 'https://a.test/ana?q=x'", "403 Forbidden for url 'http://b.test/bo/b'"],
        ["host='shop.acme.com' gave up with url: /a/b (x)", "host='wiki.org' gave up with url: /c?d (x)"],
        ["No such file: '/tmp/tmpbzxdzefd/a.txt'", "No such file: '/tmp/tmp_k3/b.txt'"],
        ["order 404 was not paid: $1,200.50 is due", "order 77 was not paid: $5 is due"],
        ["no account for ana@example.com", "no account for b.lee+x@mail.example.org"],
        ["overloaded (req_011CSHoEeqs5C35K2UUqR7Fy)", "overloaded (req_xCSHoEeqsaCbbKcUUqRdFyQq)"],
        ["TimeoutError: 300 ms passed", "TimeoutError: 2500 ms passed"],
        ["took 503 ms at 2027-01-05T10:00:01Z", "took 12 ms at 2027-02-11T09:30:00.25Z"],
        ["注文123が見つかりません", "注文4567が見つかりません"],
        [f"reservation {code} is locked" for code in ("4WQ150", "ZFA04Y", "MDCLVA")],
        [f"flight {code} not found" for code in ("HAT001", "XEWRDQ")],
        [f"KeyError: '{key}'" for key in ("user_17", "u3", "ab12cd34", "ORD_1234")],
        [f"cannot read {path}: gone" for path in ("src/a.py", "docs/b/c.md", "notes.txt")],
        [f"cannot read {path} now" for path in ("/srv/ana", "~/bo", "C:\\Users\\cy")],
        [f'File "/tmp/{folder}/job.py", line 3: KeyError' for folder in ("abc", "x/y")],
        [f"no such table: tmp_{n}" for n in (1, 20481)],
        ["x" * 290 + f" after {n} tries " + "y " * 500 for n in (7, 1234567)],
    ],
)
def test_ids_addresses_and_amounts_do_not_split_a_group(home, errors):
    assert groups(home, failures(*errors)) == [len(errors)]


@pytest.mark.parametrize(
    "errors",
    [
        [f"HTTP {status}" for status in (401, 404, 429, 503)],
        [f"{status} Client Error for url" for status in (401, 404)],
        [f"request failed with status_code={status}" for status in (401, 404)],
        [f'{{"status": {status}}}' for status in (502, 503)],
        [f"upstream returned {status}" for status in (502, 503)],
        [f"request failed ({status})" for status in (502, 503)],
        [f"[Errno {number}] from the disk" for number in (5, 28)],
        [f"exit code {status}" for status in (1, -9, 137)],
        ["urllib3.exceptions.ProtocolError", "urllib3.exceptions.ReadTimeoutError"],
        [f'File "/app/{name}.py", line 3: KeyError' for name in ("orders", "users")],
        [f"No module named '{name}'" for name in ("boto3", "psycopg2", "s3fs", "h5py", "a.b2")],
        [f"KeyError: '{name}'" for name in ("S3_BUCKET", "OAUTH2_SECRET", "s3_path", "line1", "line2")],
        [f"Object '{name}' does not exist" for name in ("USERS", "ITEMS")],
        [f'relation "{name}" does not exist' for name in ("orders_v2", "oauth2_tokens", "USERS", "ITEMS")],
        [f"order {state}" for state in ("CANCELLED", "PENDING")],
        [f"connect {code}" for code in ("ECONNRESET", "ETIMEDOUT")],
        ["S3UploadError: no", "S3DownloadError: no"],
        ["Traceback:\n" + '  File "app.py", line 1\n' * 40 + last for last in ("KeyError", "OSError")],
    ],
)
def test_another_code_or_exception_is_another_group(home, errors):
    assert groups(home, failures(*errors)) == [1] * len(errors)


@pytest.mark.parametrize("apart", [False, True])
def test_nor_do_a_calls_own_arguments(home, apart):
    calls = [
        tool(n, n + 0.5, input={"user_id": name}, result={"error": f"{name} has an unpaid bill"})
        for n, name in enumerate(["ana", "bill_y", "an_a"])
    ]
    files = [[each] for call in calls for each in call] if apart else calls
    for file in files:
        sizes = groups(home, file)
    assert sizes == [3]


def test_failed_agents_are_grouped_by_their_summaries(home):
    summaries = enumerate(["no credit for order 1", "no credit for order 2", "no such flight"])
    assert groups(
        home, [event(at, "agent_end", outcome="failed", summary=text) for at, text in summaries]
    ) == [2, 1]


@pytest.mark.parametrize(
    "unit", ["a", "a-", "a.", "a+", "a_", "A", "a@", "1,", "status ", "é", "a:", "'/", "a/", "A_", "table "]
)
def test_a_megabyte_of_any_one_thing_gets_a_pattern(unit):
    assert pattern_of(unit * (10**6 // len(unit)) + " failed").endswith(" failed")
