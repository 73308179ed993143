"""A streaming chat service under gunicorn, which has OpenTelemetry of its own.

    python examples/mock_models.py    # prints a URL
    ANTHROPIC_BASE_URL=<that URL> ANTHROPIC_API_KEY=unused gunicorn --chdir examples chat_service:app \\
        --preload --workers 4 --max-requests 1000 --worker-class uvicorn_worker.UvicornWorker
    curl -N -X POST 'localhost:8000/chats/chat-1?question=Weather'
    agenteye show chat-1

The bridge only ties each chat to its request's trace. `agenteye collect --otlp URL` delivers the agent's
spans, which loses nothing when a worker is killed or the back end is down.
"""

import asyncio
import os
from contextlib import aclosing, asynccontextmanager
from functools import cache

from anthropic import AsyncAnthropic
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import agenteye
import agenteye.otel

MODEL = "claude-sonnet-4-6"
SCREENING_MODEL = "claude-haiku-4-5"

provider = TracerProvider()
if "OTEL_EXPORTER_OTLP_ENDPOINT" in os.environ:
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)


@asynccontextmanager
async def lifespan(_):
    yield
    provider.force_flush()  # For the app's own spans: after SIGTERM, uvicorn runs no exit hooks.


app = FastAPI(lifespan=lifespan)
FastAPIInstrumentor.instrument_app(app, exclude_spans=["receive", "send"])

agenteye.otel.install(export_events=False)


@cache
def client():
    return AsyncAnthropic()  # Made in the worker, after the fork.


@agenteye.tool(capture=True)
def find_notes(question):
    return f"Notes on {question}"


async def screen(question):
    messages = [{"role": "user", "content": f"Is this fit to answer? {question}"}]
    with agenteye.model(SCREENING_MODEL, messages=messages) as call:
        call.response(await client().messages.create(model=SCREENING_MODEL, max_tokens=16, messages=messages))


async def draft(notes):
    messages = [{"role": "user", "content": notes}]
    with agenteye.model(MODEL, messages=messages) as call:
        async with client().messages.stream(model=MODEL, max_tokens=1024, messages=messages) as stream:
            # With the stream in hand, the call knows its billed input even if the reader hangs up.
            async for text in call.response(stream).text_stream:
                call.chunk(text)
                yield text


@agenteye.agent("assistant")
async def answer(question):
    notes = await asyncio.to_thread(find_notes, question)
    screening = asyncio.create_task(screen(question))
    async with aclosing(draft(notes)) as words:
        async for word in words:
            await screening  # Both calls run at once, but nothing is sent before this one is back.
            yield word


@app.post("/chats/{chat_id}")
async def chat(chat_id: str, question: str):
    with agenteye.session(chat_id, worker=os.getpid()):
        return StreamingResponse(agenteye.propagate(answer(question)), media_type="text/plain")
