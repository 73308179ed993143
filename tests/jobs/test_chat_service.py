"""Streamed chats under gunicorn, with hang-ups, recycled workers, a kill and an outage."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager
from uuid import uuid4

import httpx
import pytest

from examples.mock_models import ANSWER, mock_models
from tests.backends import Sink, free_port, sized, wait_for
from tests.commands import ROOT, command, rows

CHATS = sized(150, in_ci=1000)
AT_ONCE = CHATS // 10
STAMPS = {"gen_ai.conversation.id", "gen_ai.agent.name", "deployment.environment.name"}
RESENT = "http.request.resend_count"  # Anthropic's client tries again when a busy machine drops a connection.


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *arguments], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def service(log, app_sink, app="chat_service:app"):
    with (
        mock_models(chunk_seconds=0.005) as models,
        socket.create_server(("127.0.0.1", 0), backlog=1024) as listener,
    ):
        env = {
            "ANTHROPIC_BASE_URL": models,
            "ANTHROPIC_API_KEY": "unused",
            "OTEL_EXPORTER_OTLP_ENDPOINT": app_sink.url,
        }
        options = f"--preload --workers 4 --max-requests {CHATS // 8} --max-requests-jitter {CHATS // 25}"
        with running(
            *("gunicorn", app, *options.split(), "--timeout", "120", "--no-control-socket"),
            *("--worker-class", "uvicorn_worker.UvicornWorker"),
            *("--pythonpath", f"{ROOT / 'examples'},{log.parent}", "--bind", f"fd://{listener.fileno()}"),
            env=os.environ | env,
            pass_fds=[listener.fileno()],
            stderr=log.open("a"),
        ):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"


class Clients:
    """Each attempt is a chat of its own. One that a worker's end cuts off is tried again under a new id."""

    def __init__(self, url):
        self.url = url
        self.traces, self.endings = {}, {}
        self.killed = self.victim = None

    async def run(self, count, kill_at=None):
        numbers = iter(range(count))
        limits = httpx.Limits(max_keepalive_connections=0)
        async with httpx.AsyncClient(
            base_url=self.url, limits=limits, timeout=200, trust_env=False
        ) as self.http:

            async def client():
                for number in numbers:
                    if number == kill_at:
                        await self.attempt("STALL", self.kill_worker)
                    while not await self.attempt("STALL" if number % 10 == 0 else ""):
                        pass

            await asyncio.gather(*(client() for _ in range(AT_ONCE)))

    async def attempt(self, stall, midway=None):
        chat = f"chat-{len(self.traces)}"
        self.traces[chat] = uuid4().hex
        headers = {"traceparent": f"00-{self.traces[chat]}-{'1' * 16}-01"}
        try:
            async with self.http.stream(
                "POST", f"/chats/{chat}", params={"question": f"<{chat}>{stall}"}, headers=headers
            ) as reply:
                text = ""
                async for piece in reply.aiter_text():
                    text += piece
                    if stall and midway:
                        return await midway(chat)
                    if stall:
                        self.endings[chat] = "cancelled"
                        return True
        except httpx.TransportError:
            return False
        assert text == ANSWER
        self.endings[chat] = "success"
        return True

    async def kill_worker(self, chat):
        def worker():
            return next((row["fields"]["worker"] for row in rows("sessions", "--session", chat)), None)

        self.victim, self.killed = chat, await asyncio.to_thread(wait_for, worker, "the chat's first event")
        os.kill(self.killed, signal.SIGKILL)


def shapes(spans):
    """What the app's own back end sees, apart from the session that the bridge adds to spans in a scope."""
    names = {span.span_id: span.name for span in spans}
    return {
        (span.name, names.get(span.parent_span_id), *sorted(span.attributes.keys() - STAMPS - {RESENT}))
        for span in spans
    }


@pytest.mark.timeout(900)
def test_every_chat_is_exact_and_delivered(tmp_path):
    log, port = tmp_path / "gunicorn.log", free_port()
    back_end = f"http://127.0.0.1:{port}"
    collector = running("agenteye", "collect", "--otlp", back_end, "--drain-timeout", "1")
    with Sink() as app_sink, collector, service(log, app_sink) as url:
        clients = Clients(url)
        asyncio.run(clients.run(CHATS, kill_at=CHATS // 2))
    with Sink(port=port) as sink:
        command("collect", "--otlp", back_end, "--once", "--final", "--drain-timeout", "200")
    assert "agenteye" not in log.read_text()
    assert "Traceback" not in log.read_text()
    assert Counter(clients.endings.values()) == {"success": CHATS * 9 // 10, "cancelled": CHATS // 10}

    sessions = {row["session_id"]: row for row in rows("sessions", "--limit", "0")}
    assert len({row["fields"]["worker"] for row in sessions.values()}) > 5
    assert sessions.keys() >= clients.endings.keys()
    for chat, row in sessions.items():
        figures = [
            row[name]
            for name in (
                "status",
                "turns",
                "model_calls",
                "tool_calls",
                "errors",
                "input_tokens",
                "output_tokens",
            )
        ]
        ending = clients.endings.get(chat)
        if chat == clients.victim:
            assert figures == ["unfinished", 1, 2, 1, 0, 120, 10]  # Its worker was killed.
        elif row["fields"]["worker"] != clients.killed or ending == "success" == row["status"]:
            assert figures == [ending, 1, 2, 1, 0, 240, 20 if ending == "success" else 10]

    events = defaultdict(list)
    for event in rows("events", "--limit", "0"):
        events[event["session_id"]].append(event)
        assert event["trace_id"] == clients.traces[event["session_id"]]
        if event["type"] in ("model_request", "tool_use", "tool_result"):
            assert f"<{event['session_id']}>" in str(event)

    steps = {(each["trace_id"], each["span_id"]) for chat in events.values() for each in chat}
    spans = sink.spans()
    assert sorted((span.trace_id, span.span_id) for span in spans) == sorted(steps)
    delivered_tokens = sum(span.attributes.get("gen_ai.usage.output_tokens", 0) for span in spans)
    assert delivered_tokens == sum(row["output_tokens"] for row in sessions.values())
    requests = {span.span_id for span in app_sink.spans() if span.name.startswith("POST /chats")}
    for span in spans:
        if (
            span.name == "invoke_agent assistant"
            and span.attributes["agenteye.field.worker"] != clients.killed
        ):
            assert span.parent_span_id in requests

    # The same service without the bridge sends its back end spans of the same shapes.
    without_bridge = (
        "import agenteye.otel\nagenteye.otel.install = lambda **_: None\nfrom chat_service import app\n"
    )
    (tmp_path / "plain_service.py").write_text(without_bridge)
    with Sink() as plain_sink, service(log, plain_sink, "plain_service:app") as url:
        asyncio.run(Clients(url).run(20))
    whole = {
        clients.traces[chat] for chat, row in sessions.items() if row["fields"]["worker"] != clients.killed
    }
    assert shapes([span for span in app_sink.spans() if span.trace_id in whole]) == shapes(plain_sink.spans())
