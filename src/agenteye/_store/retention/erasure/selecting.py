"""Find the sessions that a user means to erase. In doubt a session is only named, and not selected."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

import orjson

from agenteye._base.encoding import text_of
from agenteye._base.errors import UserError
from agenteye._model.conditions import parse_condition
from agenteye._model.filters import comma_list
from agenteye._model.sessions.steps import NEVER_CUSTOM, NOT_CUSTOM
from agenteye._model.vocabulary import Event
from agenteye._store.bulk import among_ids
from agenteye._store.database import Store
from agenteye._store.deletion import erasure, records, tombstones
from agenteye._store.destinations import changes
from agenteye._store.retention.spool_search import events_in, published_files, unpublished_files
from agenteye._store.text import read_events

Wanted = dict[str, set[str]]  # By field, the values of which a session must have one.

_ENVELOPE = ("environment", "agent_id")
_SCORERS = """SELECT given_in FROM session_rows s JOIN score_rows ON session = key
    WHERE session_id IN ({}) AND EXISTS (SELECT 1 FROM session_rows WHERE session_id = given_in)"""


@dataclass
class Selection:
    """The lists hold ids."""

    wanted: Wanted
    sessions: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # Named, but this folder has no sign of them.
    erased: list[str] = field(default_factory=list)  # Named, but nothing is left of them.
    of_others: list[str] = field(default_factory=list)  # A step has the value, but the session has another.
    scorers: list[str] = field(default_factory=list)  # They scored a selected one, and so may quote it.


def parse_wanted(conditions: Sequence[str]) -> Wanted:
    wanted: Wanted = defaultdict(set)
    for text in conditions:
        condition = parse_condition(text, example="user_id=u-17")
        if condition.operator != "=" or not condition.value.strip(" '\""):
            raise UserError(
                f"erase takes only a field and its value, like user_id=u-17, and not {text!r}."
                " For any other choice, find the ids with `agenteye sessions`, and pass --session."
            )
        wanted[condition.name.removeprefix("field:")] |= condition.spellings()
    return dict(wanted)


def select(store: Store, names: Sequence[str], wanted: Wanted) -> Selection:
    """A session must be one of `names`, if there are any, and have all that is `wanted`.

    Its replays and judges are selected with it.
    """
    selection = Selection(wanted)
    unlisted = _unlisted_sessions(store, wanted, {id_ for name in names for id_ in (name, *comma_list(name))})
    named = _look_up(store, names, unlisted, selection)
    if wanted:
        matching = [(id_, True) for id_, values in unlisted.items() if _has_all(values, wanted)]
        allowed = set(named)
        for id_, is_owned in chain(matching, _labelled_sessions(store, wanted)):
            if id_ in allowed or not names:
                (selection.sessions if is_owned else selection.of_others).append(id_)
    selection.sessions = erasure.with_copies(store.db, selection.sessions if wanted else named)
    selected = set(selection.sessions)
    selection.of_others = [id_ for id_ in selection.of_others if id_ not in selected]
    selection.scorers = sorted({id_ for (id_,) in among_ids(store.db, _SCORERS, selected)} - selected)
    return selection


def _look_up(store: Store, names: Sequence[str], unlisted: Container[str], selection: Selection) -> list[str]:
    """The named sessions of which there may be something to erase. The others are noted in `selection`."""

    def is_here(id_: str) -> bool:
        return id_ in unlisted or bool(store.value("SELECT 1 FROM session_rows WHERE session_id = ?", id_))

    def was_here(id_: str) -> bool:
        return bool(records.own(store.db, records.digest(id_)) or tombstones.find(store.db, [id_]))

    ids = []
    for name in names:  # An id may have a comma in it.
        ids += [name] if is_here(name) or was_here(name) else comma_list(name)
    erased = tombstones.find(store.db, ids)
    has_copies = changes.followers(store.db)  # ClickHouse may hold a session that this store never had.
    found = []
    for id_ in dict.fromkeys(ids):
        if not is_here(id_) and id_ in erased and not erased[id_].reopened_at:
            selection.erased.append(id_)
        elif is_here(id_) or was_here(id_) or has_copies:
            found.append(id_)
        else:
            selection.unknown.append(id_)
    return found


def _has_all(values: dict[str, str], wanted: Wanted) -> bool:
    return all(values.get(name) in texts for name, texts in wanted.items())


def _labelled_sessions(store: Store, wanted: Wanted) -> Iterator[tuple[str, bool]]:
    """The stored sessions in which the values occur, and whether they are each session's own."""
    labelled = " INTERSECT ".join(
        f"SELECT session FROM labels WHERE name = ? AND value IN ({', '.join('?' * len(texts))})"
        for texts in wanted.values()
    )
    # A session that another process is deriving again may lack its labels for now.
    query = f"""SELECT key, session_id, key IN ({labelled}) AS has_labels, fields, environment, agent_id
        FROM session_rows WHERE events > 0 AND key IN ({labelled} UNION SELECT session FROM backlog)
        ORDER BY started_at"""
    parameters = [part for name, texts in wanted.items() for part in (name, *texts)]
    for key, session_id, has_labels, fields, *envelope in store.db.execute(query, parameters * 2):
        own = orjson.loads(fields) | dict(zip(_ENVELOPE, envelope, strict=True))
        values = {
            name: text_of(own[name]) if name in own else _only_value(store, key, name) for name in wanted
        }
        is_owned = _has_all({name: value for name, value in values.items() if value}, wanted)
        if is_owned or has_labels:
            yield session_id, is_owned


def _only_value(store: Store, key: int, name: str) -> str | None:
    """For a field that only model calls have, which is therefore not among the session's."""
    query = "SELECT min(value) FROM labels WHERE name = ? AND session = ? GROUP BY name HAVING count(*) = 1"
    value: str | None = store.value(query, name, key)
    return value


def _unlisted_sessions(store: Store, wanted: Wanted, named: set[str]) -> dict[str, dict[str, str]]:
    """The first wanted values of sessions that have no labels: those with only scores, those that were
    pruned but are still in the spool, and those that a writer has yet to publish."""

    @lru_cache(50_000)
    def is_listed(id_: str) -> bool:
        return bool(store.value("SELECT events FROM session_rows WHERE session_id = ?", id_))

    sessions: dict[str, dict[str, str]] = {}
    if wanted or not all(map(is_listed, named)):
        for event in _events_outside_lists(store):
            id_ = event["session_id"]
            values = _values_of(event, wanted)
            if (values or id_ in named) and not is_listed(id_):
                sessions[id_] = values | sessions.get(id_, {})
    return sessions


def _events_outside_lists(store: Store) -> Iterable[Event]:
    scores = "SELECT id FROM session_rows s CROSS JOIN event_rows e ON e.session = s.key WHERE s.events = 0"
    yield from (event for _, _, event in read_events(store, [id_ for (id_,) in store.db.execute(scores)]))
    for list_files in published_files, unpublished_files:
        for path in list_files(store):
            yield from (event for _, event in events_in(path))


def _values_of(event: Event, wanted: Wanted) -> dict[str, str]:
    """On an answer to a wait, `user_id` is a standard field that says who answered, and so is left out."""
    standard = NOT_CUSTOM.get(event["type"], NEVER_CUSTOM)
    names = (name for name in wanted if name in _ENVELOPE or name not in standard)
    return {name: text_of(event[name]) for name in names if event.get(name) is not None}
