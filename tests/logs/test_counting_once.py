"""However logs grow, are copied or come again, each step is stored once, and what was deleted stays so."""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

import agenteye
from agenteye._store.database import Store
from agenteye._store.ingest.log_import import LogImport
from tests.audit.test_seals import Audit
from tests.commands import COMMAND, command, rows, run
from tests.logs.made_up import ONE, THREE, TWO, Claude, Codex, call, text

KEY = "sk-ant-api03-" + "Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1Jk0Lm" * 2


def calls():
    return {
        row["session_id"]: (row["turns"], row["model_calls"], row["tool_calls"]) for row in rows("sessions")
    }


def lines(home):
    with agenteye.open(home) as store:
        return sorted(row["line"] for row in store.sql("SELECT line FROM events"))


def eventful(tool, folder):
    if tool is Codex:
        return Codex(folder).turn("One").prompt("Two").say("Cut").event("turn_aborted").turn("Three")
    log = Claude(folder).turn("One").user("<command-name>/go</command-name>").user("Go.", isMeta=True)
    log.reply(text("First,"), call("a"), call("b")).result("a", "A").result("b", "B").reply(text("Done."))
    log.user("Not yet.", isMeta=True).reply(text("Now done."))
    return log.user("<task-notification/>").reply(text("Noted."), stop=None).turn("Three")


@pytest.mark.parametrize("tool", [Claude, Codex])
def test_a_log_that_grows_by_any_steps_ends_as_if_imported_whole_and_its_seals_hold(
    folder, home, tmp_path, tool
):
    log, audit, sizes = eventful(tool, folder), Audit(tmp_path, home), random.Random(1)
    with Store(home, create=True) as store:
        job = LogImport(store, content=True, mask=False)
        for step, size in enumerate(range(0, len(log.data()), 150)):
            log.save(size + sizes.randrange(150))
            assert not job.run([folder]).unread
            if step % 12 == 5:
                audit.seal()
    command("import", log.save().path)
    command("import", folder, "--home", tmp_path / "whole")
    assert lines(home) == lines(tmp_path / "whole")
    figures = "turns", "model_calls", "cost_usd", "status", "events"
    (grown,), (whole,) = rows("sessions"), rows("sessions", "--home", tmp_path / "whole")
    assert [grown[name] for name in figures] == pytest.approx([whole[name] for name in figures])
    assert "0 new events from 1 log" in command("import", folder)
    audit.verify()


def test_the_end_of_a_log_is_provisional_until_it_has_been_quiet(folder):
    log, query = (
        Claude(folder).turn("One").save(),
        "SELECT sum(provisional) AS some, count(*) AS n FROM events",
    )
    command("import", folder)
    assert rows("sql", query) == [{"some": 3, "n": 8}]
    os.utime(log.path, (0, 0))
    command("import", folder)
    assert rows("sql", query) == [{"some": 0, "n": 8}]


def test_a_sub_agent_that_is_logged_before_its_call_is_moved_under_it(folder):
    log = Claude(folder).user("Search").save()
    Claude(folder, agent="a1", second=5).turn("Find A").save()
    command("import", folder)
    log.reply(call("a", "Agent", prompt="Find A", subagent_type="Explore")).save()
    command("import", folder)
    assert calls() == {ONE: (1, 3, 2)}
    assert {row["agent"] for row in rows("stats", "--by", "agent")} == {"claude-code", "Explore"}


@pytest.mark.parametrize("changes", [{}, {"sessionId": ONE}], ids=["old id", "new id"])
def test_copied_lines_stay_with_the_oldest_log_even_once_it_is_gone(folder, changes):
    original = Claude(folder, TWO).turn("One").save()
    fork = Claude(folder, ONE, second=100).copy_of(original, **changes).turn("Two").save()
    os.utime(fork.path, (0, 0))
    command("import", folder)
    original.path.unlink()
    Claude(folder, THREE, second=200).copy_of(fork).turn("Three").save()
    shutil.copytree(folder, folder.parent / "backup")
    command("import", folder.parent)
    assert calls() == dict.fromkeys((ONE, TWO, THREE), (1, 2, 1))


@pytest.mark.parametrize("has_turn_ids", [True, False])
def test_a_fork_of_codex_counts_only_its_own_turns_and_an_archived_log_nothing(folder, has_turn_ids):
    parent = Codex(folder).turn("One").save()
    fork = Codex(folder, 100, forked_from_id=parent.id).copy_of(parent)
    fork.second += 5
    fork.turn("Two")
    fork.lines = [
        line for line in fork.lines if has_turn_ids or line["payload"].get("type") != "task_started"
    ]
    fork.save()
    command("import", folder)
    parent.path.rename(folder / "archived.jsonl")
    assert "0 new events" in command("import", folder)
    assert calls() == dict.fromkeys((parent.id, fork.id), (1, 2, 1))


def test_an_erased_session_comes_back_neither_as_it_grows_nor_in_a_fork(folder, home):
    log = Claude(folder).turn("Private").save()
    command("import", folder)
    command("erase", "--session", ONE, "--yes")
    Claude(folder, TWO, second=100).copy_of(log).turn("Public").save()
    log.second = 10**9  # After the erasure.
    log.turn("Private too").save()
    assert "of erased sessions" in command("import", folder)
    assert calls() == {TWO: (1, 2, 1)}
    assert "Private" not in "".join(lines(home))


def test_of_a_pruned_session_only_new_turns_come(folder):
    log = Claude(folder).turn("Old").save()
    command("import", folder, "--no-content")
    command("prune", "--older-than", "1d", "--yes")
    assert "0 new events" in command("import", folder)
    command("import", log.turn("New").save().path)
    assert calls() == {ONE: (1, 2, 1)}
    assert rows("sessions")[0]["goal"] == "New"


@pytest.mark.parametrize("tool", [Claude, Codex])
def test_content_can_be_left_out_and_then_added_masked(folder, home, tool):
    log = tool(folder).turn("Deploy", output=f"key {KEY}").save()
    os.utime(log.path, (0, 0))
    command("import", folder, "--no-content")
    assert "Deploy" not in "".join(lines(home))
    assert list(calls().values()) == [(1, 2, 1)]
    command("import", folder, "--mask")
    stored = lines(home)
    assert "Deploy" in "".join(stored)
    assert KEY not in "".join(stored)
    assert "withheld" not in "".join(stored)
    assert list(calls().values()) == [(1, 2, 1)]
    assert "An earlier import kept more of 1 log" in run("import", log.save().path, "--no-content").stderr
    assert lines(home) == stored


def test_an_import_that_fails_half_way_leaves_nothing_to_be_skipped_or_repeated(folder, home):
    Claude(folder).turn("One").save()
    Store(home, create=True).close()
    with closing(sqlite3.connect(home / "store.db")) as db:
        db.execute("CREATE TRIGGER stop BEFORE INSERT ON log_files BEGIN SELECT raise(ABORT, 'stop'); END")
        command("import", folder, status=1)
        db.execute("DROP TRIGGER stop")
    assert "8 new events" in command("import", folder)


def test_following_takes_in_new_lines_and_new_logs_until_it_is_interrupted(folder):
    log = Claude(folder).turn("One").save()
    with subprocess.Popen(
        [*COMMAND, "import", folder, "--follow"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert "8 new events" in process.stdout.readline()
            log.turn("Two").save()
            other = Codex(folder).turn("Three").save()
            while calls() != {ONE: (2, 4, 2), other.id: (1, 2, 1)}:
                assert "new event" in process.stdout.readline()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
