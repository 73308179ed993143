import json
import tracemalloc

import pytest

from agenteye._store.database import Store
from agenteye._store.ingest import importing, indexing
from agenteye._store.ingest.importing import Import
from tests.commands import refusal, rows, run
from tests.kit import event, has, indexed, jsonl, session, spool, tool, turn

EVENTS = turn(0, 3, goal="Grüße") + tool(1, 2)
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in EVENTS)


def otlp(span_id):
    attributes = {
        "gen_ai.operation.name": {"stringValue": "chat"},
        "gen_ai.request.model": {"stringValue": "gpt-4o"},
        "gen_ai.usage.input_tokens": {"intValue": "1000"},
        "gen_ai.usage.output_tokens": {"intValue": 100},
        "gen_ai.input.messages": {
            "stringValue": '[{"role": "user", "parts": [{"type": "text", "content": "private"}]}]'
        },
    }
    start = 1_775_001_600 * 10**9 + int(span_id) * 10**10
    span = {"traceId": "a" * 32, "spanId": span_id * 16, "name": "chat"}
    span |= {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 10**9)}
    span["attributes"] = [{"key": key, "value": value} for key, value in attributes.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def imported(home, data):
    path = home.with_name("file.json")
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    with Store(home) as store:
        job = Import(store, content=False)
        return job.run([path]), job.refused


def test_export_then_import_gives_the_same_session_and_twice_changes_nothing(home, tmp_path):
    spool(home, LINES.encode())
    exported = run("export", "s").stdout
    assert sorted(exported.splitlines()) == sorted(LINES.splitlines())
    assert run("import", "-", "--home", tmp_path, stdin=exported).stdout == "Imported 4 events from 1 file.\n"
    assert (
        "0 events from 1 file; 4 already stored"
        in run("import", "-", "--home", tmp_path, stdin=exported).stdout
    )
    assert rows("sessions", "--home", tmp_path) == rows("sessions")


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode("utf-8-sig"),
        LINES.replace("\n", "\r\n").encode("utf-16"),
        LINES.replace("\n", "\r"),
        "\n \n" + LINES.replace("\n", "\n\n").rstrip(),
        LINES.replace("Z", "+00:00").replace("T", " "),
        json.dumps(EVENTS),
        json.dumps(EVENTS, indent=2),
        "[\n" + ",\n".join(LINES.splitlines()) + "\n]",
        "\n".join(json.dumps(each, indent=2) for each in EVENTS),
    ],
    ids=["BOM", "UTF-16", "CR", "blank lines", "offset", "array", "indented array", "array of lines", "jq"],
)
def test_events_as_people_save_them(home, data):
    result, refused = imported(home, data)
    assert (result.events, result.rejected, refused) == (4, 0, [])
    has(session(home), goal="Grüße", duration_ms=3000, tool_calls=1, started_at=EVENTS[0]["timestamp"])


@pytest.mark.parametrize(
    "form", [jsonl, json.dumps, lambda documents: "".join(json.dumps(each, indent=1) for each in documents)]
)
def test_otlp_documents_in_each_form(home, form):
    data = form([otlp("1"), otlp("2")])
    assert imported(home, data)[0].events == 4
    assert imported(home, data)[0].events == 0
    has(session(home), model_calls=2, input_tokens=2000, cost_usd=0.007)


def test_spans_keep_their_content_only_when_asked(home, tmp_path):
    path = tmp_path / "spans.json"
    path.write_text(json.dumps(otlp("1")))
    assert "--content" in run("import", path).stderr
    assert "--content" in run("show", "last").stdout
    assert "private" not in run("export", "last").stdout
    before = rows("sessions")
    for again in ["--content"], []:
        run("import", path, *again)
        assert "user: private" in run("show", "last", "--transcript").stdout
        assert rows("sessions") == before


def test_an_event_that_is_part_of_a_stored_one_adds_nothing_but_another_at_its_instant_does(home):
    full = EVENTS[0] | {"trace_id": "a" * 32, "span_id": "1" * 16}
    bare = {name: value for name, value in full.items() if name != "goal"}
    for each, stored in (bare, 1), (full, 1), (bare, 1), (full | {"goal": "another"}, 2):
        imported(home, jsonl([each]))
        has(session(home), events=stored)


@pytest.mark.parametrize("spooled_first", [True, False])
def test_an_event_that_another_json_writer_saved_again_is_the_same_event(home, spooled_first):
    events = [each | {"share": 1.0} for each in EVENTS]
    saved_again = json.dumps([dict(sorted(each.items())) | {"share": 1} for each in events] * 2, indent=2)
    if not spooled_first:
        assert imported(home, saved_again)[0].events == 4
    indexed(home, events).close()
    assert imported(home, saved_again)[0].events == 0
    assert sorted(run("export", "s").stdout.encode().splitlines()) == sorted(jsonl(events).splitlines())
    assert imported(home, jsonl([events[0] | {"share": True}]))[0].events == 1


def test_long_requests_are_told_apart_and_read_by_their_messages(home):
    def request(question):
        messages = [{"role": "user", "content": question}] + [{"role": "assistant", "content": "x" * 99}] * 60
        return event(1, "model_request", messages=messages)

    events = [event(0, "agent_start"), request("A refund?"), request("B refund?")]
    assert imported(home, jsonl(events[:2]))[0].events == 2
    with Store(home) as store:  # With both requests, nothing would show which is the user's.
        assert store.value("SELECT input FROM turns") == "A refund?"
    assert imported(home, jsonl(events))[0].events == 1
    assert imported(home, json.dumps(events, sort_keys=True, separators=(",", ":")))[0].events == 0


def test_a_large_array_takes_a_few_times_its_size_in_memory(home, tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "BATCH_LINES", 100)
    monkeypatch.setattr(importing, "READ_BYTES", 10_000)
    events = [event(number, "note", session=f"s{number // 500}", text="😀") for number in range(10_000)]
    (tmp_path / "all.json").write_text(json.dumps(events, ensure_ascii=False), encoding="utf-8")
    with Store(home) as store:
        tracemalloc.start()
        try:
            assert Import(store, content=False).run([tmp_path / "all.json"]).events == len(events)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 6 * (tmp_path / "all.json").stat().st_size


def test_a_torn_first_line_is_kept_once_and_the_rest_load(home):
    for new in 4, 0:
        result, refused = imported(home, '{"timestamp": "20\n' + LINES)
        assert (result.events, refused) == (new, [])
        assert "file.json:1: not JSON" in result.first_rejection
    assert rows("status")[0]["rejected_lines"] == 1


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a,b\n1,2\n", "neither events nor spans"),
        (b"\x1f\x8b\x08\x00\xff\xfe", "gzip data is damaged"),
        ('{"name": "package"}', "no timestamp, session_id, type"),
        (LINES.replace("Z", ""), "no time zone"),
        (json.dumps(otlp("1"), indent=1)[:200], "not JSON"),
        ('{"resourceSpans": 5}', "document 1 is not OTLP/JSON"),
        ('{"resourceSpans": []}', "none of its 0 spans"),
        (json.dumps(EVENTS[0] | {"score": float("nan")}), "near 'NaN}'"),
        ("[" * 100_000, "not JSON"),
        (json.dumps(EVENTS)[:-1], "its array does not end"),
    ],
    ids=["CSV", "gzip", "other JSON", "local times", "cut", "bad OTLP", "no spans", "NaN", "deep", "open"],
)
def test_a_file_with_nothing_to_import_is_refused_with_the_cause(home, data, cause):
    result, (message,) = imported(home, data)
    assert cause in message
    assert (result.events, result.rejected) == (0, 0)


def test_a_document_past_the_limit_is_refused(home, monkeypatch):
    monkeypatch.setattr(importing, "MAX_DOCUMENT", 500)
    assert "split the file" in imported(home, json.dumps(EVENTS))[1][0]


def test_a_missing_file_does_not_stop_the_others(home, tmp_path):
    (tmp_path / "good.jsonl").write_text(LINES, encoding="utf-8")
    assert "missing.jsonl: No such file" in refusal(
        "import", tmp_path / "missing.jsonl", tmp_path / "good.jsonl"
    )
    has(session(home), events=4)
