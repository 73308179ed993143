"""The spool, the store and the disk."""

import shutil
import subprocess
import sys
import threading

import pytest

from agenteye._store.database import Store
from tests.backends import Sink, free_port, wait_for
from tests.collector.rig import (
    Ingest,
    collector,
    destinations,
    line,
    once,
    publish,
    record_tools,
    spool,
    spool_lines,
    stored_sessions,
    tools,
)
from tests.commands import run

DAY = 86400


def old_call(session, **fields):
    call = {"tool_name": session, "tool_call_id": "1"}
    return line("tool_use", 20 * DAY, session, **call, **fields), line(
        "tool_result", 20 * DAY, session, **call
    )


def test_local_keeps_everything_and_sends_nothing(home):
    publish(home, *old_call("old"), b'{"torn": ')
    with Ingest() as ingest:
        assert "Kept 1 line that cannot be read" in once("--local", AGENTEYE_URL=ingest.url)
    assert (spool(home), stored_sessions(home), ingest.requests) == ([], {"old"}, [])


def test_files_that_a_reader_indexed_first_are_removed_and_sent(home):
    record_tools("a")
    assert run("sessions").returncode == 0
    with Sink() as sink:
        once("--otlp", sink.url)
    assert (spool(home), tools(sink)) == ([], ["a"])


def test_the_events_of_a_killed_writer_are_sent():
    writer = """if True:
        import os, agenteye
        agenteye.configure(flush_interval=600)
        agenteye.event.human_pause(session_id="s", agent_id="a")
        os.kill(os.getpid(), 9)"""
    with Sink() as sink, collector("--otlp", sink.url):
        subprocess.run([sys.executable, "-c", writer])
        assert [span.name for span in sink.wait_for_spans(1)] == ["human_pause"]


def test_a_file_that_cannot_be_read_is_reported_and_holds_up_nothing(home):
    record_tools("a")
    (home / "events" / "a-folder.jsonl").mkdir()
    with Sink() as sink:
        log = once("--otlp", sink.url, expect=1)
    assert "a-folder.jsonl: Is a directory" in log
    assert "the spool has 1 file" in log
    assert tools(sink) == ["a"]


def test_a_drain_that_cannot_reach_the_store_fails_on_time(home):
    with collector("--local", "--final", "--drain-timeout", 1) as running, Store(home) as store:
        record_tools("a")
        wait_for(lambda: not spool(home), "the spool to empty")
        with store.transaction():
            record_tools("b")
            assert running.stop() == 1
        assert "the spool is not all stored" in running.log
    assert len(spool_lines(home)) == 2


def test_a_second_collector_says_so_and_exits(home):
    with collector("--local"):
        assert f"Another collector is running on {home}" in once("--local", expect=1)
    once("--local")


def test_no_file_is_taken_into_a_store_that_was_deleted(home):
    with collector("--local") as running:
        record_tools("a")
        wait_for(lambda: not spool(home), "the spool to empty")
        for path in home.glob("store.db*"):
            path.unlink()
        record_tools("b")
        assert running.process.wait(60) == 1
        assert "was removed or replaced" in running.log
    assert len(spool_lines(home)) == 2


def test_retention_deletes_only_what_every_destination_has_had(home):
    publish(
        home, *old_call("old"), *old_call("poison"), line("human_wait", 20 * DAY, "waiting", input_id="q")
    )
    record_tools("new", session="new")
    everything = {"old", "poison", "waiting", "new"}
    port = free_port()
    with Ingest() as ingest:
        flags = "--otlp", f"http://127.0.0.1:{port}", "--forward", ingest.url, "--keep", "14d"
        with collector(*flags):
            wait_for(lambda: len(ingest.lines) == 7, "the events")
        assert "Keeping 2 sessions past the limit" in once("--local", "--keep", "14d")
        assert stored_sessions(home) == everything
        with Sink(lambda _, body: b"poison" in body and (400, {}, b""), port=port) as sink:
            assert f"Deleted 1 span that {sink.url}/v1/traces had refused" in once(*flags)
    assert (tools(sink), stored_sessions(home)) == (["new", "old"], {"waiting", "new"})
    once(*flags, "--retry-rejected")


def test_max_size_keeps_the_newest_and_spares_an_open_span(home):
    publish(home, line("agent_start", 60, "open"))
    for number in range(50):
        record_tools(f"tool{number}", session=f"s{number}", input={"text": "x" * 100_000})
    with Sink() as sink:
        once("--otlp", sink.url, "--max-size", "2MB")
    assert sink.count() == 50
    assert stored_sessions(home) >= {"open", "s49"}
    assert (home / "store.db").stat().st_size <= 2_000_000


def test_a_retired_destination_is_waited_for_until_it_is_forgotten(home):
    publish(home, *old_call("old"))
    url = f"http://127.0.0.1:{free_port()}"
    with collector("--otlp", url):
        wait_for(lambda: not spool(home), "the spool to empty")
        assert "A collector is sending" in run("collect", "--forget", url, status=1).stderr
    with collector("--local", "--keep", "14d") as running:
        running.wait_for_log(f"(1 span) is kept until --forget {url}/v1/traces")
        running.wait_for_log("Keeping 1 session")
        assert "--forget" in destinations(home)[0]["last_error"]
        assert "had yet to get 1 span" in run("collect", "--forget", url).stdout
        assert running.stop() == 0
    assert (destinations(home), stored_sessions(home)) == ([], set())


@pytest.mark.parametrize("force", [False, True])
def test_a_prune_during_delivery_skips_nothing_that_it_spared(home, force):
    arrived, release = threading.Event(), threading.Event()

    def hold(*_):
        arrived.set()
        release.wait(100)

    publish(home, *old_call("first"))
    with Sink(hold) as sink, collector("--otlp", sink.url, OTEL_EXPORTER_OTLP_TIMEOUT="200") as running:
        assert arrived.wait(60)
        publish(home, *old_call("second"))
        wait_for(lambda: not spool(home), "the spool to empty")
        run("prune", "--older-than", "1d", "--yes", *["--force"] * force)
        assert stored_sessions(home) == (set() if force else {"first", "second"})
        record_tools("third")
        release.set()
        assert running.stop() == 0
    assert tools(sink) == (["first", "third"] if force else ["first", "second", "third"])


def test_a_full_disk_loses_nothing(small_disk, tmp_path):
    disk, enter = small_disk
    lines = [line("note", session=f"s{number}", text="x" * 2000) for number in range(300)]
    up = False
    with (
        Ingest(lambda *_: not up and (503, {}, b"")) as ingest,
        collector("--forward", ingest.url, "--home", tmp_path, inside=enter) as running,
    ):
        publish(disk, *lines[:10])
        running.wait_for_log("HTTP 503")
        publish(disk / "later", *lines[10:])
        with (disk / "filler").open("wb", buffering=0) as filler:
            filler.write(bytes(4 << 20))  # As much as fits.
        assert shutil.disk_usage(disk).free == 0
        for path in spool(disk / "later"):
            path.rename(disk / "events" / path.name)
        running.wait_for_log("Cannot store events (its disk is full)")
        up = True
        wait_for(lambda: ingest.lines == set(lines[:10]), "what was stored before")
        running.wait_for_log("The disk is running low")  # Emptying the log has freed a little.
        assert spool_lines(disk) == lines[10:]

        (disk / "filler").unlink()
        assert running.stop() == 0
    assert (ingest.lines, spool(disk)) == (set(lines), [])
