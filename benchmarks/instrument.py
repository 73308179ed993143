"""The CPU that recording adds to a call of the real OpenAI client, beside the peers' wrappers.

The provider is a canned transport, and everyone records content. Each process makes calls with and without
its contender in turns. A figure is the median of what the caller's thread took more, plus all that other
threads and the last flush took.
"""

import gzip
import json
import multiprocessing
import os
import re
import statistics
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.harness import expect_delivered, measure, report, table
from benchmarks.instrument_contenders import CONTENDERS, OURS
from tests.instrument.provider import Say, chat

# The messages that are sent, the chunks that come back, and how many calls are timed.
CASES = {"one message": (1, 0, 1000), "301 messages": (301, 0, 100), "a stream of 500 chunks": (1, 500, 60)}
SENTENCE = "The parcel left the depot in Bergen this morning, and should reach Oslo by noon on Friday. "
WARM_UP = 20
_MARK = re.compile(rb"question-\d+-ends")  # In each call's newest message, to count the calls that arrive.


def main():
    figures = measure(__spec__.name, [(name, case) for name in CONTENDERS for case in CASES], rounds=3)
    added = {name: [figures[name, case]["added"] for case in CASES] for name in CONTENDERS}
    table("CPU microseconds added to a call", ["", *CASES], [[name, *row] for name, row in added.items()])
    best = list(map(min, *(row for name, row in added.items() if name not in OURS)))
    rows = [[name, *(peer / ours for peer, ours in zip(best, added[name], strict=True))] for name in OURS]
    table("Times cheaper than the best peer", ["", *CASES], rows)


def time_contender(name, case):
    length, chunks, calls = CASES[case]
    new_client = partial(canned_client, chunks)
    untouched = new_client()
    # Methods that are bound now escape the patches that contenders put on their classes.
    untouched.request, bare = untouched.request, untouched.chat.completions.create
    with counting_sink() as (url, delivered):
        contender = CONTENDERS[name](new_client, url)
        conversation = requests(length, chunks)
        for _ in range(WARM_UP):
            with contender.around():
                time_call(contender.create, next(conversation))
        contender.flush()

        extra = []
        other_threads = time.thread_time() - time.process_time()
        for _ in range(calls):
            request = next(conversation)
            with contender.switched_off():
                unrecorded = time_call(bare, request)
            with contender.around():
                extra.append(time_call(contender.create, request) - unrecorded)
        flushing = -time.thread_time()
        contender.flush()
        flushing += time.thread_time()
        other_threads += time.process_time() - time.thread_time()

        in_files = b"".join(map(Path.read_bytes, Path(os.environ["AGENTEYE_HOME"]).glob("**/*.jsonl")))
        expect_delivered(len(set(_MARK.findall(in_files))) or delivered(), WARM_UP + calls)
    report(added=(statistics.median(extra) + (other_threads + flushing) / calls) * 1e6)


def time_call(create, request):
    start = time.thread_time()
    reply = create(**request)
    if "stream" in request:
        for _ in reply:
            pass
    return time.thread_time() - start


def requests(length, chunks):
    """One conversation that goes on, and drops its oldest messages to stay as long as it is."""
    options = {"stream": True, "stream_options": {"include_usage": True}} if chunks else {}
    reply = {"role": "assistant", "content": SENTENCE * 2}
    earlier = ({"role": "user", "content": f"{SENTENCE * 2}{number}"} for number in range(length))
    history = [message for question in earlier for message in (question, reply)]
    for number in range(10**9):
        history = [*history, {"role": "user", "content": f"{SENTENCE * 2}question-{number}-ends"}][-length:]
        yield {"model": "gpt-5", "messages": history, "temperature": 0.2} | options
        history = [*history, reply]


def canned_client(chunks):
    import httpx2
    import openai

    whole, events = chat(Say("word " * chunks or SENTENCE * 2), "gpt-5", 1)
    as_json = partial(json.dumps, separators=(",", ":"))
    # As OpenAI pads them, so that no two are alike.
    padded = [event | {"obfuscation": "x" * (place % 13)} for place, event in enumerate(events[:-1])]
    pieces = [f"data: {data}\n\n".encode() for data in (*map(as_json, padded), "[DONE]")]
    content_type, body = (
        ("text/event-stream", pieces) if chunks else ("application/json", [as_json(whole).encode()])
    )

    def respond(request):
        return httpx2.Response(
            200, headers={"content-type": content_type, "x-request-id": "r"}, content=iter(body)
        )

    http = httpx2.Client(transport=httpx2.MockTransport(respond))
    return openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="test", http_client=http)


@contextmanager
def counting_sink():
    """Yield the URL of a server that takes any peer's uploads, and a function that counts their calls."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    try:
        yield ours.recv(), lambda: ours.send("count") or ours.recv()
    finally:
        process.kill()


def _serve(pipe):
    import zstandard

    seen = set()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if self.headers["Content-Encoding"] == "gzip":
                body = gzip.decompress(body)
            elif self.headers["Content-Encoding"] == "zstd":
                body = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress(body)
            seen.update(_MARK.findall(body))
            reply = b"" if self.path.endswith("/traces") else json.dumps(greeting).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    greeting = {  # What Braintrust and LangSmith ask before they upload.
        "org_info": [{"id": "1", "name": "org", "api_url": url, "proxy_url": url}],
        "id": "1",
        "name": "benchmark",
        "version": "1",
        "instance_flags": {"zstd_compression_enabled": True},
        "batch_ingest_config": {"use_multipart_endpoint": True, "size_limit": 100}
        | {"scale_up_qsize_trigger": 1000, "scale_up_nthreads_limit": 16, "scale_down_nempty_trigger": 4},
    }
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pipe.send(url)
    while pipe.recv():
        pipe.send(len(seen))


if __name__ == "__main__":
    time_contender(*sys.argv[1:]) if sys.argv[1:] else main()
