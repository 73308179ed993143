"""Spans in any order, over many requests and across restarts."""

import json
import random
import tracemalloc

import pytest
import zstandard

import agenteye
from agenteye._spans.formats.otlp_json import read_otlp_json
from agenteye._store.database import Store
from agenteye._store.deletion import held_traces
from agenteye._store.traces import assembly, held_spans
from tests.backends import Sink, wait_for
from tests.collector.rig import Ingest
from tests.commands import run
from tests.kit import NOW, event, spool
from tests.server.receiving import DAY, HOUR, SECOND, Receiving
from tests.server.rig import (
    CAPTURES,
    agent_span,
    lines,
    model_span,
    query,
    request_of,
    server,
    span,
    steps,
    tool_span,
)

WHOLE = [("chat", "agent", "planner", "success", None), ("chat", "tool", "search", "success", "planner")]


@pytest.fixture
def receiving(home, monkeypatch):
    with Store(home) as store:
        yield Receiving(store, monkeypatch)


def imported(folder, *documents):
    (file := folder / "spans.jsonl").write_text("\n".join(map(json.dumps, documents)))
    run("import", "--content", file, "--home", folder / "imported")
    return folder / "imported"


def figures(home):
    return query(
        home,
        "SELECT session_id, status, turns, model_calls, tool_calls, input_tokens FROM sessions ORDER BY 1",
    )


def captured(seed):
    """A third of the frameworks' captures."""
    documents = []
    for number, path in enumerate(sorted(CAPTURES.glob("*.json"))[seed::3]):
        document = json.loads(path.read_text())
        for group in document["resourceSpans"]:
            for each in (each for scope in group["scopeSpans"] for each in scope["spans"]):
                each["traceId"] = f"{number + 1:04x}{each['traceId'][4:]}"  # Ids repeat from file to file.
        documents.append(document)
    return documents


@pytest.mark.parametrize("seed", range(3))
def test_real_traces_end_as_import_makes_them_in_any_order_before_their_roots(
    home, tmp_path, receiving, seed, monkeypatch
):
    if seed == 0:  # As if every trace were too large for memory.
        monkeypatch.setattr(held_spans, "LOADED_BYTES", 0)
    chance, documents = random.Random(seed), captured(seed)
    for document in documents:
        spans = sorted(read_otlp_json(document).spans, key=lambda each: each.end_ns)
        children = [each for each in spans if each.parent_span_id]
        for each in chance.sample(children, len(children)) + children[:2]:
            receiving.add([each], then_wait=chance.choice([0, 10 * SECOND]))
            if chance.random() < 0.2:
                receiving.restart()
        receiving.add([each for each in spans if not each.parent_span_id], then_wait=2 * DAY)
    expected = imported(tmp_path, *documents)
    assert lines(home) == lines(expected)
    assert (steps(home), figures(home)) == (steps(expected), figures(expected))
    assert receiving.count("events WHERE provisional") == receiving.count("held_spans") == 0


def test_real_traces_in_the_worst_order_count_each_call_once_and_withdraw_nothing(home, tmp_path, receiving):
    chance, final = random.Random(0), set()
    documents = captured(1)
    for document in documents:
        spans = read_otlp_json(document).spans
        for each in chance.sample(spans, len(spans)):
            receiving.add([each], then_wait=10 * SECOND)
            earlier, final = (
                final,
                set(receiving.store.db.execute("SELECT id FROM events WHERE NOT provisional")),
            )
            assert earlier <= final
        receiving.add([], then_wait=2 * DAY)
    calls = "SELECT sum(model_calls), sum(tool_calls), sum(output_tokens) FROM sessions"
    assert query(home, calls) == query(imported(tmp_path, *documents), calls)


def test_a_span_with_a_remote_parent_is_final_after_a_minute(receiving):
    receiving.send(agent_span(2, 1) | {"flags": 0x301}, agent_span(2, 1, trace=2), then_wait=59 * SECOND)
    assert receiving.count("outbox") == 0
    receiving.send(then_wait=2 * SECOND)
    assert (receiving.count("outbox"), receiving.count("events WHERE provisional")) == (1, 2)


def test_scores_follow_a_trace_to_its_true_session(home, receiving):
    receiving.send(tool_span(2, 1), then_wait=10 * SECOND)
    run("score", "helpful", "1", "--session", "last")
    receiving.send(agent_span(1))
    spool(home, [event(NOW, "score", session=f"{1:032x}", name="late", value=2, span_id=f"{2:016x}")])
    scores = "SELECT session_id, name, turn_id IS NOT NULL FROM scores ORDER BY name"
    assert query(home, scores) == [("chat", "helpful", 0), ("chat", "late", 1)]


def test_erasing_one_session_of_a_shared_trace_leaves_the_other_whole(home, receiving):
    def own(number, session, parent=9):
        return tool_span(number, parent, session, library="agenteye", gen_ai__conversation__id=session)

    receiving.send(own(2, "Lovelace"), own(3, "bob"), then_wait=10 * SECOND)
    run("erase", "--session", "Lovelace", "--yes")
    held = receiving.store.db.execute("SELECT spans FROM held_spans").fetchall()
    assert [b"Lovelace" in zstandard.decompress(spans) for (spans,) in held] == [False]
    receiving.send(model_span(4, 2), own(5, "Lovelace"), own(6, "bob"), span(9), then_wait=10 * SECOND)
    assert query(home, "SELECT session_id, events FROM sessions") == [("bob", 4)]
    assert receiving.count("outbox") == 2
    run("erase", "--session", "bob", "--yes")
    receiving.send(own(7, "bob"), own(8, "carl"), then_wait=10 * SECOND)
    assert query(home, "SELECT session_id, events FROM sessions") == [("carl", 2)]


def test_retention_waits_until_a_running_trace_has_been_delivered(home, receiving):
    receiving.send(tool_span(2, 1), then_wait=10 * SECOND)
    receiving.store.db.execute("INSERT INTO destinations (kind, name) VALUES ('forward', 'ingest')")
    assert "undelivered" in run("prune", "--older-than", "1s", "--yes").stdout


def test_provisional_events_are_replaced_and_never_in_a_feed(home, receiving):
    receiving.send(tool_span(2, 1), then_wait=10 * SECOND)
    assert steps(home) == [(f"{1:032x}", "tool", "search", "success", None)]
    assert receiving.count("outbox") == receiving.count("events WHERE NOT provisional") == 0
    receiving.send(agent_span(1), then_wait=6 * HOUR)
    assert steps(home) == WHOLE
    assert (receiving.count("sessions"), receiving.count("outbox")) == (1, 2)


def test_a_root_that_comes_after_its_trace_was_given_up_takes_nothing_back(home, receiving):
    receiving.send(tool_span(2, 1), then_wait=HOUR + SECOND)
    given_up = query(home, "SELECT id, line FROM events WHERE NOT provisional")
    receiving.send(agent_span(1), tool_span(2, 1))
    assert query(home, "SELECT id, line FROM events ORDER BY id")[:-2] == given_up
    assert receiving.count("outbox") == 2
    run("erase", "--session", "chat", "--yes")
    assert not lines(home)


def test_a_late_child_adds_only_itself(home, receiving):
    receiving.send(agent_span(1), tool_span(2, 1))
    before = query(home, "SELECT id FROM events")
    receiving.send(tool_span(3, 1, "fetch"), then_wait=60 * SECOND)
    assert set(before) < set(query(home, "SELECT id FROM events"))
    assert (receiving.count("events"), receiving.count("outbox")) == (6, 3)


def test_once_spans_are_dropped_a_resend_counts_once_and_a_straggler_finds_its_session(home, receiving):
    receiving.send(agent_span(1), tool_span(2, 1), span(1, trace=9, http__route="/"), then_wait=2 * HOUR)
    assert (receiving.count("held_spans"), receiving.count("traces")) == (0, 1)
    receiving.send(tool_span(2, 1), then_wait=60 * SECOND)
    assert steps(home) == WHOLE
    for number in 3, 4:
        receiving.send(tool_span(number, 1, "late"), then_wait=60 * SECOND)
    assert query(home, "SELECT session_id, tool_calls FROM sessions") == [("chat", 3)]


def test_a_trace_that_never_ends_is_held_in_parts(home, receiving, monkeypatch):
    monkeypatch.setattr(assembly, "MAX_HELD_SPANS", 10)
    for number in range(2, 27):
        receiving.send(tool_span(number, 1), then_wait=60 * SECOND)
    assert receiving.count("held_spans") == 5
    assert query(home, "SELECT tool_calls FROM sessions") == [(25,)]


@pytest.fixture
def in_slices(monkeypatch):
    monkeypatch.setattr(assembly, "LARGE_SPANS", 5)
    monkeypatch.setattr(assembly, "SLICE_SECONDS", 0)


def test_a_large_trace_holds_up_no_other_and_takes_in_what_comes_meanwhile(home, receiving, in_slices):
    receiving.work_briefly(agent_span(1), *[tool_span(number, 1) for number in range(2, 22)])
    receiving.work_briefly(agent_span(1, trace=2, session="other"), tool_span(30, 1))
    assert query(home, "SELECT session_id FROM sessions") == [("other",)]
    receiving.send(then_wait=60 * SECOND)
    receiving.send(then_wait=60 * SECOND)
    assert query(home, "SELECT tool_calls FROM sessions WHERE session_id = 'chat'") == [(21,)]


def test_a_trace_that_is_forgotten_while_it_is_converted_stays_away(home, receiving, in_slices):
    receiving.work_briefly(agent_span(1), *[tool_span(number, 1) for number in range(2, 22)])
    with receiving.store.transaction() as db:
        held_traces.forget(db, [1])
    receiving.send(agent_span(1, trace=2, session="other"))
    assert query(home, "SELECT session_id, tool_calls FROM sessions") == [("other", 0)]


def test_a_large_trace_that_grows_during_each_conversion_is_cut(home, receiving, in_slices, monkeypatch):
    monkeypatch.setattr(assembly, "MAX_HELD_SPANS", 20)
    for number in range(2, 102):
        receiving.clock += 60 * SECOND
        receiving.work_briefly(tool_span(number, 1))
        assert receiving.count("held_spans") < 25
    for _ in range(2):
        receiving.send(then_wait=60 * SECOND)
    assert query(home, "SELECT tool_calls FROM sessions") == [(100,)]


@pytest.mark.parametrize("library", ["framework", "agenteye"])
def test_a_long_history_is_converted_in_a_fraction_of_its_size(home, receiving, monkeypatch, library):
    monkeypatch.setattr(held_spans, "LOADED_BYTES", 10**6)
    chance, messages, size = random.Random(0), [], 0
    for number in range(2, 202):
        messages.append(
            {"role": "user", "parts": [{"type": "text", "content": chance.randbytes(1500).hex()}]}
        )
        prompt = json.dumps(messages)
        size += len(prompt)
        given = {"gen_ai__input__messages": prompt, "gen_ai__conversation__id": "chat"}
        receiving.send(model_span(number, 1, library=library, start=number, end=number + 0.5, **given))
    tracemalloc.start()
    receiving.send(agent_span(1, library=library, end=300))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert query(home, "SELECT model_calls FROM sessions") == [(200,)]
    assert peak < size / 2


@pytest.mark.parametrize("seed", range(6))
def test_one_call_told_by_two_traces_is_one_call(home, tmp_path, receiving, seed):
    spans = [
        agent_span(1),
        model_span(2, 1, start=1, end=3),
        model_span(3, None, trace=2, start=1.1, end=2.9, library="client"),
    ]
    for each in random.Random(seed).sample(spans, 3) + spans:
        receiving.send(each, then_wait=2 * SECOND)
    assert lines(home) == lines(imported(tmp_path, request_of(*spans)))
    assert query(home, "SELECT session_id, model_calls FROM sessions") == [("chat", 1)]


@pytest.mark.parametrize(
    "order", ["call erase twin", "erase call twin", "erase twin call", "twin erase call"]
)
def test_a_client_s_span_of_an_erased_call_goes_too(home, receiving, order):
    spans = {
        "call": model_span(2, 1, start=1, end=3, gen_ai__response__id="r"),
        "twin": model_span(3, None, trace=2, start=1.1, end=2.9, library="client", gen_ai__response__id="r"),
    }
    receiving.send(
        agent_span(1), model_span(4, None, trace=3, library="client", gen_ai__response__id="other")
    )
    for move in order.split():
        if move == "erase":
            run("erase", "--session", "chat", "--yes")
        else:
            receiving.send(spans[move])
    same_id = model_span(5, None, trace=4, start=8, end=9, library="client", gen_ai__response__id="r")
    receiving.send(same_id, then_wait=10 * SECOND)
    assert query(home, "SELECT session_id FROM sessions ORDER BY 1") == [(f"{3:032x}",), (f"{4:032x}",)]


def test_a_trace_that_proves_erased_as_it_arrives_leaves_no_span_to_the_next(home, receiving):
    receiving.send(agent_span(1))
    run("erase", "--session", "chat", "--yes")
    receiving.send(agent_span(1, trace=2), tool_span(2, 1, trace=2))
    assert receiving.count("held_spans") == 0


def test_a_client_s_span_waits_for_a_long_trace_that_rests(home, receiving, monkeypatch):
    monkeypatch.setattr(assembly, "REST_FACTOR", 10**9)
    receiving.send(tool_span(4, 1), then_wait=3 * SECOND)
    twin = model_span(3, None, trace=2, start=1.1, end=2.9, library="client")
    receiving.send(twin, model_span(2, 1, start=1, end=3), then_wait=10 * SECOND)
    receiving.send(agent_span(1), then_wait=60 * SECOND)
    assert query(home, "SELECT session_id, model_calls FROM sessions") == [("chat", 1)]


def test_pruning_a_session_takes_its_held_spans(receiving):
    receiving.send(agent_span(1), agent_span(1, trace=2, session="other"))
    run("prune", "--session", "chat", "--yes")
    assert receiving.count("held_spans") == receiving.count("traces") == 1


def test_a_trace_shows_before_its_root_and_is_sent_on_after_it_across_a_kill(home):
    with Sink() as sink, Ingest() as ingest:
        options = "--otlp", sink.url, "--forward", ingest.url
        with server(*options) as running:
            running.send_spans(tool_span(2, 1))
            wait_for(lambda: "data-row" in running.get("/sessions").data.decode(), "a provisional session")
            assert running.stop() == 0
        assert (sink.count(), ingest.lines) == (0, set())
        with server(*options) as running:
            running.send_spans(tool_span(3, 1, "fetch"))
        with server(*options) as running:
            running.send_spans(agent_span(1))
            assert running.stop() == 0
    assert sorted((each.name, each.parent_span_id) for each in sink.spans()) == [
        ("execute_tool fetch", f"{1:016x}"),
        ("execute_tool search", f"{1:016x}"),
        ("invoke_agent planner", ""),
    ]
    assert sorted(map(bytes.decode, ingest.lines)) == lines(home)


@pytest.mark.parametrize("options", [["--unfinished-after", "1s"], ["--final"]])
def test_a_trace_without_a_root_is_sent_on_when_it_is_given_up(options):
    with Sink() as sink, server("--otlp", sink.url, *options) as running:
        running.send_spans(tool_span(2, 1))
        if "--final" in options:
            assert running.stop() == 0
        assert [each.name for each in sink.wait_for_spans(1)] == ["execute_tool search"]


def test_content_is_kept(home):
    with server() as running:
        running.send_spans(agent_span(1), tool_span(2, 1, gen_ai__tool__call__result="Hauptstraße 5"))
    with agenteye.open(home) as store:
        assert len(store.events(search="Hauptstraße 5")) == 1
