"""What `--sort` means."""

from collections.abc import Mapping
from typing import NamedTuple

from agenteye._base.errors import UserError
from agenteye._store.queries.conditions import FIELD_PREFIX, SCORE_PREFIX, mean_score
from agenteye._store.queries.labels import is_empty, is_field, is_score
from agenteye._store.queries.where import Where


class Sortable(NamedTuple):
    """What a kind of row can be sorted by, in SQL."""

    figures: Mapping[str, str]  # By name. One is "started".
    fields: str  # Its custom fields, as JSON.
    scores: str  # Which scores `c` are its own.
    wider_scores: str = "0"  # And which stand in if it has none.


def order_by(where: Where, sortable: Sortable, sort: str, reverse: bool) -> str:
    """Largest or newest first, unless reversed. Rows without a value come last, and ties newest first."""
    key, started = _key(where, sortable, sort), sortable.figures["started"]
    if key == started:
        return f"{key} {'ASC' if reverse else 'DESC'}"  # As its index has it.
    return f"{key} {'ASC NULLS LAST' if reverse else 'DESC'}, {started} DESC"


def _key(where: Where, sortable: Sortable, sort: str) -> str:
    store, figures, field = where.store, sortable.figures, sort.removeprefix(FIELD_PREFIX)
    if sort in figures:
        return figures[sort]
    score = sort.removeprefix(SCORE_PREFIX)
    if is_score(store, score):
        own, wider = (mean_score(where, score, owned) for owned in (sortable.scores, sortable.wider_scores))
        return f"ifnull({own}, {wider})"
    if is_field(store, field) or is_empty(store):
        return f"(SELECT atom FROM json_each({sortable.fields}) field WHERE field.key = {where.bind(field)})"
    short = sort.removesuffix("_usd").removesuffix("_ms").removesuffix("_at")  # From its column's name.
    if short in figures:
        return figures[short]
    raise UserError(f"Cannot sort by {sort!r}. Sort by {', '.join(figures)}, a score or a custom field.")
