"""Bind a session and its fields."""

from typing import Any

from agenteye._base.coercion import Id, as_id
from agenteye._base.ids import new_trace_id
from agenteye._model.vocabulary import refuse_reserved
from agenteye._record.place import Place, current, fields_of_new_session
from agenteye._record.scopes.block import Block


class Session(Block):
    def __init__(self, session_id: Id | None, fields: dict[str, Any]) -> None:
        self._session_id = None if session_id is None else as_id(session_id)
        self._fields = fields

    def __enter__(self) -> Place:
        if self._place is not None:
            self._refuse_reentry()
        outer = current()
        if outer is not None and self._session_id in (None, outer.session_id):
            place = outer._copy({**outer.fields, **self._fields}, outer)
        else:
            session_id = new_trace_id() if self._session_id is None else self._session_id
            place = Place(session_id, fields_of_new_session(self._fields, outer), _outer=outer)
        self._move_to(place, traced=False)
        return place

    async def __aenter__(self) -> Place:
        return self.__enter__()


def session(session_id: Id | None = None, **fields: Any) -> Session:
    """Put everything inside the block in one session, with these fields on every event. Writes nothing.

    With no id, the session around the block goes on with more fields, or else a new one gets a random id.
    """
    if fields:
        refuse_reserved(fields, shared=True)
    return Session(session_id, fields)
