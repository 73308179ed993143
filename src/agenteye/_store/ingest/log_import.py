"""Bring the store up to date with coding agents' logs. Only sessions with a changed file are read, whole."""

import os
import stat
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from agenteye._base.quantities import now
from agenteye._model.logs.session import Identity, LoggedSession
from agenteye._store.database import Store
from agenteye._store.deletion.records import digest
from agenteye._store.ingest import log_files
from agenteye._store.ingest.indexing import BATCH_BYTES, Progress
from agenteye._store.ingest.log_files import READ_ERRORS, Log
from agenteye._store.ingest.log_steps import StepWriter
from agenteye._store.ingest.span_files import is_telemetry
from agenteye._store.statuses import SILENCE_LIMIT


class _Kept(IntEnum):
    NO_CONTENT = 0
    MASKED = 1
    ALL = 2


@dataclass
class LogsImported:
    logs: int = 0  # Found, changed or not.
    events: int = 0  # New ones.
    erased: int = 0
    less_private: int = 0  # Logs of which an earlier import kept what this one hides.
    unread: list[str] = field(default_factory=list)  # The places of lines that were not understood.
    cut_off: list[Path] = field(default_factory=list)  # Logs whose last line may still be being written.
    others: list[Path] = field(default_factory=list)  # Files that may hold events or spans.
    skipped: list[Path] = field(default_factory=list)  # Files that hold nothing known.
    refused: list[str] = field(default_factory=list)


class _Row(NamedTuple):
    """Of `log_files`. Paths and ids are digests."""

    path: int
    stamp: str
    kept: int  # The most that any import kept.
    log: int
    parent: int | None


class _File(NamedTuple):
    path: str
    size: int
    is_quiet: bool
    row: _Row
    identity: Identity | None  # Only if it has changed.


class LogImport:
    def __init__(self, store: Store, *, content: bool, mask: bool) -> None:
        self._store = store
        self._writer = StepWriter(store, content=content, mask=mask)
        self._kept = _Kept.NO_CONTENT if not content else _Kept.MASKED if mask else _Kept.ALL
        self._rows: dict[int, _Row] = {}
        self._result = LogsImported()

    def run(self, paths: list[Path], progress: Progress | None = None) -> LogsImported:
        """A file that cannot be read does not stop the others."""
        result = self._result = LogsImported()
        self._rows = {row[0]: _Row(*row) for row in self._store.db.execute("SELECT * FROM log_files")}
        files = self._find(paths)
        result.logs, result.less_private = len(files), sum(file.row.kept > self._kept for file in files)
        changed = self._changed_sessions(files)
        total = sum(log.size for logs, _ in changed for log in logs)
        sessions: list[LoggedSession] = []
        rows: list[_Row] = []
        done = stored = 0
        for logs, their_rows in changed:
            if session := self._read(logs):
                sessions.append(session)
                rows += their_rows
            done += sum(log.size for log in logs)
            if done - stored >= BATCH_BYTES or done == total:
                self._store_all(sessions, rows)
                sessions, rows, stored = [], [], done
                if progress and total >= 10**6:
                    progress(done // 10**6, total // 10**6)
        return result

    def _find(self, paths: list[Path]) -> list[_File]:
        result, files = self._result, {}
        for named in paths:
            is_folder = named.is_dir() and str(named) != "-"
            found = log_files.files_in(named.absolute(), self._refuse) if is_folder else [str(named)]
            for path in found:
                try:
                    if path != "-" and (file := self._as_log(path)):
                        files[file.row.path] = file
                    elif _may_hold_events_or_spans(Path(path), is_named=not is_folder):
                        result.others.append(Path(path))
                    else:
                        result.skipped.append(Path(path))
                except READ_ERRORS as error:
                    if not is_folder:
                        result.others.append(named)  # Their reader says what is wrong with it.
                    elif not isinstance(error, FileNotFoundError):
                        self._refuse(error, path)
        return list(files.values())

    def _as_log(self, path: str) -> _File | None:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # A pipe can be read only once.
            return None
        is_quiet = status.st_mtime_ns // 1000 < now() - SILENCE_LIMIT
        stamp = f"{status.st_size} {status.st_mtime_ns} {is_quiet:d}"
        row = self._rows.get(key := digest(ascii(os.path.abspath(path))))
        if row and row.stamp == stamp and (row.kept or not self._kept):
            return _File(path, status.st_size, is_quiet, row, None)
        identity = log_files.identify(Path(path))
        if identity is None:
            return None
        parent = digest(identity.parent_id) if identity.parent_id else None
        kept = max(row.kept if row else 0, int(self._kept))
        row = self._rows[key] = _Row(key, stamp, kept, digest(identity.log_id), parent)
        return _File(path, status.st_size, is_quiet, row, identity)

    def _changed_sessions(self, files: list[_File]) -> list[tuple[list[Log], list[_Row]]]:
        """Oldest first, the logs of each session, with parents before their sub-agents."""
        parents = {row.log: row.parent for row in self._rows.values() if row.parent}
        families: defaultdict[int, list[tuple[int, _File]]] = defaultdict(list)
        for file in files:
            line = [file.row.log]
            while line[-1] in parents and parents[line[-1]] not in line:
                line.append(parents[line[-1]])
            families[line[-1]].append((len(line), file))
        changed = []
        for family in families.values():
            if any(file.identity for _, file in family):
                try:
                    logs = _logs_of(family)
                    changed.append((logs[0].age(), logs, [file.row for _, file in family if file.identity]))
                except READ_ERRORS as error:
                    self._refuse(error, family[0][1].path)
        return [(logs, rows) for _, logs, rows in sorted(changed, key=lambda each: each[0])]

    def _read(self, logs: list[Log]) -> LoggedSession | None:
        session = LoggedSession(logs[0].identity.parent_id or logs[0].identity.log_id)
        for log in logs:
            try:
                self._result.unread += log.read_into(session)
            except READ_ERRORS as error:
                self._refuse(error, log.path)
                return None
        self._result.cut_off += [log.path for log in logs if log.ends_mid_line]
        return session

    def _store_all(self, sessions: list[LoggedSession], rows: list[_Row]) -> None:
        """In one transaction with the notes of what was read, so that a kill loses and repeats nothing."""
        with self._store.transaction() as db:
            indexed = self._writer.add(sessions)
            db.executemany("REPLACE INTO log_files VALUES (?, ?, ?, ?, ?)", rows)
        self._result.events += indexed.events
        self._result.erased += indexed.erased

    def _refuse(self, error: Exception, path: object = None) -> None:
        path, why = getattr(error, "filename", None) or path, getattr(error, "strerror", None) or error
        self._result.refused.append(f"Cannot read {path}: {why}.")


def _logs_of(family: list[tuple[int, _File]]) -> list[Log]:
    """Of two copies of one log, as in a backup, only the longer."""
    logs: dict[tuple[int, int, str], Log] = {}
    for depth, file in sorted(family, key=lambda each: each[1].size):
        identity = file.identity or log_files.identify(Path(file.path))
        if identity is None:
            raise EOFError("it was replaced while it was read")
        logs[depth, identity.started_at, identity.log_id] = Log(
            Path(file.path), identity, file.size, file.is_quiet
        )
    return [logs[key] for key in sorted(logs)]


def _may_hold_events_or_spans(path: Path, *, is_named: bool) -> bool:
    """A named file is given the benefit of the doubt, unless it is a log with only titles and snapshots."""
    record = log_files.first_record(path) if path.is_file() else {}
    if record.keys() >= {"timestamp", "session_id", "type"} or is_telemetry(record):
        return True
    return is_named and not ("type" in record and record.keys() & {"leafUuid", "messageId", "sessionId"})
