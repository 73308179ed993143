"""When the start of an id stands for a session."""

import re
from collections.abc import Sequence

from agenteye._base.errors import UserError

_SHORTEST_START = 6
# A trace id or a random UUID. The start of any other id may be the whole id of a session that is gone.
_RANDOM_ID = re.compile(
    r"(?=.*[a-f])([0-9a-f]{16}|[0-9a-f]{32}|[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f-]{21})", re.I
)


def only_meant(start: str, ids: Sequence[str], place: object) -> str:
    """`ids` are up to two that begin with `start`, which is no whole id in that place."""
    if len(ids) == 1 and len(start) >= _SHORTEST_START and _RANDOM_ID.fullmatch(ids[0]):
        return ids[0]
    missing = f"There is no session {start!r} in {place}."
    if len(ids) > 1:
        raise UserError(f"{missing} Several sessions start with it, such as {ids[0]!r} and {ids[1]!r}.")
    raise UserError(f"{missing} Did you mean {ids[0]!r}?" if ids else missing)
