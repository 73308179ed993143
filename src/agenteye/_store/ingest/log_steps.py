"""Store each step of a log once, in the session that brought it first.

`log_steps` remembers that for good. So copies in other logs are left out, also once the original is gone,
and what was pruned or erased does not come back.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter

from agenteye._base.clock import format_timestamp
from agenteye._model.content import withhold_content
from agenteye._model.logs.session import LoggedSession
from agenteye._model.pricing import CostOf
from agenteye._model.session_masking import SessionMask
from agenteye._model.vocabulary import CLOSES, Event
from agenteye._record.line import encode_line
from agenteye._store.bulk import AMONG, insert, json_text
from agenteye._store.database import Store
from agenteye._store.deletion import deleting, records
from agenteye._store.deletion.records import Kind
from agenteye._store.schema import Origin
from agenteye._store.text import read_events

_OPENER, _CLOSER = 1, 2  # Bits for the two events of a step.
_PROVISIONAL = f"""SELECT session, id FROM event_rows JOIN session_rows ON key = session
    WHERE session_id = ? AND origin = {Origin.PROVISIONAL}"""


@dataclass(slots=True)
class _Step:
    """A row of `log_steps`."""

    session: int
    stored: int = 0
    with_content: int = 0


def claim_new_lines(
    store: Store, session: LoggedSession, cost_of: CostOf, *, content: bool, mask: bool
) -> tuple[list[bytes], list[bytes]]:
    """Return the final and the provisional lines that the caller must store, in this same transaction."""
    own = records.digest(session.session_id)
    ids = [_step_id(event) for event in (*session.final, *session.provisional)]
    rows = store.db.execute(f"SELECT * FROM log_steps WHERE span {AMONG}", [json_text(ids)])
    steps = {id_: _Step(*values) for id_, *values in rows}
    changed: dict[int, _Step] = {}
    final: list[Event] = []
    provisional: list[Event] = []
    for place, (id_, event) in enumerate(zip(ids, (*session.final, *session.provisional), strict=True)):
        step = steps.get(id_) or steps.setdefault(id_, _Step(own))
        bit = _CLOSER if event["type"] in CLOSES else _OPENER
        if step.session != own or bit & (step.with_content if content else step.stored):
            continue
        changed[id_] = step
        if place < len(session.final):
            step.stored |= bit
            step.with_content |= bit if content else 0
            final.append(event)
        else:
            provisional.append(event)
    values = [(id_, own, step.stored, step.with_content) for id_, step in sorted(changed.items())]
    insert(store.db, "log_steps", values)

    pruned = (each.until for each in records.own(store.db, own) if each.kind in (Kind.PRUNE, Kind.TRIM))
    pruned_until = format_timestamp(max(pruned, default=0))
    masked = SessionMask([*session.final, *session.provisional]) if mask and changed else None

    def lines_of(events: list[Event]) -> list[bytes]:
        kept: Iterable[Event] = (
            event
            for event in sorted(events, key=itemgetter("timestamp"))
            if event["timestamp"] > pruned_until
        )
        if not content:
            kept = (withhold_content(event, "--no-content") for event in kept)
        return list(map(encode_line, map(masked, kept) if masked else kept))

    provisional_lines = lines_of(provisional)
    _withdraw_outdated(store, session.session_id, changed.keys(), provisional_lines, cost_of)
    return lines_of(final), provisional_lines


def _step_id(event: Event) -> int:
    return int(event["span_id"], 16) - 2**63


def _withdraw_outdated(
    store: Store, session_id: str, steps: Iterable[int], current: list[bytes], cost_of: CostOf
) -> None:
    """Delete the provisional events of these steps, but for those that are still `current`."""
    keys = {id_: key for key, id_ in store.db.execute(_PROVISIONAL, [session_id])}
    outdated = [
        id_
        for id_, _, event in read_events(store, keys)
        if "span_id" in event and _step_id(event) in steps and encode_line(event) not in current
    ]
    if outdated:
        deleting.withdraw_events(store, keys[outdated[0]], outdated, None, cost_of)
