"""`agenteye.open()` as a notebook or a test uses it."""

import dataclasses
import shutil
import sqlite3
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pandas
import polars
import pytest

import agenteye
from agenteye._model.rows import column_names
from agenteye.read import EventRow, ScoreRow, SessionRow, SpanRow, TurnRow, UserError
from tests.commands import COMMAND, python, rows
from tests.kit import DAY, NOW, START, event, has, model, spool, tool, turn

LISTS = ["sessions", "turns", "spans", "events", "stats", "waiting", "errors", "scores"]


def mixed_run(number):
    """Later sessions have fields and scores that the first hundred lack, or hold as another type."""
    late = number > 120
    own = {
        "session": f"s{number}",
        "release": "beta" if late else number % 2,
        **({"late": True} if late else {}),
    }
    wait = {
        "input_id": "ok",
        "prompt": {"refund": 1} if late else "Refund?",
        "options": [1, "no"] if late else None,
    }
    return [
        *turn(number, number + 0.9, goal="Refund", **own),
        *model(number + 0.1, number + 0.2, "gpt-4o" if late else "unheard-of", **own),
        *tool(number + 0.3, number + 0.4, result={"error": f"no order {number}"}, **own),
        event(number + 0.5, "human_wait", **wait, **own),
        event(number + 1, "score", name="tone" if late else "helpful", value="warm" if late else 0.5, **own),
        *([event(number + 1, "score", name="thumbs", value=True, **own)] if late else []),
    ]


@pytest.fixture
def store(home):
    spool(home, [each for number in range(130) for each in mixed_run(number)])
    with agenteye.open(home) as store:
        yield store


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.parametrize("library", [pandas, polars])
def test_a_list_of_rows_makes_a_data_frame(store, library, name):
    found = getattr(store, name)()
    frame = library.DataFrame(found)
    assert list(frame.columns) == [field.name for field in dataclasses.fields(found[0])]
    assert len(frame) == len(found)
    assert len(library.DataFrame(getattr(store, name)(environment="none"))) == 0


@pytest.mark.parametrize("library", [pandas, polars])
def test_a_data_frame_loses_no_field_that_comes_late_or_changes_its_type(store, library):
    frame = library.DataFrame(store.sessions(reverse=True))
    assert list(frame["fields"])[-1] == {"release": "beta", "late": True}
    assert list(frame["scores"])[-1]["thumbs"] == 1


@pytest.mark.parametrize("library", [pandas, polars])
def test_groups_and_queries_make_data_frames(store, library):
    frame = library.DataFrame(store.stats(by=["release", "day"]))
    assert list(frame.columns)[:3] == ["release", "day", "calls"]
    assert set(frame["release"]) == {"0", "1", "beta"}
    frame = library.DataFrame(store.sql("SELECT kind, count(*) AS n FROM spans WHERE kind = ?", ["tool"]))
    assert list(frame["n"]) == [130]


@pytest.mark.parametrize("name", ["sessions", "turns", "stats", "errors"])
def test_rows_are_what_the_commands_print(store, name):
    assert [dataclasses.asdict(row) for row in getattr(store, name)()] == rows(name, "--limit", 0)


@pytest.mark.parametrize(
    ("view", "row_type"),
    [
        ("sessions", SessionRow),
        ("turns", TurnRow),
        ("spans", SpanRow),
        ("events", EventRow),
        ("scores", ScoreRow),
    ],
)
def test_rows_have_the_columns_of_the_views(store, view, row_type):
    columns = [name for name in column_names(row_type) if name != "comments"]
    assert list(store.sql(f"SELECT * FROM {view} LIMIT 1")[0]) == columns


def test_a_group_whose_name_python_cannot_spell(home):
    spool(home, tool(1, 2, **{"app.tier": "gold", "class": "a", "day": "Monday", "calls": "many"}))
    (row,) = agenteye.open().stats(by="app.tier,class,field:day,calls")
    assert (row.app_tier, row.field_class, row.field_day, row.field_calls) == ("gold", "a", "Monday", "many")
    assert row.group["app.tier"] == "gold"
    assert agenteye.open().spans(group=row.group)[0].name == "search"


def test_filters_take_what_python_has_at_hand(home):
    id_ = uuid.uuid4()
    spool(
        home, turn(0, 1, session=str(id_), tier=2, beta=True) + turn(NOW - 60, NOW - 50, session="7", tier=3)
    )
    store, moment = agenteye.open(), datetime.fromtimestamp(START + DAY, UTC)

    def found(**filters):
        return [session.session_id for session in store.sessions(**filters)]

    for recent in moment, moment.replace(tzinfo=None), moment.date(), timedelta(hours=1), "1h", "yesterday":
        assert found(since=recent) == ["7"]
    assert (
        found(session=7) == found(session={"7"}) == found(where="tier>2") == found(where={"tier": 3}) == ["7"]
    )
    assert found(session=id_) == found(where={"beta": True, "tier": [1, 2]}) == [str(id_)]
    assert found(session=[]) == found(until=date(2020, 1, 1)) == found(limit=0) == []
    assert len(found(session=None, where=None, since=None)) == len(found(session=[id_, *range(40_000)])) == 2
    with pytest.raises(TypeError, match="'tier' is not a filter"):
        found(tier=3)
    with pytest.raises(TypeError, match="A time is"):
        found(since=3600)
    with pytest.raises(UserError, match="not a status"):
        found(status="done")


def test_one_reader_follows_a_folder_through_its_life(home):
    store = agenteye.open()
    assert store.sessions() == []
    assert not home.exists()
    spool(home, turn(0, 1, session="first"))
    assert len(store.sessions()) == 1
    spool(home, turn(2, 3, session="second"))
    assert len(store.turns()) == 2
    shutil.rmtree(home)
    spool(home, turn(0, 1, session="anew"))
    assert [step.session_id for step in store.tree("last")] == ["anew"]


def test_the_judging_loop_needs_no_flush(tmp_path):
    agenteye.configure(base_dir=tmp_path / "elsewhere")
    question, answer = "Where is my order? " * 100, "It has shipped. " * 100
    for _ in range(2):
        with (
            agenteye.agent("support"),
            agenteye.model("gpt-4o", messages=[{"role": "user", "content": question}]) as call,
        ):
            call.response(answer)
    store = agenteye.open()
    for done, each in enumerate(store.turns(since="1d", unscored="helpful"), 1):
        assert (each.input.strip(), each.output.strip()) == (question.strip(), answer.strip())
        agenteye.score("helpful", done / 4, session_id=each.session_id, span_id=each.span_id)
        assert len(store.turns(unscored="helpful")) == 2 - done
    assert [each.scores for each in store.turns(sort="helpful")] == [{"helpful": 0.5}, {"helpful": 0.25}]


def test_threads_may_share_a_reader(home):
    store, counts = agenteye.open(), []

    def add_and_read(number):
        spool(home, turn(0, 1, session=f"s{number}"))
        counts.append(len(store.turns(session=f"s{number}")) + len(store.sql("SELECT 1")))

    threads = [threading.Thread(target=add_and_read, args=[number]) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == [2] * 8


def test_threads_may_share_an_iterator_while_others_query(home):
    spool(home, [each for number in range(1000) for each in tool(number, number + 1, call=str(number))])
    store = agenteye.open()
    spans, rows = store.iter_spans(), store.iter_sql("SELECT id FROM spans")
    first = next(rows).id  # Its cursor is open from here on.

    def read_some(_):
        assert store.stats([])[0].calls == store.sql("SELECT count(*) AS n FROM spans")[0].n == 1000
        return [span.id for span in spans]

    with ThreadPoolExecutor(4) as pool:
        ids = [id_ for some in pool.map(read_some, range(8)) for id_ in some]
    assert sorted(ids) == sorted([first, *(row.id for row in rows)])


def test_the_start_of_an_id_finds_only_a_random_one(home):
    trace_id, random_uuid = "4bf92f3577b34da6a3ce929d0e0e4736", "9f1c2d3e-aaaa-4bbb-8ccc-1234567890ab"
    timed_uuid, counted = "0190a1b2-c3d4-7e5f-8a6b-1234567890ab", "1234567890123456"
    for id_ in trace_id, random_uuid, timed_uuid, counted, "customer-17":
        spool(home, turn(0, 1, session=id_))
    store = agenteye.open()
    for id_ in trace_id, random_uuid:
        assert store.session(id_[:6]).session_id == id_
    for start, id_ in (
        ("customer-1", "customer-17"),
        (timed_uuid[:8], timed_uuid),
        (counted[:8], counted),
        ("4b", trace_id),
    ):
        with pytest.raises(UserError, match=f"no session '{start}'.* Did you mean '{id_}'"):
            store.transcript(start)


def test_a_tree_reads_the_same_in_pages(home):
    calls = [each for n in range(450) for each in tool(1 + n // 2, 1.5 + n // 2, call=str(n))]
    spool(home, turn(0, 999) + calls + turn(500, 501, agent="b", parent_id="a") + turn(1000, 1001))
    store = agenteye.open()
    whole = store.tree("s")
    assert [(row.depth, row.is_last_child) for row in whole] == [
        (0, False),
        *[(1, False)] * 450,
        (1, True),
        (0, True),
    ]
    assert [row for start in range(0, 500, 70) for row in store.tree("s", limit=70, offset=start)] == whole
    has(store.step("s", whole[1].closer_id).closer, type="tool_result")


def test_a_paused_export_holds_up_no_checkpoint(home):
    spool(home, [event(number, "note", text=str(number) * 100) for number in range(3000)])
    with subprocess.Popen([*COMMAND, "export", "s"], stdout=subprocess.PIPE) as export:
        export.stdout.readline()  # It goes on until the pipe is full.
        spool(home, turn(0, 1, session="later"))
        assert len(agenteye.open().sessions()) == 2
        busy, _, _ = (
            sqlite3.connect(home / "store.db", timeout=20)
            .execute("PRAGMA wal_checkpoint(TRUNCATE)")
            .fetchone()
        )
        assert not busy
        assert len(export.stdout.readlines()) == 2999


def test_reading_is_loaded_only_when_it_is_used():
    python("-c", "import agenteye, sys; assert not {'agenteye.read', 'sqlite3'} & set(sys.modules)")
    python("-c", "from agenteye import *; import builtins; assert open is builtins.open")


@pytest.mark.parametrize("module", ["zstandard", "genai_prices"])
def test_a_missing_extra_is_named(module):
    program = f"import sys, agenteye; sys.modules['{module}'] = None; agenteye.open()"
    assert "pip install 'agenteye[cli]'" in python("-c", program, status=1).stderr
