"""A FastAPI service that already has OpenTelemetry. One line puts its agent into the same traces.

Run it to make one request and see the trace. The model is a bundled mock.
"""

from anthropic import Anthropic
from fastapi import FastAPI
from fastapi.testclient import TestClient
from mock_models import mock_models
from opentelemetry import trace
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agenteye
import agenteye.otel

MODEL = "claude-sonnet-4-6"

# What the service had already. A real one has a BatchSpanProcessor and an OTLP exporter here.
exported = InMemorySpanExporter()
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exported))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("weather-service")
app = FastAPI()
FastAPIInstrumentor.instrument_app(app, exclude_spans=["receive", "send"])

agenteye.otel.install()


@agenteye.tool(capture=True)
def read_station(city):
    with tracer.start_as_current_span("SELECT readings"):
        return f"18 °C in {city}"


@app.get("/weather/{city}")
def weather(city: str):
    with agenteye.agent("forecaster", goal=f"The weather in {city}"):
        messages = [{"role": "user", "content": f"Put this in words: {read_station(city)}"}]
        with agenteye.model(MODEL, messages=messages) as call:
            reply = call.response(
                app.state.client.messages.create(model=MODEL, max_tokens=256, messages=messages)
            )
        return reply.content[0].text


def print_trace(spans, parent=None, depth=0):
    for span in sorted(spans, key=lambda span: span.start_time):
        if (span.parent and span.parent.span_id) == parent:
            print("  " * depth + span.name)
            print_trace(spans, span.context.span_id, depth + 1)


if __name__ == "__main__":
    with mock_models() as url:
        app.state.client = Anthropic(base_url=url, api_key="unused")
        print(TestClient(app).get("/weather/Paris").json())
    print_trace(exported.get_finished_spans())
