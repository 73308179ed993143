"""What `prune` deletes, spares and frees."""

import json
import random
import shutil
import subprocess

import pytest

from agenteye._store.deletion import records
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.retention import pruning
from agenteye._store.retention.pruning import Criteria, prune
from benchmarks.store_events import write_spool
from tests.commands import COMMAND, refusal, rows, run
from tests.kit import NOW, event, indexed, spool, tool, turn
from tests.store.text.erasure import fingerprints, traces


def remaining():
    return sorted(row["session_id"] for row in rows("sessions"))


def test_prune_asks_spares_waits_and_never_indexes_the_spool_again(home):
    spool(home, turn(0, 1, session="old", goal="forget-me", tenant="forget-me"))
    spool(home, [event(0, "human_wait", session="asking"), *turn(0, NOW, session="long")])
    declined = run("prune", "--older-than", "1d", stdin="n\n", status=1).stderr
    assert "Delete 1 session with 2 events?" in declined
    assert "--yes" in run("prune", "--older-than", "1d", status=1).stderr
    assert remaining() == ["asking", "long", "old"]

    samples = {b"forget-me", *fingerprints(home, "old")}
    said = run("prune", "--older-than", "1d", stdin="y\n").stdout
    assert "Spared 1 session with an open wait" in said
    assert "still in 1 spool file" in said
    assert "agenteye collect --local --once" in said
    assert remaining() == ["asking", "long"]
    assert not traces(home, samples)
    with indexed(home) as store:
        assert Indexer(store).take().events == 0

    assert "Spared" in run("prune", "--session", "asking", "--yes", status=1).stdout
    run("prune", "--session", "asking,long", "--yes", "--force")
    assert remaining() == []


def test_prune_needs_to_be_told_what(home):
    assert "--older-than" in refusal("prune")
    assert "no session 'typo'" in refusal("prune", "--session", "typo")


def test_max_size_deletes_the_oldest_and_frees_the_disk(home):
    tally = write_spool(home, 10_000)
    with indexed(home) as store:
        done = prune(store, Criteria(max_size=3_000_000))
        assert 2_000_000 < store.size() <= 3_000_000
        assert store.value("SELECT count(*) FROM events") == tally.events - done.events
        left = remaining()
        assert (tally.session_ids[0] in left, tally.session_ids[-1] in left) == (False, True)
        prune(store, Criteria(max_size=0))
        for table in "event_rows", "span_rows", "session_rows", "labels", "outbox", "checkpoints":
            assert store.value(f"SELECT count(*) FROM {table}") == 0


def test_undelivered_sessions_are_spared_and_status_shows_the_lag(home):
    with indexed(home, turn(0, 1, session="sent"), turn(2, 3, session="unsent")) as store:
        store.db.execute(
            "INSERT INTO destinations (kind, name, cursor) VALUES ('forward', 'http://ingest', 2)"
        )
        done = prune(store, Criteria(before=2**62))
        assert (remaining(), len(done.undelivered)) == (["unsent"], 1)
        assert "http://ingest: 2 events behind, lag " in run("status").stdout
        assert prune(store, Criteria(before=2**62, force=True)).sessions == 1


def test_a_session_that_gets_an_event_meanwhile_is_kept(home, monkeypatch):
    def record_first(plan, pacer, carry_out=pruning._Plan.carry_out):
        indexed(home, turn(NOW, NOW)).close()
        carry_out(plan, pacer)

    monkeypatch.setattr(pruning._Plan, "carry_out", record_first)
    with indexed(home, turn(0, 1)) as store:
        assert not prune(store, Criteria(sessions=["s"])).sessions
        assert store.value("SELECT events FROM sessions") == 4


def test_a_list_can_be_given_again_after_some_of_it_was_spared(home):
    spool(home, [*turn(0, 1, session="a"), event(0, "human_wait", session="b"), *turn(0, 1, session="c")])
    assert "--force" in run("prune", "--session", "a,b", "--yes", status=1).stdout
    assert "'a' has been deleted already" in run("prune", "--session", "a,b", "--yes", "--force").stderr
    assert "no session 'typo'" in run("prune", "--session", "typo,c", "--yes", status=1).stderr
    assert remaining() == []


def test_a_pruned_session_takes_late_events_and_can_be_imported(home):
    path = spool(home, turn(0, 9))
    run("prune", "--session", "s", "--yes")
    assert remaining() == []
    spool(home, tool(1, 2))
    assert [row["type"] for row in rows("events")] == ["tool_use", "tool_result"]
    run("import", path)
    assert len(rows("events")) == 4


def test_each_deletion_is_recorded_and_a_size_limit_bounds_the_records(home):
    with indexed(home, *(turn(0, 1, session=name) for name in "abc")) as store:
        run("prune", "--session", "a", "--yes")
        run("erase", "--session", "b", "--yes")
        at = store.value("SELECT max(at) FROM event_rows")
        pruned, erased, kept = (records.find(store.db, records.digest(name)) for name in "abc")
        assert ([each.kind for each in pruned + erased], kept) == (["prune", "erase"], [])
        assert [pruned[0].explains(2, at), pruned[0].explains(7, at), pruned[0].explains(2, at + 1)] == [
            1,
            0,
            0,
        ]

        with store.transaction() as db:
            records.note(db, records.Kind.PRUNE, [(str(number), at) for number in range(20_000)])
        prune(store, Criteria(max_size=900_000))
        assert store.value("SELECT count(*) FROM deletions") < 10
        assert any(each.explains(2, at) for each in records.find(store.db, records.digest("a")))
        assert records.find(store.db, records.digest("b"))[0].kind == "erase"


def test_what_sessions_do_not_free_cannot_take_all_of_the_limit(home):
    spool(home, b"not an event, and long: %b\n" % (b"x" * 2000) * 500)
    write_spool(home, 4000)
    with indexed(home) as store:
        prune(store, Criteria(max_size=1_000_000))
        assert 300 < store.value("SELECT count(*) FROM events") < 2000


@pytest.mark.parametrize(
    "arguments",
    [
        ["prune", "--older-than", "1d", "--yes"],
        ["erase", "--where", "user_id=u-17", "--yes"],
        ["collect", "--local", "--once", "--keep", "1d"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_completely_full_disk_is_freed(small_disk, home, tmp_path, arguments):
    disk, enter = small_disk
    dice = random.Random(0)
    large = tool(0, 1, session="large", user_id="u-17", result={"output": dice.randbytes(700_000).hex()})
    small = [each for number in range(900) for each in turn(0, 1, session=f"s{number}", user_id="u-17")]
    indexed(home, [*large, *small, *turn(NOW, NOW, session="new")]).close()
    shutil.copy(home / "store.db", disk)

    def inside(*arguments):
        done = subprocess.run(
            [*enter, *COMMAND, *arguments, "--home", tmp_path], capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    assert inside("sessions")[0] == 0
    with (disk / "filler").open("wb", buffering=0) as filler:
        filler.write(bytes(4 << 20))  # As much as fits.
    assert shutil.disk_usage(disk).free == 0
    assert "its disk is full" in inside("sessions")[1]
    status, said = inside(*arguments)
    assert status == 0, said
    tombstones = 80_000 if arguments[0] == "erase" else 0  # Of 900 sessions.
    assert (disk / "store.db").stat().st_size < 400_000 + tombstones
    assert [json.loads(line)["session_id"] for line in inside("sessions", "--json")[1].splitlines()] == [
        "new"
    ]
