import signal
import sqlite3

import pytest

import agenteye
from agenteye._explorer import Explorer
from agenteye._store.queries import findings, ranked_findings
from tests.analysis.conversations import SONNET, Session, opened, prose, say
from tests.commands import command, python, refusal, rows, run
from tests.kit import spool

SECRET = "order 4242"


def looping(name, rounds=4):
    session, history = Session(name, caching=None), [say("user", "Find it")]
    for _ in range(rounds):
        session.step(history, "search", {"q": SECRET}, "nothing", system="Be brief.")
    return session


def timestamped(name):
    session, history = Session(name), [say("user", "Hi")]
    for second in range(4):
        history += [
            session.ask(history, "Hello", system=f"Now: 12:00:0{second}\n{prose(40_000)}"),
            say("user", "Hi"),
        ]
    return session


@pytest.fixture
def folder(tmp_path):
    for session in looping("loop"), looping("fine", rounds=2), timestamped("clock-1"), timestamped("clock-2"):
        spool(tmp_path, session.events)
    return tmp_path


def test_a_long_session_is_read_in_parts_that_add_up(home, monkeypatch):
    spool(home, looping("loop", rounds=40).events)
    monkeypatch.setattr(findings, "PART_EVENTS", 40)
    with Explorer(home) as store:
        (finding,), (session,), shares = (
            store.diagnose(),
            store.sessions(),
            store.findings.context_shares("loop"),
        )
    assert len(finding.step_ids) == 40
    assert sum(share.input_tokens for share in shares) == pytest.approx(session.input_tokens, abs=2)


def test_the_full_parts_of_a_session_are_diagnosed_again_only_if_they_change(home, monkeypatch):
    recorded, read, evidence_of = looping("loop", rounds=35).events, [], findings.evidence_of
    monkeypatch.setattr(findings, "PART_EVENTS", 40)
    monkeypatch.setattr(findings, "evidence_of", lambda *given: read.append(given[-1]) or evidence_of(*given))

    def parts_read():
        """The answer is that of a diagnosis from nothing."""
        read.clear()
        answer, starts = store.diagnose(), [part.start for part in read]
        store._store.db.execute("DELETE FROM finding_rows")
        findings._full_parts.clear()
        assert answer == store.diagnose() != []
        return starts

    with Explorer(home) as store:
        spool(home, recorded[:48] + recorded[52:100])
        assert parts_read() == [0, 40, 80]
        spool(home, recorded[100:])
        assert parts_read() == [80, 120]
        spool(home, recorded[48:52])
        assert parts_read() == [40, 80, 120]
        (home / "prices.toml").write_text(f'["{SONNET}"]\ninput = 1\noutput = 1\n')
        assert parts_read() == [0, 40, 80, 120]


def test_findings_that_wait_in_a_file_are_the_same(folder, monkeypatch):
    with Explorer(folder) as store:
        in_memory = store.diagnose()
        monkeypatch.setattr(ranked_findings, "_MEMORY_BYTES", 1)
        on_disk = store.findings.diagnosis().findings
    assert len(in_memory) == 3
    assert list(on_disk) == list(on_disk) == in_memory


def test_the_table_groups_by_cause_costliest_first_with_a_fix_and_an_example(folder):
    cache, fix, example, loop, _, _ = command("diagnose", "--home", folder).splitlines()
    assert "cache-break  2 sessions  a: the system prompt changes at line 1 on every call" in cache
    assert "fix: Move what changes" in fix
    assert f'1 session  search(q="{SECRET}") 4 times' in loop
    assert "Now: 12:00:01" in command(*example.split()[2:], "--home", folder)


def test_json_has_a_row_for_each_cause_in_a_session(folder):
    found = rows("diagnose", "--home", folder)
    assert [row["kind"] for row in found] == ["cache-break", "cache-break", "loop"]
    assert all(row["wasted_usd"] > 0 and row["step_id"] and row["fix"] for row in found)
    assert rows("diagnose", "--session", "loop,fine", "--home", folder) == found[2:]
    assert rows("diagnose", "--limit", 1, "--home", folder) == found[:1]


def test_one_session_shows_what_filled_its_context_and_show_marks_its_steps(folder):
    assert "tool search" in command("diagnose", "loop", "--home", folder)
    assert command("diagnose", "fine", "--home", folder).startswith("No findings in 1 session.")
    marked = [line for line in command("show", "loop", "--home", folder).splitlines() if "[loop]" in line]
    assert ["tool search" in line for line in marked] == [True] * 4


@pytest.mark.parametrize(
    ("condition", "status"),
    [("loop>0", 1), ("truncated", 0), ("cache-break>=50%", 1), ("sessions>3", 0), ("wasted_usd>$0.01", 1)],
)
def test_fail_if(folder, condition, status):
    run("diagnose", "--fail-if", condition, "--home", folder, status=status)


def test_a_gate_never_passes_for_a_typo_or_for_lack_of_data(folder):
    assert "'lop' is not" in refusal("diagnose", "--fail-if", "lop>0", "--home", folder, status=2)
    run("diagnose", "--fail-if", "loop>0", "--environment", "none", "--home", folder, status=2)


def test_a_killed_process_is_found_in_the_call_that_it_died_in(tmp_path):
    script = """
import agenteye, os, signal
with agenteye.session("s"), agenteye.agent("a"), agenteye.tool("resize"):
    os.kill(os.getpid(), signal.SIGKILL)"""
    python("-c", script, env={"AGENTEYE_HOME": str(tmp_path)}, status=-signal.SIGKILL)
    (row,) = rows("diagnose", "--home", tmp_path)
    assert (row["kind"], row["wasted_usd"]) == ("died", None)
    assert row["summary"] == "a: the process died inside the tool resize"


def test_kept_findings_follow_their_session_and_go_with_it(tmp_path):
    events = looping("s").events
    with opened(tmp_path, events[:8]) as store:
        assert store.diagnose() == []
        spool(tmp_path, events[8:])
        assert store.diagnose() == store.diagnose() != []
    assert SECRET.encode() in (tmp_path / "store.db").read_bytes()
    run("prune", "--session", "s", "--force", "--yes", "--home", tmp_path)
    assert SECRET.encode() not in (tmp_path / "store.db").read_bytes()


def test_diagnosing_does_not_wait_for_a_writer(folder):
    with agenteye.open(folder) as store:
        store.refresh()
        writer = sqlite3.connect(folder / "store.db", isolation_level=None)
        writer.execute("BEGIN IMMEDIATE")
        assert len(store.diagnose()) == 3
        writer.close()
