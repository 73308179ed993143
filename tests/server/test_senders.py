"""Real senders: our collector and bridge, Failproof AI's files, rotel, and the stock exporters."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import agenteye
import agenteye.otel
from tests.backends import free_port, installed, require, rotel, wait_for
from tests.collector.rig import collector, line, once, publish
from tests.collector.test_spans import with_plain_events, with_scopes
from tests.commands import COMMAND, ROOT, python
from tests.server.rig import bearer, lines, query, server, steps


@pytest.fixture
def fresh(tmp_path):
    with server(home=tmp_path / "served") as running:
        yield running


def has_the_run(running, session):
    found = [step[1:] for step in steps(running.home) if step[0] == session]
    return found == [("agent", "planner", "success", None), ("tool", "search", "success", "planner")]


def export_a_run(exporter, session):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    span = provider.get_tracer("app").start_as_current_span
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner"}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
    with span("run", attributes=agent | {"gen_ai.conversation.id": session}), span("call", attributes=tool):
        pass
    provider.shutdown()


@pytest.mark.parametrize("compression", Compression)
def test_pythons_exporter(shared, compression):
    exporter = OTLPSpanExporter(
        f"{shared.url}/v1/traces", headers=bearer(shared.write_key), compression=compression
    )
    export_a_run(exporter, compression.name)
    assert has_the_run(shared, compression.name)


@pytest.mark.parametrize(("package", "compression"), [("http", "none"), ("http", "gzip"), ("proto", "gzip")])
def test_nodes_exporters(shared, package, compression):
    session = f"node {package} {compression}"
    variables = {
        "NODE_PATH": str(installed("node", "node_modules")),
        "OTEL_EXPORTER_OTLP_ENDPOINT": shared.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{shared.write_key}",
        "OTEL_EXPORTER_OTLP_COMPRESSION": compression,
    }
    command = [
        require(shutil.which("node"), "Node"),
        Path(__file__).with_name("exporter.js"),
        package,
        session,
    ]
    subprocess.run(command, env=os.environ | variables, check=True)
    assert has_the_run(shared, session)


def test_rotel(shared):
    with rotel(shared, "--otlp-exporter-custom-headers", f"Authorization=Bearer {shared.write_key}") as url:
        export_a_run(OTLPSpanExporter(f"{url}/v1/traces"), "rotel")
        wait_for(lambda: has_the_run(shared, "rotel"), "the run")


def test_our_collector_forwards_its_own_lines_and_failproofs(home, fresh):
    with_scopes()
    agenteye.flush()
    shutil.copy(
        ROOT / "tests/store/ingest/peer-events.jsonl", home / "events/event-2026-04-01T12-00-00-000Z.jsonl"
    )
    once("--forward", f"{fresh.url}/events", AGENTEYE_KEY=fresh.write_key)
    assert lines(fresh.home) == lines(home)
    assert len(lines(home)) > 40


@pytest.mark.parametrize("route", ["collector", "bridge"])
def test_our_own_spans_come_back_as_the_same_steps(home, fresh, route):
    if route == "bridge":
        exporter = OTLPSpanExporter(f"{fresh.url}/v1/traces", headers=bearer(fresh.write_key))
        bridge = agenteye.otel.install(TracerProvider(), exporter=exporter, export_content=True)
    with_scopes()
    with_plain_events()
    agenteye.flush()
    if route == "bridge":
        bridge.uninstall()
    else:
        once(
            "--otlp",
            fresh.url,
            "--content",
            OTEL_EXPORTER_OTLP_HEADERS=f"Authorization=Bearer {fresh.write_key}",
        )
    wait_for(lambda: len(steps(fresh.home)) >= len(steps(home)), "every step")
    assert steps(fresh.home) == steps(home)
    figures = "SELECT session_id, status, goal, errors, input_tokens, cost_usd FROM sessions ORDER BY 1"
    assert query(fresh.home, figures) == query(home, figures)


def test_scores_leave_as_spans_and_come_back_as_scores(home, fresh):
    with agenteye.agent("planner", session_id="run"):
        turn = agenteye.current().turn_span_id
        agenteye.score("helpful", 0.8)
    for name, value, target in ("thumbs", False, {"span_id": turn}), ("topic", "refund", {}):
        agenteye.flush()
        once("--otlp", fresh.url, OTEL_EXPORTER_OTLP_HEADERS=f"Authorization=Bearer {fresh.write_key}")
        agenteye.score(name, value, session_id="run", source="user", **target)
    agenteye.flush()
    once("--otlp", fresh.url, OTEL_EXPORTER_OTLP_HEADERS=f"Authorization=Bearer {fresh.write_key}")
    scores = "SELECT session_id, name, value, category, source, span_id FROM scores ORDER BY name"
    wait_for(lambda: len(query(fresh.home, scores)) == 3, "the scores")
    assert query(fresh.home, scores) == query(home, scores)
    assert query(fresh.home, "SELECT span_id, scores FROM turns") == query(
        home, "SELECT span_id, scores FROM turns"
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_wait_asked_on_one_host_and_answered_on_another_is_one_wait(tmp_path, fresh, order):
    halves = [line("human_wait", 90, input_id="q"), line("human_input", 30, input_id="q", response="yes")]
    for host, half in enumerate(halves[::order]):
        publish(tmp_path / str(host), half)
        once("--forward", f"{fresh.url}/events", "--home", tmp_path / str(host), AGENTEYE_KEY=fresh.write_key)
    waits = "SELECT kind, status, round(duration_ms / 1000.0) FROM spans"
    assert query(fresh.home, waits) == [("human", "success", 60)]


def test_a_death_reaches_the_server_even_after_an_outage_and_spares_the_living(home, tmp_path):
    script = """if True:
        import agenteye, os, subprocess, sys
        for id_ in map(str, range(120)):  # More than one request names.
            agenteye.event.tool_use(session_id="killed", agent_id="a", tool_name="t", tool_call_id=id_)
        with agenteye.session("killed"), agenteye.agent("a"), agenteye.tool("load"):
            agenteye.flush()
            subprocess.run(sys.argv[1:], check=True)
            os.kill(os.getpid(), 9)"""
    port, there = free_port(), tmp_path / "server"
    forward = "--forward", f"http://127.0.0.1:{port}/events"
    agenteye.event.agent_start(session_id="alive", agent_id="a")
    agenteye.flush()
    with server("--port", port, home=there) as running:
        key = {"AGENTEYE_KEY": running.write_key}
        python("-c", script, *COMMAND, "collect", "--once", *forward, status=-9, env=key)
    with collector(*forward, **key) as unheard:
        unheard.wait_for_log("cannot tell it of a process that died")
    with server("--port", port, home=there):
        once(*forward, **key)
    statuses = "SELECT session_id, status, error, count(*) FROM spans GROUP BY 1, 2, 3"
    assert query(there, statuses) == [
        ("alive", "running", None, 1),
        ("killed", "unfinished", "the process died", 122),
    ]
    assert lines(there) == lines(home)
    once(*forward, **key)  # Nothing is left to tell, so it needs no server.
