"""What `erase` selects, what it leaves behind, and what it refuses afterwards."""

import json
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import agenteye
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.retention.erasure import erasing, selecting
from agenteye._store.retention.pruning import Criteria, prune
from tests.backends import Sink, free_port, wait_for
from tests.collector.rig import Ingest, once
from tests.commands import command, refusal, rows, run
from tests.formats.test_in_use import thaw
from tests.kit import HOUR, NOW, event, indexed, jsonl, model, spool, tool, turn
from tests.server.rig import agent_span, query, server, tool_span
from tests.store.retention.erasure.remains import remains
from tests.store.text.erasure import fingerprints, traces

LATER = NOW + HOUR


def conversation(session, user, secret, start=0):
    """Has its secret in every place where the store keeps text."""
    own = {"session": session, "user_id": user}
    request = {"system": f"{secret} " * 600, "messages": [{"role": "user", "content": f"I am {secret}"}]}
    failing = [
        each
        for number in range(4)
        for each in tool(
            start + 3 + number,
            start + 3.5 + number,
            result={"error": secret},
            input=secret,
            order=secret,
            **own,
        )
    ]
    return [
        event(start, "agent_start", goal=secret, **own),
        event(start + 1, "model_request", model="gpt-4o", **request, **own),
        event(start + 2, "model_response", content=f"Hello {secret}", **own),
        *failing,
        event(start + 8, "score", name="helpful", value=1, comment=secret, **own),
        event(start + 9, "human_wait", input_id="q", prompt=secret, **own),
    ]


def stored(home):
    return sorted(id_ for (id_,) in query(home, "SELECT session_id FROM session_rows"))


def spooled(home):
    return sorted(line for path in home.glob("events/*.jsonl") for line in path.read_bytes().splitlines())


def erase(home, *names, where=()):
    with indexed(home) as store:
        return erasing.erase(store, selecting.select(store, names, selecting.parse_wanted(where)))


def test_no_file_holds_an_erased_user_and_all_else_stays(home):
    gone = [
        *conversation("ada-chat-1", "u-1700", "Lovelace"),
        *conversation("ada-chat-2", "u-1700", "Lovelace"),
    ]
    kept = conversation("bob-chat", "u-18", "Babbage")
    cut_short = [jsonl([each])[:-9] + b"\n" for each in (gone[0], kept[0])]
    mixed = spool(home, jsonl(gone[:5] + kept) + b"".join(cut_short) + b"Lovelace is u-1700\n")
    spool(home, gone[5:-1])
    assert "Lovelace" in command("diagnose")
    (home / "events/.buffers").mkdir()
    (home / "events/.buffers/event-1_0123456789ab.buffer").write_bytes(jsonl(gone[-1:]))
    (home / "events/.buffers/event-2_0123456789ab.part").write_bytes(jsonl(gone[-1:]))
    words, samples = ("Lovelace", "u-1700", "ada-chat"), fingerprints(home, "ada-chat-1")
    assert {place for _, place in remains(home, *words)} >= {"store.db", "frames in store.db", "checkpoints"}
    before = command("export", "bob-chat")

    declined = run("erase", "--where", "user_id=u-1700", stdin="n\n", status=1)
    assert "ada-chat-2  (waiting, 12 events" in declined.stdout
    assert "user_id u-1700)" in declined.stdout
    assert "Erase 2 sessions for good?" in declined.stderr
    assert len(stored(home)) == 3

    said = command("erase", "--where", "user_id=u-1700", stdin="y\n")
    assert "Erased 2 sessions, cleaned 3 spool files and deleted 2 rejected lines." in said
    assert (remains(home, *words), traces(home, samples)) == (set(), set())
    assert not mixed.exists()
    assert spooled(home) == sorted((jsonl(kept) + cut_short[1]).splitlines())
    assert command("export", "bob-chat") == before
    assert rows("status")[0]["rejected_lines"] == 1
    assert "matches" in refusal("erase", "--where", "user_id=u-1700", "--yes")
    assert "erased already" in run("erase", "--session", "ada-chat-1", "--yes", status=1).stdout


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_copies_that_sqlite_left_when_it_moved_rows_are_overwritten(home, is_rebuilt):
    dice = random.Random(1)
    users = [dice.choice(["stays", "GONE"]) for _ in range(3000)]
    sessions = [
        turn(number, number + 1, session=f"{dice.getrandbits(60):x}-{user}", user_id=user)
        for number, user in enumerate(users)
    ]
    indexed(home, [each for events in sessions for each in events]).close()
    if is_rebuilt:
        with closing(sqlite3.connect(home / "store.db")) as db:
            db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    with Store(home) as other:  # It has pages in its cache, and must not write their old bytes back.
        other.verify()
        assert not erase(home, where=["user_id=GONE"]).left
        with other.transaction() as db:
            db.execute("UPDATE session_rows SET revision = revision + 1")
        assert other.value("PRAGMA integrity_check") == "ok"
    assert not remains(home, "GONE")
    assert len(stored(home)) == users.count("stays")


@pytest.mark.parametrize(
    "arguments", [[], ["--where", "user_id!=u-1"], ["--where", "user_id="], ["--session", ","]]
)
def test_an_empty_or_loose_selection_is_refused(home, arguments):
    spool(home, turn(0, 1, user_id="u-2"))
    refusal("erase", *arguments, "--yes")
    assert stored(home) == ["s"]


def test_a_session_is_selected_only_by_its_own_value(home):
    answer = [event(1, "human_wait", input_id="q"), event(2, "human_input", input_id="q", user_id="u-17")]
    events = [
        *turn(0, 9, session="own", user_id="u-17", tenant="acme"),
        *tool(1, 2, session="own", user_id="u-99"),
        *turn(0, 9, session="looked-up", user_id="u-18", tenant="acme"),
        *tool(1, 2, session="looked-up", user_id="u-17"),
        *(each | {"session_id": id_} for id_ in ("approved", "approved-and-pruned") for each in answer),
        *turn(0, 9, session="on-a-call"),
        *model(1, 2, session="on-a-call", user_id="u-17"),
        *turn(0, 9, session="longer-id", user_id="u-170"),
        *turn(0, 9, session="pruned", user_id="u-17"),
        event(0, "score", session="scored", name="helpful", value=1, user_id="u-17"),
        *(each for id_ in ("a", "b", "a,b") for each in turn(0, 1, session=id_)),
    ]
    with indexed(home, events) as store:
        prune(store, Criteria(sessions=["pruned", "approved-and-pruned"]))

        def selected(*where, names=()):
            selection = selecting.select(store, names, selecting.parse_wanted(where))
            return sorted(selection.sessions), selection.of_others, selection.unknown

        assert selected("user_id=u-17") == (["on-a-call", "own", "pruned", "scored"], ["looked-up"], [])
        assert selected("user_id=u-17", "tenant=acme")[0] == ["own"]
        assert selected("user_id=u-18", "user_id=u-170")[0] == ["longer-id", "looked-up"]
        assert selected("user_id=u-17", names=["own,a"])[0] == ["own"]
        assert selected(names=["a,b"])[0] == ["a,b"]
        assert selected(names=["b,pruned,ow"]) == (["b", "pruned"], [], ["ow"])


def test_erased_events_are_refused_and_counted_however_they_come(home, tmp_path):
    events = conversation("ada-chat", "u-17", "Lovelace")
    spool(home, events)
    erase(home, "ada-chat")
    resaved = tmp_path / "resaved.json"
    resaved.write_text(json.dumps(events, indent=2, sort_keys=True))
    assert f"Refused {len(events)} events of erased sessions" in command("import", resaved)
    late = [
        event(LATER, "human_input", session="ada-chat", input_id="q", response="Lovelace"),
        *tool(LATER + 1, LATER + 2, session="ada-chat", input="Lovelace"),
        *turn(LATER + 3, LATER + 4, session="ada-chat", agent="helper", parent_id="a"),
    ]
    spool(home, jsonl(events + late) + jsonl(events[:1])[:-9])
    once("--local")
    assert rows("status")[0]["refused_as_erased"] == 2 * len(events) + len(late)
    assert not remains(home, "Lovelace", "ada-chat")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (turn(0, 1)[:1], [*turn(LATER, LATER + 3), *tool(LATER + 1, LATER + 2)]),
        (model(0, 1), model(LATER, LATER + 1)),
    ],
)
def test_a_new_conversation_may_use_an_erased_id(home, old, new):
    spool(home, old)
    erase(home, "s")
    with indexed(
        home, [*old, event(LATER - 1, "score", name="late", value=1), *new[:1]], new[1:], old
    ) as store:
        assert store.value("SELECT count(*) FROM events") == len(new)
    erase(home, "s")
    assert (stored(home), spooled(home)) == ([], [])


def in_trace(number, events, *, span=None, parent=None):
    ids = {"trace_id": number and f"{number:032x}", "span_id": span, "parent_span_id": parent}
    return [each | {name: id_ for name, id_ in ids.items() if id_} for each in events]


@pytest.mark.parametrize("has_traces", [True, False])
def test_what_an_event_belongs_to_decides_and_not_when_it_comes(home, has_traces):
    def run_of(number, start, word):
        trace, root = number * has_traces, f"{number}" * 16
        call = tool(LATER + number, LATER + number + 0.5, input=word)
        call = in_trace(trace, call, span=f"{number}a" * 8, parent=root)
        return in_trace(trace, turn(start, LATER + 9), span=root), call

    (known, its_call), (unseen, unseen_call) = run_of(1, 0, "Lovelace"), run_of(2, 5, "Lovelace")
    new, new_call = run_of(3, LATER, "Babbage")
    spool(home, known[:1])
    erase(home, "s")
    score = event(LATER + 20, "score", name="n", value=1, comment="Lovelace", span_id="1" * 16)
    indexed(home, new_call, unseen_call, new, its_call, unseen, known, [score]).close()
    assert sorted(command("events", "--json").splitlines()) == sorted(
        jsonl(new + new_call).decode().splitlines()
    )


def test_an_event_from_a_clock_that_was_ahead_stays_erased_and_bars_nothing(home):
    ahead = [event(LATER + 9 * HOUR, "note", text="Lovelace")]
    spool(home, turn(0, 1) + ahead)
    erase(home, "s")
    indexed(home, turn(LATER, LATER + 1), ahead).close()
    assert [row["type"] for row in rows("events")] == ["agent_start", "agent_end"]


def test_replays_and_judges_go_with_their_original_whenever_they_come(home):
    def copy(id_, start=0, **of):
        return turn(start, start + 1, session=id_, goal="Lovelace", **of)

    scored = event(2, "score", name="n", value=1, given_in="by-hand")
    early = copy("judge", judge_of="replay") + copy("replay", replay_of="s") + copy("early", judge_of="late")
    spool(home, [*turn(0, 1), scored, *early, *turn(0, 1, session="by-hand")])
    said = command("erase", "--session", "s", "--yes")
    assert "Erased 3 sessions" in said
    assert "may quote them. To erase those too, pass them to --session: by-hand" in said
    of_new = turn(LATER + 1, LATER + 2) + copy("of-new", LATER + 3, judge_of="s")
    indexed(home, copy("later", LATER, judge_of="late") + copy("late", LATER, replay_of="s"), of_new).close()
    assert stored(home) == ["by-hand", "of-new", "s"]


def test_an_id_with_a_nul_is_no_other_id(home):
    spool(home, turn(0, 1, session="a", user_id="ann") + turn(0, 1, session="a\0b", user_id="ann\0b"))
    erase(home, where=["user_id=ann\0b"])
    assert stored(home) == ["a"]


def test_erasing_cleans_what_pruning_left_and_creates_no_folder(home):
    assert "No session" in refusal("erase", "--where", "user_id=GONE", "--yes")
    assert not home.exists()
    dice = random.Random(1)
    users = [dice.choice(["stays", "GONE"]) for _ in range(3000)]
    ids = [f"{dice.getrandbits(60):x}-{user}" for user in users]
    spool(home, [each for id_ in ids for each in turn(*[NOW * id_.endswith("stays")] * 2, session=id_)])
    once("--local", "--keep", "1d")
    assert remains(home, "GONE")
    assert "No session" in refusal("erase", "--where", "user_id=GONE", "--yes")
    assert not remains(home, "GONE")


def test_serve_accepts_erased_events_and_keeps_nothing_of_them(home):
    secret = {"gen_ai__tool__call__arguments": '"Lovelace"'}
    lines = jsonl(turn(0, 1, session="ada-lines", goal="Lovelace"))
    spans = [tool_span(2, 1, **secret), agent_span(1, session="ada-chat")]
    with server() as running:
        running.post("/events", lines)
        running.send_spans(*spans, agent_span(1, trace=2, session="bob-chat"))
        running.send_spans(tool_span(2, 1, trace=3, gen_ai__conversation__id="ada-rootless", **secret))
        assert "Erased 3 sessions" in command(
            "erase", "--session", "ada-chat,ada-lines,ada-rootless", "--yes"
        )
        assert running.post("/events", lines).json()["accepted"] == 2
        running.send_spans(*spans)
        running.send_spans(tool_span(3, 1, **secret))  # Late, and with nothing to say whose it is.
        running.send_spans(agent_span(1, trace=4, session="ada-chat"))  # An old trace that had not come.
        assert running.stop() == 0
    assert stored(home) == ["bob-chat"]
    assert not remains(home, "Lovelace", "ada-")
    assert rows("status")[0]["refused_as_erased"] == 2 + 3 + 2


def test_destinations_that_have_had_it_are_named_and_the_others_never_get_it(home):
    spool(home, turn(0, 1, session="ada-chat") + turn(0, 1, session="bob-chat"))
    port = free_port()
    with Ingest() as early:
        flags = "--forward", early.url, "--otlp", f"http://127.0.0.1:{port}"
        once(*flags, "--drain-timeout", 2, expect=1)
        wait_for(lambda: len(early.lines) == 4, "the events")
        said = command("erase", "--session", "ada-chat", "--yes")
        assert f"Already sent to {early.url}" in said
        assert str(port) not in said
        with Sink(port=port) as late:
            once(*flags)
    assert late.count() == 1


def test_a_living_writers_buffer_is_reported_and_cleaned_by_the_next_run(home):
    script = """if True:
        import agenteye
        agenteye.configure(flush_interval=600)
        with agenteye.session("ada-chat", user_id="u-17"), agenteye.agent("a", goal="Lovelace"):
            input("recording\\n")"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        writer.stdout.readline()
        said = run("erase", "--where", "user_id=u-17", "--yes", status=1).stdout
        assert "is the buffer of a process that may still be recording" in said
        writer.communicate(b"\n")
    assert stored(home) == []
    run("erase", "--where", "user_id=u-17", "--yes")
    assert not remains(home, "Lovelace", "ada-chat")


def test_a_reader_that_keeps_the_old_data_is_reported_and_holds_up_no_writer(home, monkeypatch):
    monkeypatch.setattr(erasing, "READER_TIMEOUT", 0)
    indexed(home, conversation("ada-chat", "u-17", "Lovelace")).close()
    with closing(sqlite3.connect(home / "store.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM sessions")
        assert "another program that is reading it" in erase(home, "ada-chat").left[0]
        indexed(home, turn(0, 1)).close()
    assert "Erased what was left earlier" in command("erase", "--where", "user_id=u-17")
    assert not remains(home, "Lovelace")


def test_a_replaced_file_brings_back_nothing_that_was_pruned_and_keeps_its_writer(home):
    for name in "ada-chat", "pruned", "kept":
        with agenteye.session(name), agenteye.agent("a"):
            pass
    agenteye.flush()
    writers = {path.name.rpartition("_")[2] for path in home.glob("events/*.jsonl")}
    with indexed(home) as store:
        prune(store, Criteria(sessions=["pruned"]))
        erase(home, "ada-chat")
        assert Indexer(store).take().events == 0
    assert {path.name.rpartition("_")[2] for path in home.glob("events/*.jsonl")} == writers
    assert stored(home) == ["kept"]


def test_an_upgrade_leaves_no_copy_behind(home):
    thaw(home)
    with closing(sqlite3.connect(home / "store.db")) as db:
        lines = [line for (line,) in db.execute("SELECT line FROM events")]
    timestamps = {json.loads(line)["timestamp"] for line in lines}
    assert traces(home, {timestamp.encode() for timestamp in timestamps})
    erase(home, *{json.loads(line)["session_id"] for line in lines})
    assert not remains(home, *timestamps)
