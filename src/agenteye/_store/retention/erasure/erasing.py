"""Carry out an erasure. Once the tombstones are stored they alone say what must go, so it can be resumed."""

import re
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from agenteye._base.quantities import now
from agenteye._store import changes, deleting, tombstones, trace_tables
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.derived import SESSION_STATUS
from agenteye._store.destinations import cursors
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.pacing import Pacer
from agenteye._store.retention.erasure.scrubbing import scrub
from agenteye._store.retention.erasure.selecting import Selection
from agenteye._store.retention.erasure.spool import SpoolCleaner
from agenteye._store.retention.spool_search import event_of, tombstone_finder
from agenteye._store.traces.assembly import Assembler

READER_TIMEOUT = 5  # Seconds.
_DISTINCTIVE_LENGTH = 4  # A shorter id or value could be in a broken line by chance.
_NEVER = 2**60


class StoredSession(NamedTuple):
    key: int
    status: str
    events: int  # Apart from scores.
    last_at: int
    user_ids: list[str]  # Of any of its steps.


@dataclass
class Erased:
    spool_files: int = 0
    rejected_lines: int = 0
    left: list[str] = field(default_factory=list)  # A sentence for each thing that could not be cleaned.


def show_held_spans(store: Store) -> None:
    """Turn the spans that `serve` has only just received into events, so that they can be selected."""
    if store.value("SELECT 1 FROM traces WHERE wake_at IS NOT NULL AND is_stale"):
        assembler = Assembler(store, Indexer(store), unfinished_after=_NEVER, pause=lambda: None)
        with assembler.transaction():
            assembler.hurry(give_up_on_roots=False)
            while assembler.do_next_due():
                pass
            assembler.hurry(give_up_on_roots=False)  # So that `serve` judges them again, by its own options.


def stored_sessions(store: Store, selection: Selection) -> dict[str, StoredSession]:
    """By id, those of the selected sessions that the store has."""
    query = f"""SELECT session_id, key, {SESSION_STATUS}, events, last_at
        FROM session_rows s WHERE session_id {AMONG}"""
    rows = store.db.execute(query, [json_text(selection.sessions)])
    sessions = {
        id_: StoredSession(key, status, events, last_at, []) for id_, key, status, events, last_at in rows
    }
    by_key = {session.key: session for session in sessions.values()}
    for key, user_id in store.db.execute("SELECT session, value FROM labels WHERE name = 'user_id'"):
        if key in by_key:
            by_key[key].user_ids.append(user_id)
    return sessions


def is_unfinished(store: Store) -> bool:
    """Whether an erasure was killed, or had to leave something."""
    return bool(store.value("SELECT 1 FROM meta WHERE name = 'erasing'"))


def erase(store: Store, selection: Selection) -> Erased:
    pacer, erased = Pacer(store), Erased()
    ids = list(selection.sessions)
    while ids:
        del ids[: pacer.transact(partial(_commit_to, store, ids))]
    deleting.finish(pacer)
    cursors.take_losses(store)  # Erased records are not worth reporting as lost.
    pacer.free_disk()

    lines = _ErasedLines(store, selection)
    spool = SpoolCleaner(store, lines.is_erased)
    erased.left += spool.run()
    erased.spool_files = len(spool.cleaned)
    erased.rejected_lines = deleting.delete_rejected_lines(pacer, lambda line, _: lines.is_erased(line))
    pacer.transact(lambda _: _forget_files(store, spool.cleaned))

    pacer.free_disk()
    if not (scrub(store, READER_TIMEOUT) and pacer.empty_log(READER_TIMEOUT)):
        erased.left.append(f"{store.path} keeps the old data for another program that is reading it")
    if not erased.left:
        store.db.execute("DELETE FROM meta WHERE name = 'erasing'")
    return erased


def _commit_to(store: Store, ids: list[str], rows: int) -> int:
    """The transaction after which the first few of these sessions are gone for good. Return how many."""
    db, some = store.db, ids[: 1 + rows // 8]
    query = f"""SELECT session_id, key, waiting_since OR EXISTS (
            SELECT 1 FROM span_rows WHERE session = key AND status = 'open' AND turn)
        FROM session_rows WHERE session_id {AMONG}"""
    stored = db.execute(query, [json_text(some)]).fetchall()
    open_runs = {session_id for session_id, _, is_open in stored if is_open}
    moment, traces = now(), trace_tables.own_trace_ids(db, some)
    unlisted = deleting.unlist_sessions(store, [key for _, key, _ in stored])
    last_at = {session.session_id: session.last_at for session in unlisted}
    for id_ in *some, *traces:  # A span that names no session would get its trace's id for one.
        tombstones.mark_erased(db, id_, until=max(moment, last_at.get(id_, 0)), had_open_run=id_ in open_runs)
    changes.queue_erasure(db, some)
    db.execute("INSERT OR REPLACE INTO meta VALUES ('erasing', 1), ('erased_at', ?)", [moment])
    return len(some)


def _forget_files(store: Store, names: list[str]) -> None:
    """The files that replace them are read as new ones, and their other bad lines are rejected again."""
    store.db.execute(f"DELETE FROM files WHERE name {AMONG}", [json_text(names)])
    store.db.execute(f"DELETE FROM rejected_lines WHERE source {AMONG}", [json_text(names)])


class _ErasedLines:
    def __init__(self, store: Store, selection: Selection) -> None:
        self._tombstone_of = tombstone_finder(store)
        texts = set(selection.sessions)
        if len(selection.wanted) == 1:  # With several fields, one value alone does not identify the person.
            texts = texts.union(*selection.wanted.values())
        self._distinctive = {text.encode() for text in texts if len(text) >= _DISTINCTIVE_LENGTH}

    def is_erased(self, line: bytes) -> bool:
        parsed = event_of(line)
        if parsed is None:
            return self._is_broken_part(line)
        at, event = parsed
        tombstone = self._tombstone_of(event["session_id"])
        if tombstone is None:
            return False
        tombstone.reopen_for(at, event)  # A new conversation may have begun since the store last looked.
        return tombstone.is_erased(at)

    def _is_broken_part(self, line: bytes) -> bool:
        """A line that names no session counts if it holds a selected id, or the value, as a word."""
        session_id = tombstones.session_named_in(line)
        if session_id is None:
            held = (text for text in self._distinctive if text in line)
            return any(re.search(rb"(?<![\w-])%b(?![\w-])" % re.escape(text), line) for text in held)
        tombstone = self._tombstone_of(session_id)
        return bool(tombstone and tombstone.erased_until)
