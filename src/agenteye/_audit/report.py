"""What verifying found."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from agenteye._audit.seal_file import Fingerprint, Seal
from agenteye._base.clock import format_timestamp
from agenteye._base.quantities import HOUR, micros_of
from agenteye._base.wording import duration_text, plural

LONG_AFTER = HOUR
_MOST_FAULTS = 1000  # Further ones are only counted.
_DELETIONS = {"prune": "Pruned", "trim": "Trimmed", "erase": "Erased", "replace": "Replaced by an import"}


@dataclass
class Dated:
    """A number of events, and the times of the first and the last."""

    count: int = 0
    first: int = 2**62
    last: int = 0

    def add(self, *times: int) -> None:
        self.count += len(times)
        self.first, self.last = min(self.first, *times), max(self.last, *times)

    def __str__(self) -> str:
        first, last = time_text(self.first), time_text(self.last)
        return f"{plural(self.count, 'event')} dated {first if first == last else f'{first} to {last}'}"


def dated(events: Iterable[Fingerprint]) -> Dated:
    times = [at for _, at, _ in events]
    return Dated(len(times), min(times), max(times))


def session_name(session: int, session_id: str | None) -> str:
    if session_id is not None:
        return f"session {session_id!r}"
    return f"the session whose id has the SHA-256 {session.to_bytes(8, 'little', signed=True).hex()}…"


def time_text(micros: int) -> str:
    return format_timestamp(micros)[:19] + "Z"


@dataclass
class Report:
    faults: list[str] = field(default_factory=list)
    fault_count: int = 0
    seals: int = 0
    proven: int = 0  # Events that are as they were sealed.
    first_sealed_at: int = 0
    last_sealed_at: int = 0
    # By day and kind of deletion.
    deleted_events: Counter[tuple[str, str]] = field(default_factory=Counter)
    deleted_sessions: Counter[tuple[str, str]] = field(default_factory=Counter)
    late: Dated = field(default_factory=Dated)
    longest_delay: int = 0
    unsealed: int = 0  # Events that came after the last seal.

    def fault(self, text: str) -> None:
        self.fault_count += 1
        if self.fault_count <= _MOST_FAULTS:
            self.faults.append(text)

    def unequal(self, name: str, *, lacking: Collection[Fingerprint], extra: Collection[Fingerprint]) -> None:
        """A sealed event that is lacking has been changed if another one has its time."""
        changed_at = {at for _, at, _ in lacking} & {at for _, at, _ in extra}
        if changed := [event for event in lacking if event[1] in changed_at]:
            self.fault(f"{name} has {dated(changed)} that changed after sealing")
        if gone := [event for event in lacking if event[1] not in changed_at]:
            self.fault(f"{name} lacks {dated(gone)}: sealed, and gone without a record")
        if added := [event for event in extra if event[1] not in changed_at]:
            self.fault(f"{name} has {dated(added)} that no seal holds")

    def count_deleted(self, kind: str, at: int, events: int) -> None:
        day = time_text(at)[:10]
        self.deleted_events[day, kind] += events
        self.deleted_sessions[day, kind] += 1

    def count_proven(self, seal: Seal, events: list[Fingerprint]) -> None:
        self.proven += len(events)
        sealed_at = micros_of(seal.header.sealed_at)
        if late := [at for _, at, _ in events if at < sealed_at - LONG_AFTER]:
            self.late.add(*late)
            self.longest_delay = max(self.longest_delay, sealed_at - min(late))

    def lines(self) -> list[str]:
        lines = [f"FAULT: {fault[0].upper()}{fault[1:]}." for fault in self.faults]
        if self.fault_count > len(self.faults):
            lines.append(f"FAULT: and {self.fault_count - len(self.faults):,} more.")
        for (day, kind), events in sorted(self.deleted_events.items()):
            sessions = plural(self.deleted_sessions[day, kind], "session")
            lines.append(f"{_DELETIONS[kind]} on {day}: {plural(events, 'sealed event')} of {sessions}.")
        if self.late.count:
            delay = duration_text(self.longest_delay / 1000)
            lines.append(f"Sealed up to {delay} late, and proven only since then: {self.late}.")
        if self.unsealed:
            lines.append(f"Not sealed yet, and so not proven: {plural(self.unsealed, 'event')}.")
        if self.seals:
            first, last = time_text(self.first_sealed_at), time_text(self.last_sealed_at)
            lines.append(f"Unchanged since sealing: {plural(self.proven, 'event')}.")
            lines.append(f"Signed with this key: {plural(self.seals, 'seal')}, the newest made at {last}.")
            lines.append(f"A change before the first seal, at {first}, would not show.")
        if self.fault_count:
            lines.append(f"Not verified: {plural(self.fault_count, 'fault')}.")
        else:
            lines.append(f"Verified. The record is proven up to {time_text(self.last_sealed_at)}.")
        return lines
