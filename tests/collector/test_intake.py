"""Taking a backlog of files, one step at a time."""

import itertools
import os
import time
from pathlib import Path

import pytest

from agenteye._collector.intake import Intake
from agenteye._store.database import Store
from agenteye._store.destinations import outbox
from agenteye._store.ingest import indexing
from tests.collector.rig import line, once, publish, spool
from tests.commands import python, run

FILES = 50


@pytest.fixture
def store(home, monkeypatch):
    monkeypatch.setattr(indexing, "BATCH_FILES", 5)
    monkeypatch.setattr("agenteye._collector.intake.FILES_PER_REMOVER", 2)
    for number in range(FILES):
        publish(home, line("agent_start", session=str(number)))
    with Store(home) as store:
        yield store


def drain(store):
    """Return how many steps it took."""
    intake = Intake(store, 10**12)
    return next(step for step in range(1, FILES) if intake.step(last=True, final=False))


def watch_listings(monkeypatch, store, change=lambda names: names):
    listings, listdir = [], os.listdir

    def watched(path):
        names = listdir(path)
        if path == store.events_dir:
            listings.append(names := names if listings else change(names))
        return names

    monkeypatch.setattr(os, "listdir", watched)
    return listings


def test_the_spool_is_not_listed_for_each_batch(home, store, monkeypatch):
    listings = watch_listings(monkeypatch, store)
    assert drain(store) >= FILES / 5
    assert sum(map(len, listings)) <= 2 * FILES
    assert spool(home) == []


def test_a_file_that_a_listing_misses_is_still_taken_in_its_turn(store, monkeypatch):
    watch_listings(monkeypatch, store, lambda names: sorted(names)[1:])
    drain(store)
    sessions = [row["session_id"] for row in store.rows("SELECT session_id FROM events ORDER BY id")]
    assert sessions == list(map(str, range(FILES)))


def test_a_backlog_that_cannot_be_removed_is_stored_and_the_drain_ends(store, monkeypatch, logged_warnings):
    def refuse(path, missing_ok):
        if path.suffix == ".jsonl":
            raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "unlink", refuse)
    drain(store)
    assert store.value("SELECT count(*) FROM events") == FILES
    assert "Cannot remove" in logged_warnings[0]


def test_an_unreadable_file_in_a_backlog_is_reported_once(store, logged_warnings):
    (store.events_dir / "a-folder.jsonl").mkdir()
    drain(store)
    assert ["Cannot read" in message for message in logged_warnings] == [True]


def test_a_costly_look_at_the_open_spans_is_not_repeated_at_each_poll_but_ends_a_drain(store, monkeypatch):
    sweeps = []
    monkeypatch.setattr(outbox, "add_incomplete", lambda _store, **limits: sweeps.append(limits["final"]))
    monkeypatch.setattr(time, "thread_time_ns", itertools.count(step=60 * 10**9).__next__)
    intake = Intake(store, 10**12)
    for _ in range(FILES):
        intake.step(last=False, final=False)
    intake.step(last=True, final=True)
    assert sweeps == [False, True]


def test_local_once_outlasts_the_default_drain_timeout_but_not_a_given_one(home):
    publish(home, *(line("agent_start", session=f"s{number}") for number in range(5000)))
    assert (
        "raise --drain-timeout" in run("collect", "--local", "--once", "--drain-timeout", 0, status=1).stderr
    )
    program = """
import agenteye.__main__, agenteye._cli.commands.collect as collect
collect.DRAIN_SECONDS = 0
agenteye.__main__.main()"""
    python("-c", program, "collect", "--local", "--once")
    assert not spool(home)


def test_a_collector_that_sends_nothing_does_not_load_http():
    log = once("--local", PYTHONPROFILEIMPORTTIME="1")
    assert "agenteye._collector.intake" in log
    assert "urllib3" not in log
