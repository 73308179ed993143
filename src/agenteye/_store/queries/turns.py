"""Queries for turns."""

from collections.abc import Callable, Iterator

from agenteye._model.filters import Filters, kind_of
from agenteye._model.rows import TurnRow, column_names
from agenteye._model.sessions.turn_text import cut, input_of, is_cut, output_of
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.derived import TURN_STATUS
from agenteye._store.queries.conditions import TURN_FIELDS
from agenteye._store.queries.filters import for_turns, narrowed
from agenteye._store.queries.sorting import Sortable, order_by
from agenteye._store.queries.where import row_maker, select_by_id
from agenteye._store.text import read_events

FIRST_INPUT = "SELECT input FROM turn_rows WHERE session = {} AND input != '' ORDER BY started_at LIMIT 1"

_EARLY_EVENTS = 20
_SORTABLE = Sortable(
    figures={
        "started": "t.started_at",
        "duration": "t.duration_ms",
        "waiting": "t.waiting_ms",
        "cost": "(SELECT cost_usd FROM turns WHERE id = t.id)",
        "tokens": "t.fresh_tokens + t.cache_read_tokens + t.cache_write_tokens + t.output_tokens",
        "errors": "t.errors",
        "model_calls": "t.model_calls",
        "tool_calls": "t.tool_calls",
        "status": f"(SELECT {TURN_STATUS} FROM session_rows s WHERE s.key = t.session)",
    },
    fields=TURN_FIELDS,
    scores="c.turn = t.id",
    wider_scores="c.session = t.session AND c.span_id = ''",
)
_WITH_COMMENTS = """(SELECT *, (
    SELECT json_group_array(json_object('name', name, 'source', nullif(source, ''), 'comment', comment))
    FROM (SELECT * FROM score_rows WHERE turn = turns.id AND comment != '' ORDER BY at, id)
) AS comments FROM turns)"""
_make_row = row_maker(TurnRow)


def list_turns(
    store: Store,
    filters: Filters,
    *,
    sort: str = "started",
    reverse: bool = False,
    whole_text: bool = True,
    limit: int | None = None,
    offset: int = 0,
) -> Iterator[TurnRow]:
    where = for_turns(store, narrowed(store, filters, limit))
    order = order_by(where, _SORTABLE, sort, reverse)
    ids = where.ids(f"SELECT id FROM turn_rows t WHERE {where} ORDER BY {order}, id", limit, offset)
    turns = map(_make_row, select_by_id(store, column_names(TurnRow), _WITH_COMMENTS, ids))
    return (_made_whole(store, turn) for turn in turns) if whole_text else turns


def find_turn(store: Store, id_: int) -> TurnRow | None:
    found = map(_make_row, select_by_id(store, column_names(TurnRow), _WITH_COMMENTS, [id_]))
    return next((_made_whole(store, turn) for turn in found), None)


def first_message(store: Store, session_id: str) -> str | None:
    """The start of what a session's user first said. One without agents has no turn, so its events tell."""
    key = store.value("SELECT key FROM session_rows WHERE session_id = ?", session_id)
    if said := store.value(FIRST_INPUT.format("?"), key):
        return str(said)
    early = f"SELECT id, type FROM event_rows WHERE session = ? ORDER BY at LIMIT {_EARLY_EVENTS}"
    calls = [id_ for id_, type_ in store.db.execute(early, [key]) if kind_of(type_) == "model"]
    messages = (input_of(event) for _, _, event in read_events(store, calls[:2]))
    return next((cut(text) for text in messages if text), None)


def _made_whole(store: Store, turn: TurnRow) -> TurnRow:
    """The table holds only the start of a long message or answer."""

    def whole(start: str | None, event_id: int | None, text_in: Callable[[Event], str | None]) -> str | None:
        if event_id is None or not is_cut(start):
            return start
        return next((text_in(event) for _, _, event in read_events(store, [event_id])), start)

    turn.input = whole(turn.input, turn.input_event_id, input_of)
    turn.output = whole(turn.output, turn.output_event_id, output_of)
    return turn
