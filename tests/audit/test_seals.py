"""Seals show tampering, and take nothing else for it."""

import gzip
import hashlib
import random
import re
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agenteye._audit import sealing
from agenteye._store.database import Store
from tests.collector.rig import once
from tests.commands import command, refusal, run
from tests.kit import DAY, NOW, event, indexed, model, spool, tool, turn

pytestmark = pytest.mark.usefixtures("exact_now")


class Audit:
    def __init__(self, folder, home):
        self.home, self.folder, self.seals = home, folder, folder / "seals"
        self.key, self.public_key = folder / "seal.pem", folder / "seal.pub"
        openssl("genpkey", "-algorithm", "ed25519", "-out", self.key)
        openssl("pkey", "-in", self.key, "-pubout", "-out", self.public_key)

    def store(self, events):
        spool(self.home, events)
        once("--local")

    def seal(self, *events):
        for each in events:
            self.store(each)
        return command("seal", self.seals, "--key", self.key)

    def verify(self, *files, status=0):
        return command("verify", self.seals, *files, "--public-key", self.public_key, status=status)

    def sql(self, statement):
        with closing(sqlite3.connect(self.home / "store.db")) as db, db:
            db.execute(statement)

    def file(self, data):
        path = self.folder / "export.jsonl"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return path


def openssl(*arguments):
    return subprocess.run(["openssl", *arguments], check=True, capture_output=True, text=True).stdout


def approval(session, at=NOW - 100):
    return [
        *turn(at, at + 9, session=session),
        event(at + 1, "human_wait", session=session, input_id="q", prompt="Refund?"),
        event(at + 5, "human_input", session=session, input_id="q", response="yes", user_id="approver-1"),
    ]


@pytest.fixture
def audit(tmp_path, home):
    return Audit(tmp_path, home)


def test_an_untouched_store_verifies_and_says_how_far(audit):
    assert "Sealed 8 events" in audit.seal(approval("a"), approval("old", at=0))
    assert "No new events" in audit.seal()
    audit.store(approval("b"))
    text = audit.verify()
    assert "Unchanged since sealing: 8 events" in text
    assert "not proven: 4 events" in text
    assert "late, and proven only" in text
    assert "since then: 4 events" in text
    assert "proven up to 20" in text


def test_a_seal_is_small_holds_no_text_and_openssl_checks_it(audit):
    audit.seal([each for number in range(50) for each in approval(f"session-{number}")])
    (seal,) = audit.seals.iterdir()
    data = seal.read_bytes()
    assert len(data) <= 40 * 200
    assert b"session-" not in data
    assert b"approver" not in data
    line = command("export", "session-7").splitlines()[0]
    assert hashlib.sha256(line.encode()).digest()[:20] in data
    script = f"""head -n 1 {seal} > header; sed -n 2p {seal} | base64 -d > signature
        openssl pkeyutl -verify -pubin -inkey seal.pub -rawin -in header -sigfile signature"""
    subprocess.run(script, shell=True, check=True, cwd=audit.folder, capture_output=True)


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda text: text, None),
        (lambda text: text.replace("approver-1", "approver-2"), "in place of sealed events"),
        (
            lambda text: "".join(line for line in text.splitlines(True) if "human" not in line),
            "without 2 events",
        ),
    ],
)
@pytest.mark.parametrize("is_sealed_again", [False, True])
def test_export_prune_and_import(audit, edit, fault, is_sealed_again):
    audit.seal(approval("a", at=0), approval("b"))
    exported = command("export", "a")
    command("prune", "--older-than", "1d", "--yes")
    assert "4 sealed events of 1 session" in audit.verify()
    command("import", audit.file(edit(exported)))
    if is_sealed_again:
        audit.seal()
    for files in [], [audit.file(command("export", "a"))]:
        text = audit.verify(*files, status=1 if fault else 0)
        assert ("Session 'a'" in text) == bool(fault)
        assert files or not fault or fault in text


def test_exports_verify_beside_a_server_but_the_store_must_be_named(audit, monkeypatch):
    audit.seal(approval("a"))
    exported = audit.file(command("export", "a"))
    monkeypatch.setenv("AGENTEYE_SERVER", "http://127.0.0.1:9")
    assert "Unchanged since sealing: 4 events" in audit.verify(exported)
    assert "$AGENTEYE_SERVER is set" in refusal("verify", audit.seals, "--public-key", audit.public_key)


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("DELETE FROM event_rows WHERE type = 'human_input' AND id < 5", "Session 'a' lacks 1 event"),
        ("DELETE FROM event_rows WHERE id = 8", "Session 'b' lacks 1 event"),
        ("UPDATE event_rows SET at = at + 1 WHERE id = 2", "Session 'a' has 1 event"),
        ("DELETE FROM session_rows WHERE session_id = 'a'", hashlib.sha256(b"a").hexdigest()[:16]),
        ("DELETE FROM text_blocks WHERE session = 1", "Session 'a' has 4 events"),
    ],
)
def test_editing_the_store_is_noticed(audit, statement, fault):
    audit.seal(approval("a"), approval("b"))
    audit.sql(statement)
    text = audit.verify(status=1)
    assert fault in text
    assert "Verified" not in text


def test_deleting_on_record_is_no_fault(audit):
    endless = [event(0, "agent_start", session="long")]
    for number, at in enumerate(range(10, NOW, DAY // 4)):
        endless += tool(at, at + 1, call=str(number), session="long")
    audit.seal(approval("old", at=0), approval("private"), approval("kept"), endless)
    command("prune", "--older-than", "1d", "--yes")
    command("erase", "--session", "private", "--yes")
    audit.seal(approval("old"))  # A new conversation under the same id.
    text = audit.verify()
    assert all(f"{word} on 20" in text for word in ("Pruned", "Trimmed", "Erased"))
    audit.sql("DELETE FROM event_rows WHERE id = (SELECT max(id) FROM event_rows WHERE type = 'tool_use')")
    assert "Session 'long' lacks 1 event" in audit.verify(status=1)


def test_repricing_and_deriving_again_raise_no_alarm(audit):
    audit.seal(model(1, 2))
    (audit.home / "prices.toml").write_text('["gpt-4o"]\ninput = 1\noutput = 1\n')
    audit.sql("UPDATE meta SET value = 0 WHERE name = 'rules'")
    assert "Unchanged since sealing: 2 events" in audit.verify()


@pytest.mark.parametrize("new_sessions", [0, 1, 5])
@pytest.mark.parametrize("backup_was_sealed", [False, True])
def test_a_restored_backup_is_a_gap_and_sealing_goes_on(audit, new_sessions, backup_was_sealed):
    audit.store(approval("kept"))
    if backup_was_sealed:
        audit.seal()
    shutil.copy(audit.home / "store.db", audit.folder / "backup")
    audit.seal(approval("lost", at=NOW - 50))
    audit.seal(approval("lost too", at=NOW - 40))
    shutil.copy(audit.folder / "backup", audit.home / "store.db")
    for number in range(new_sessions):
        audit.store(approval(f"new-{number}", at=NOW - 20))
    for _ in range(2):
        text = audit.verify(status=1)
        assert "a gap of 8 events dated" in text
        assert "Not verified: 1 fault" in text
        audit.seal()
    assert f"Unchanged since sealing: {4 + 4 * new_sessions} events" in audit.verify(status=1)


@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("harm", ["remove", "cut", "header", "body", "other key", "copy"])
def test_a_broken_chain(audit, tmp_path, number, harm):
    for session in "abc":
        audit.seal(approval(session))
    path = audit.seals / f"{number:09}.seal"
    data = path.read_bytes()
    if harm == "remove":
        path.unlink()
    elif harm == "other key":
        (tmp_path / "other").mkdir()
        other = Audit(tmp_path / "other", audit.home)
        other.seal()
        shutil.copy(other.seals / "000000001.seal", path)
    elif harm == "copy":
        shutil.copy(audit.seals / f"{number % 3 + 1:09}.seal", path)
    else:
        harmed = {"cut": data[:-9], "header": data.replace(b'"20', b'"19', 1), "body": data[:-3] + b"xyz"}
        path.write_bytes(harmed[harm])
    if (harm, number) == ("remove", 3):  # The end of a chain leaves no trace, but less is proven.
        assert "not proven: 4 events" in audit.verify()
    else:
        assert "Not verified: 1 fault" in audit.verify(status=1)


@pytest.mark.parametrize("written", [0, 100, -5])
def test_a_killed_sealer_breaks_no_chain(audit, written):
    audit.seal(approval("a"))
    audit.seal(approval("b"))
    path = audit.seals / "000000002.seal"
    path.write_bytes(path.read_bytes()[:written])
    assert "Sealed 4 events" in audit.seal()
    assert "Unchanged since sealing: 8 events" in audit.verify()


def test_sealers_side_by_side_seal_each_event_once(audit, monkeypatch):
    monkeypatch.setattr(sealing, "EVENTS_IN_A_SEAL", 7)
    events = [each for number in range(100) for each in approval(f"s{number}")]
    random.Random(1).shuffle(events)
    indexed(audit.home, events).close()

    def seal(_):
        with Store(audit.home) as store:
            sealing.Sealer(audit.seals, audit.key).seal(store)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(seal, range(4)))
    assert "Unchanged since sealing: 400 events" in audit.verify()


def test_a_seal_that_was_finished_after_the_next_one_passed_it_over(audit):
    audit.seal(approval("a"))
    audit.seal(approval("b"))
    slow = audit.seals / "000000002.seal"
    data = slow.read_bytes()
    slow.write_bytes(b"")
    audit.seal(approval("c"))
    slow.write_bytes(data)
    assert "Unchanged since sealing: 12 events" in audit.verify()


def test_an_auditor_needs_no_store(audit):
    audit.seal(approval("a"), approval("b"))
    text = command("export", "a")
    shutil.rmtree(audit.home)
    windows = "\ufeff" + text.replace("\n", "\r\n\r\n")
    for data in text, windows, windows.encode("utf-16-le"), gzip.compress(text.encode()):
        assert "Unchanged since sealing: 4 events" in audit.verify(audit.file(data))
    assert not audit.home.exists()
    assert "changed after sealing" in audit.verify(audit.file(text.replace("yes", "no")), status=1)
    assert "lacks 1 event" in audit.verify(audit.file(text.split("\n", 1)[1]), status=1)
    assert "is in no seal" in audit.verify(audit.file(text.replace('"a"', '"z"')), status=1)


def test_the_collector_seals(audit):
    spool(audit.home, approval("a") + approval("old", at=0))
    once("--local", "--seal", audit.seals, "--seal-key", audit.key)
    assert "Unchanged since sealing: 8 events" in audit.verify()
    assert "--seal-key" in refusal("collect", "--local", "--once", "--seal", audit.seals)


def test_what_a_size_limit_deletes_is_sealed_first(audit):
    audit.store(approval("a"))
    once("--local", "--max-size", "1", "--seal", audit.seals, "--seal-key", audit.key)
    text = audit.verify()
    assert "Unchanged since sealing: 0 events" in text
    assert sum(map(int, re.findall(r"(\d+) sealed event", text))) == 4


def test_mistakes_are_named(audit, tmp_path):
    audit.seal(approval("a"))
    assert "not an Ed25519 private key" in refusal("seal", audit.seals, "--key", audit.public_key)
    assert "not an Ed25519 public key" in refusal("verify", audit.seals, "--public-key", audit.key)
    assert "no seals" in refusal("verify", tmp_path, "--public-key", audit.public_key)
    assert "No such file" in refusal("verify", tmp_path / "none", "--public-key", audit.public_key)
    spool(tmp_path / "second", approval("z", at=5))
    second = run("seal", audit.seals, "--key", audit.key, "--home", tmp_path / "second", status=1)
    assert "its own folder" in second.stderr
