"""Each way to record the OpenAI client's calls with their content, set up as cheaply as it allows."""

import os
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple


class Contender(NamedTuple):
    create: Callable
    flush: Callable
    around: Callable = nullcontext  # A scope for the recorded call. It is not timed.
    switched_off: Callable = nullcontext  # For the bare call, where a patch would reach that too.


def ours(scope, new_client, url):
    import httpx2

    import agenteye

    create, unpatched = new_client().chat.completions.create, httpx2.Client._send_single_request
    agenteye.instrument()

    @contextmanager
    def switched_off():
        patched, httpx2.Client._send_single_request = httpx2.Client._send_single_request, unpatched
        yield
        httpx2.Client._send_single_request = patched

    # The scope's own events are written outside the timed call, but their share of the flushes counts.
    around = partial(getattr(agenteye, scope), "support") if scope else nullcontext
    return Contender(create, partial(agenteye.flush, 120), around, switched_off)


def _otlp_processor(url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    return BatchSpanProcessor(OTLPSpanExporter(endpoint=f"{url}/v1/traces"), max_queue_size=100_000)


def _traced_by(instrumentor, new_client, url):
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider

    # Under the usual limit of 128 attributes, OpenInference would lose most of a long history.
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))
    provider.add_span_processor(_otlp_processor(url))
    instrumentor.instrument(tracer_provider=provider)
    return Contender(new_client().chat.completions.create, provider.force_flush)


def opentelemetry(new_client, url):
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    return _traced_by(OpenAIInstrumentor(), new_client, url)


def openinference(new_client, url):
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return _traced_by(OpenAIInstrumentor(), new_client, url)


def langfuse(new_client, url):
    import langfuse.openai

    client = langfuse.Langfuse(public_key="pk", secret_key="sk", base_url=url)
    return Contender(new_client().chat.completions.create, client.flush)


def logfire(new_client, url):
    import logfire

    logfire.configure(
        send_to_logfire=False,
        console=False,
        metrics=False,
        scrubbing=False,
        inspect_arguments=False,
        additional_span_processors=[_otlp_processor(url)],
    )
    logfire.instrument_openai(client := new_client())
    return Contender(client.chat.completions.create, partial(logfire.force_flush, 120_000))


def braintrust(new_client, url):
    os.environ.update(BRAINTRUST_APP_URL=url, BRAINTRUST_API_URL=url, BRAINTRUST_PROXY_URL=url)
    import braintrust

    logger = braintrust.init_logger(project="benchmark", api_key="test", app_url=url)
    return Contender(braintrust.wrap_openai(new_client()).chat.completions.create, logger.flush)


def langsmith(new_client, url):
    os.environ.update(LANGSMITH_ENDPOINT=url, LANGSMITH_API_KEY="test", LANGSMITH_TRACING="true")
    from langsmith import Client
    from langsmith.wrappers import wrap_openai

    client = Client(api_url=url)
    wrapped = wrap_openai(new_client(), tracing_extra={"client": client})
    return Contender(wrapped.chat.completions.create, client.flush)


OURS = {
    "agenteye, in an agent": partial(ours, "agent"),
    "agenteye, in a session": partial(ours, "session"),
    "agenteye, no scope": partial(ours, None),
}
CONTENDERS = OURS | {
    "Langfuse": langfuse,
    "Logfire": logfire,
    "OpenInference": openinference,
    "OpenTelemetry": opentelemetry,
    "Braintrust": braintrust,
    "LangSmith": langsmith,
}
