import contextlib
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from agenteye._base.errors import UserError
from agenteye._store.database import Store
from agenteye._store.ingest import health, indexing, storing
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.queries.events import last_event_id
from agenteye._store.retention.pruning import Criteria, prune
from benchmarks.store_conversations import record
from benchmarks.store_events import write_spool
from tests import commands
from tests.backends import wait_for
from tests.commands import COMMAND, refusal, rows, run
from tests.kit import event, has, indexed, jsonl, spool, tool, turn

PEER_EVENTS = Path(__file__).with_name("peer-events.jsonl")


def test_another_sdks_events_of_every_type_load_verbatim(home):
    path = spool(home, PEER_EVENTS.read_bytes())
    assert run("events", "--json").stdout == PEER_EVENTS.read_text()
    minimal, full = rows("sessions")
    has(
        full, session_id="run-001", status="failed", events=15, errors=3, input_tokens=1024, cost_usd=0.006912
    )
    has(minimal, events=15, model_calls=1, cost_usd=None, calls_without_usage=1)
    assert path.exists()


def test_totals_equal_the_generators_tally_across_batches(home, monkeypatch):
    monkeypatch.setattr(indexing, "BATCH_LINES", 300)
    tally = write_spool(home, 5000, per_file=70)
    with indexed(home) as store:
        for name in (
            "events",
            "model_calls",
            "tool_calls",
            "errors",
            "input_tokens",
            "output_tokens",
            "cost_usd",
        ):
            assert store.value(f"SELECT sum({name}) FROM sessions") == pytest.approx(getattr(tally, name))
        assert (
            dict(store.db.execute("SELECT status, count(*) FROM sessions GROUP BY 1").fetchall())
            == tally.statuses
        )


def test_bad_lines_are_kept_and_reported_and_stop_nothing(home):
    start, end = (jsonl([each]) for each in turn(0, 1))
    bad = [b'{"torn": ', b"[1]", b"\xff\xfe", b'{"type": "x"}', start.replace(b"Z", b"").strip()]
    path = spool(home, b"\xef\xbb\xbf" + start + b"\r\n" + b"\r\n".join(bad) + b"\n" + end.strip())
    assert (
        f"Rejected 5 lines, which `agenteye status` lists. The first is {path.name}:3: not JSON"
        in run("sessions").stderr
    )
    (status,) = rows("status")
    has(status, events=2, rejected_lines=5, backlog_files=1, backlog_bytes=path.stat().st_size)
    found = {line["line_number"]: line for line in status["rejected"]}
    has(found[3], source=path.name, line='{"torn":')
    assert [found[4]["reason"], found[5]["line"], found[6]["reason"]] == [
        "not a JSON object",
        r"\xff\xfe",
        "no timestamp, session_id",
    ]
    assert "no time zone" in found[7]["reason"]
    assert f"{path.name}:4: not a JSON object: [1]" in run("status").stdout


def test_reading_recovers_a_killed_writers_events(home):
    program = """
import agenteye, os, signal
agenteye.configure(flush_interval=1000)
agenteye.event.agent_start(session_id="killed", agent_id="a")
os.kill(os.getpid(), signal.SIGKILL)"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert [row["session_id"] for row in rows("sessions")] == ["killed"]


def test_the_store_is_for_its_owner_only(home):
    with indexed(home, turn(0, 1)):
        assert {path.stat().st_mode & 0o777 for path in home.glob("store.db*")} == {0o600}
    assert home.stat().st_mode & 0o777 == 0o700


def test_a_folder_that_does_not_exist_is_named_and_not_made(home):
    assert f"No events in {home}" in run("sessions").stderr
    assert not home.exists()


def make_newer(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


def make_foreign(path):
    path.unlink()
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE theirs (x)")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (make_newer, "newer agenteye"),
        (make_foreign, "not an agenteye store"),
        (lambda path: path.write_bytes(b"junk" * 5000), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (
            lambda path: path.write_bytes(path.read_bytes()[:16384].ljust(path.stat().st_size, b"\xff")),
            "damaged",
        ),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_and_left_alone(home, spoil, cause):
    indexed(home, turn(0, 1)).close()
    spool(home, turn(2, 3))
    spoil(home / "store.db")
    before = (home / "store.db").read_bytes()
    assert cause in refusal("sessions")
    assert (home / "store.db").read_bytes() == before


def test_commands_that_start_together_index_each_event_once(home):
    tally = write_spool(home, 3000, per_file=50)
    query = [*COMMAND, "sql", "SELECT count(*), (SELECT sum(events) FROM sessions) FROM events", "--csv"]
    readers = [subprocess.Popen(query, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert {reader.communicate()[0].split()[-1] for reader in readers} == {f"{tally.events},{tally.events}"}


def test_take_names_only_files_whose_content_is_stored(home):
    seen = spool(home, turn(0, 1))
    with indexed(home) as store:
        seen.write_bytes(jsonl(turn(2, 3, goal="another file of the same name")))
        later = spool(home, turn(4, 5))
        (home / "events" / "folder.jsonl").mkdir()
        first = Indexer(store).take(max_bytes=1)
        assert (first.files, first.events, first.more) == ([seen], 2, True)
        rest = Indexer(store).take()
        assert (rest.files, rest.events, list(rest.unreadable)) == ([seen, later], 2, ["folder.jsonl"])


def test_a_file_written_by_hand_is_read_again_when_it_grows(home):
    path = spool(home, b"").rename(home / "events" / "mine.jsonl")
    for count in 1, 2:
        path.write_bytes(jsonl(turn(0, 1)[:count]))
        with indexed(home) as store:
            assert health.overview(store)["events"] == count


def test_event_and_outbox_ids_are_never_reused(home):
    with indexed(home, tool(0, 1)) as store:
        event_id, record = last_event_id(store), store.value("SELECT max(id) FROM outbox")
        prune(store, Criteria(sessions=["s"]))
    with indexed(home, tool(2, 3)) as store:
        assert store.value("SELECT min(id) FROM events") > event_id
        assert store.value("SELECT min(id) FROM outbox") > record


def test_imports_stay_out_of_the_outbox_until_the_spool_has_them_too(home):
    events = tool(0, 1)
    with Store(home) as store:
        Indexer(store).add_imported([("file", [jsonl([*events, event(2, "error")]).splitlines()])])
        assert store.value("SELECT count(*) FROM outbox") == 0
    with indexed(home, events) as store:
        assert [flag for (flag,) in store.db.execute("SELECT imported FROM events ORDER BY timestamp")] == [
            0,
            0,
            1,
        ]
        assert store.value("SELECT count(*) FROM outbox WHERE opener AND closer") == 1
        assert store.value("SELECT tool_calls FROM sessions") == 1


def test_lines_that_another_program_appends_are_read_even_if_half_written_at_first(home):
    path = spool(home, b"").rename(home / "events" / "mine.jsonl")
    os.utime(path.parent, (0, 0))  # Long unchanged, as appending leaves it.
    data = jsonl([*turn(0, 1), *turn(2, 3)])
    with Store(home) as store, path.open("ab", buffering=0) as file:
        indexer = Indexer(store)
        for start in range(0, len(data), 50):
            file.write(data[start : start + 50])
            assert indexer.refresh().lines <= 2
            is_whole = data[: start + 50].endswith((b"}", b"\n"))
            assert Indexer(store).take().files == [path] * is_whole
        has(health.overview(store), events=4, rejected_lines=0)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces this limit")
def test_a_line_that_memory_is_too_short_for_waits_and_costs_no_other_file(home):
    spool(home, [event(0, "note", text="y" * 20_000_000)])
    spool(home, turn(0, 1, session="small"))
    limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (200 * 2**20,) * 2)
    done = run("sessions", preexec_fn=limit)
    assert "there is not enough memory" in done.stderr
    assert "small" in done.stdout
    has(rows("status")[0], events=3, rejected_lines=0)


def test_a_full_disk_is_named_and_nothing_is_half_stored(home):
    spool(home, [event(0, "note", text=os.urandom(100_000).hex())])
    with pytest.raises(UserError, match="its disk is full"), Store(home) as store:  # noqa: PT012
        store.db.execute("PRAGMA max_page_count = 1")
        Indexer(store).refresh()
    has(rows("status")[0], events=1)


def test_a_collector_that_is_killed_at_any_moment_loses_nothing(home):
    dice = random.Random(1)
    record(home.with_name("source"), "coding agent", sessions=2, calls=40)
    lines = b"".join(map(Path.read_bytes, sorted(home.parent.glob("source/events/*.jsonl")))).splitlines(True)
    for start in range(0, len(lines), 54):
        with commands.start("collect", "--local") as collector:
            first, *_ = [spool(home, line) for line in lines[start : start + 27]]
            wait_for(lambda first=first: not first.exists(), "the collector to take a file")
            for line in lines[start + 27 : start + 54]:
                spool(home, line)
            time.sleep(dice.random() / 4)
            collector.kill()
    assert run("events", "--json", "--limit", 0).stdout.encode() == b"".join(lines)


def test_events_past_the_limit_for_one_instant_are_kept_as_rejected_and_the_session_goes_on(
    home, monkeypatch
):
    monkeypatch.setattr(storing, "MAX_AT_ONE_TIME", 3)
    files = [[event(1, "note", number=number)] for number in range(5)]
    with indexed(home, *files, [event(2, "note")]) as store:
        has(health.overview(store), events=4, rejected_lines=2)
        assert "with this timestamp" in health.rejected_lines(store)[0]["reason"]


def test_an_sqlite_that_is_too_old_is_named_with_a_way_out(home, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")
    with pytest.raises(UserError, match=r"SQLite 3\.26\.0, and reading needs 3\.34 .* conda-forge"):
        indexed(home)
    assert not home.exists()
