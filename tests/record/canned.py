"""A loopback server that gives one set answer, and the wire forms of providers' streams."""

import json
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from zlib import crc32


@contextmanager
def answering(body, content_type="application/json", status=200, headers=()):
    """Yield the URL of a server that answers every request with `body`: bytes, or a JSON value."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            for header in ("Content-Type", content_type), ("Content-Length", len(data)), *headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def streaming(chunks):
    """Server-sent events, each named after its `type` if it has one."""
    lines = (
        (f"event: {chunk['type']}\n" if "type" in chunk else "") + f"data: {json.dumps(chunk)}\n\n"
        for chunk in chunks
    )
    return answering("".join(lines).encode(), "text/event-stream")


def streaming_as_aws(events):
    """Amazon's binary event stream, of `{name: payload}` events."""
    frames = b"".join(aws_frame(name, payload) for event in events for name, payload in event.items())
    return answering(frames, "application/vnd.amazon.eventstream")


def aws_frame(name, payload):
    headers = b"".join(
        bytes([len(key)]) + key + struct.pack(">BH", 7, len(value)) + value  # 7 is a string.
        for key, value in [(b":message-type", b"event"), (b":event-type", name.encode())]
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + body
    return message + struct.pack(">I", crc32(message))
