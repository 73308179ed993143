from agenteye._store import pruning
from agenteye._store.indexing import Indexer
from agenteye._store.pruning import Criteria, prune
from benchmarks.store_events import write_spool
from tests.commands import refusal, rows, run
from tests.kit import NOW, event, indexed, spool, turn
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
