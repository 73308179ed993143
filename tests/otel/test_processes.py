"""The bridge in real processes: starting, forking and exiting."""

import sys
from pathlib import Path

import pytest

from tests.backends import Sink, require
from tests.record.programs import published

EXPORTER = "from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter\n"
OWN_PROVIDER = f"""{EXPORTER}
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
import agenteye.otel
agenteye.otel.install()
"""
OWN_EXPORTER = f"{EXPORTER}import agenteye.otel\nagenteye.otel.install(exporter=OTLPSpanExporter())\n"
either_route = pytest.mark.parametrize("set_up", [OWN_PROVIDER, OWN_EXPORTER], ids=["provider", "exporter"])


@pytest.fixture
def sink(monkeypatch):
    with Sink() as sink:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url)
        yield sink


def test_without_install_nothing_of_opentelemetry_is_imported(run):
    code = """
        with agenteye.agent("a"):
            record()
        agenteye.flush()
        assert not [name for name in sys.modules if name.startswith("opentelemetry")]
    """
    run(code)


def test_without_the_extra_the_import_names_the_packages(run):
    _, errors = run("sys.modules['opentelemetry'] = None; import agenteye.otel", status=1, quiet=False)
    assert errors.splitlines()[-1].endswith("pip install opentelemetry-api opentelemetry-sdk")


def test_set_global_makes_a_provider_but_never_replaces_one(run):
    code = """
        from opentelemetry import trace
        from agenteye.otel import install
        first = install(set_global=True).tracer_provider
        assert trace.get_tracer_provider() is first is install(set_global=True).tracer_provider
    """
    run(code)
    code = """
        from opentelemetry import trace
        from agenteye.otel import install
        trace.set_tracer_provider(trace.NoOpTracerProvider())
        install(set_global=True)
    """
    assert "only a NoOpTracerProvider, which it never replaces" in run(code, status=1, quiet=False)[1]


@either_route
def test_at_exit_open_spans_leave_as_unfinished_but_a_wait_stays_open(run, sink, set_up):
    code = """
        record()
        agenteye.event.tool_use(session_id="s", agent_id="a", tool_name="t", tool_call_id="c")
        agenteye.event.human_wait(session_id="s", agent_id="a", input_id="i")
    """
    run(code, before=set_up)
    assert [(span.name, span.attributes["agenteye.unfinished"]) for span in sink.spans()] == [
        ("execute_tool t", True),
        ("invoke_agent a", True),
    ]


@either_route
def test_with_the_spool_off_the_bridge_is_the_only_pipeline(run, sink, home, set_up):
    code = """
        agenteye.configure(spool=False)
        with agenteye.agent("a"):
            pass
        assert agenteye.flush(60)
        os._exit(0)
    """
    run(code, before=set_up)
    assert (sink.count(), home.exists()) == (1, False)


@either_route
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_pool_workers_deliver_their_spans_once(run, sink, set_up, method):
    code = """
        import multiprocessing, random, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Of forking beside the SDK's thread.

        def work(number):
            random.seed(0)
            with agenteye.tool("work"):
                pass

        if __name__ == "__main__":
            with agenteye.agent("parent"):
                with agenteye.tool("before"):
                    pass
                pool = multiprocessing.get_context(sys.argv[1]).Pool(2)
                pool.map(agenteye.propagate(work), range(10))
                pool.close()
                pool.join()
    """
    run(code, method, before=set_up)
    spans = sink.spans()
    [parent] = [span for span in spans if span.name == "invoke_agent parent"]
    assert len({span.span_id for span in spans}) == len(spans) == 12
    assert {span.parent_span_id for span in spans} == {parent.span_id, ""}
    assert not any("agenteye.unfinished" in span.attributes for span in spans)


def test_a_disabled_sdk_leaves_the_spool_working(run, sink, home):
    run("with agenteye.agent('a'): pass", before=OWN_EXPORTER, env={"OTEL_SDK_DISABLED": "true"})
    assert (sink.count(), len(published(home))) == (0, 2)


@pytest.mark.parametrize(
    ("switch", "ratio", "spans", "events"), [("1", 1, 2, 4), ("1", 0, 0, 4), ("", 1, 1, 2)]
)
def test_opentelemetry_instrument_needs_only_the_variable(run, sink, home, switch, ratio, spans, events):
    launcher = Path(sys.executable).with_name("opentelemetry-instrument")
    require(launcher.exists(), "opentelemetry-instrument")
    code = """
        from opentelemetry import trace
        with agenteye.agent("a"):
            trace.get_tracer("client").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
    """
    env = {
        "AGENTEYE_OTEL": switch,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
        "OTEL_TRACES_SAMPLER": "agenteye_parentbased_traceidratio",
        "OTEL_TRACES_SAMPLER_ARG": str(ratio),
        "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "fastapi,langchain,openai,openai_agents",
    }
    run(code, env=env, wrapper=[launcher])
    assert (sink.count(), len(published(home))) == (spans, events)


def test_an_exporter_that_hangs_holds_up_the_exit_only_once(run):
    code = """
        import threading
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
        from agenteye.otel import _processor, install

        class Hanging(SpanExporter):
            def export(self, spans):
                threading.Event().wait()

        _processor.EXIT_SECONDS = 0.1
        BatchSpanProcessor.shutdown = lambda self: os._exit(3)  # It would wait for another 30 seconds.
        install(exporter=Hanging())
        with agenteye.agent("a"):
            pass
    """
    run(code)


def test_the_app_s_processors_are_not_flushed_for_it_at_exit(run):
    code = """
        from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
        from agenteye.otel import install

        class Watcher(SpanProcessor):
            def force_flush(self, timeout_millis=0):
                os._exit(3)

        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(Watcher())
        install(provider)
        record()
    """
    run(code)


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc.")
@pytest.mark.parametrize("fork", ["int", "os.fork", "ctypes.PyDLL(None).fork"])
def test_every_thread_of_ours_blocks_signals_and_the_host_keeps_its_mask(run, fork):
    code = f"""
        import ctypes, signal, warnings
        from pathlib import Path
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from agenteye.otel import install

        def blocks_sigterm(thread):
            mask = (thread / "status").read_text().partition("SigBlk:")[2].split()[0]
            return bool(int(mask, 16) >> (signal.SIGTERM - 1) & 1)

        class Exporter(InMemorySpanExporter):
            def export(self, spans):  # In the flush's thread, beside the flusher, the timer and the batches.
                threads = Path("/proc/self/task").iterdir()
                seen.extend(blocks_sigterm(it) for it in threads if it.name != str(os.getpid()))
                return super().export(spans)

        warnings.simplefilter("ignore", DeprecationWarning)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        seen, bridge = [], install(exporter=Exporter())
        time.sleep(0.2)  # A fork that Python is not told of must not find a thread waiting for the GIL.
        if {fork}():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        with agenteye.agent("a"), bridge.tracer_provider.get_tracer("app").start_as_current_span("work"):
            pass
        assert bridge.flush(100)
        print(seen, signal.pthread_sigmask(signal.SIG_BLOCK, ()) == {{signal.SIGUSR1}}, flush=True)
        os._exit(0)
    """
    assert run(code)[0] == "[True, True, True, True] True\n"


def test_under_gevent_no_greenlet_of_the_host_runs_with_signals_blocked(run):
    code = """
        import gevent, signal
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from agenteye.otel import install

        def mask_during(work):
            other = gevent.spawn(signal.pthread_sigmask, signal.SIG_BLOCK, ())
            work()
            return other.get()

        assert not mask_during(lambda: globals().update(bridge=install(exporter=InMemorySpanExporter())))
        assert not mask_during(lambda: bridge.tracer_provider.get_tracer("app").start_span("work").end())
        assert not mask_during(bridge.flush)
    """
    run(code, before="from gevent import monkey; monkey.patch_all()\n")
