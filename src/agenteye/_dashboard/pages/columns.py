"""The columns of scores and custom fields in the lists of sessions and turns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from statistics import fmean
from typing import Literal, NamedTuple

from agenteye._base.encoding import text_of
from agenteye._dashboard.address import Address
from agenteye._dashboard.captions import score_text
from agenteye._explorer import Explorer
from agenteye.read import SessionRow, TurnRow

_MOST_COLUMNS = 3
_MOST_OF_A_KIND = 2
_MOST_CATEGORIES = 5_000  # Read for one page, the newest first.

Rows = Sequence[SessionRow] | Sequence[TurnRow]
Kind = Literal["field", "category", "number"]  # The last two are scores.


class ExtraColumn(NamedTuple):
    name: str
    kind: Kind
    rank: str  # A class of `tables.css`, which says how soon it gives way.
    cells: list[list[str]]  # Each row's values.


def extra_columns(reader: Explorer, address: Address, rows: Rows) -> list[ExtraColumn]:
    """What is sorted or filtered by is always shown. The commonest scores and fields follow if they fit."""
    conditions = [condition.name for condition in address.parsed.where]
    asked = [
        name.removeprefix("field:").removeprefix("score:") for name in (address.get("sort"), *conditions)
    ]
    means = _means(reader, rows, asked)
    numbers, fields = _commonest(means), _commonest(row.fields for row in rows)
    categories = _categories(reader, rows, [name for name in reader.names.scores() if name not in numbers])
    scores = [*numbers, *_commonest(categories)]
    known = {*scores, *reader.names.fields()}
    wanted = [*(name for name in asked if name in known), *scores[:_MOST_OF_A_KIND], *fields]
    names = list(dict.fromkeys(wanted))[: _MOST_COLUMNS if scores else _MOST_OF_A_KIND]

    def column(name: str) -> ExtraColumn:
        rank = "optional" if name in asked or name in scores else "extra"
        if name == names[0] and name in asked:
            rank = ""  # Even on a phone.
        if name in numbers:
            texts = [[score_text(own[name])] if name in own else [] for own in means]
            return ExtraColumn(name, "number", rank, texts)
        if name in scores:
            return ExtraColumn(name, "category", rank, [sorted(given.get(name, ())) for given in categories])
        values = [[text_of(row.fields[name])] if name in row.fields else [] for row in rows]
        return ExtraColumn(name, "field", rank, values)

    return sorted(map(column, names), key=attrgetter("kind", "name"))


def _commonest(mappings: Iterable[Mapping[str, object]]) -> list[str]:
    return [name for name, _ in Counter(name for mapping in mappings for name in mapping).most_common()]


def _means(reader: Explorer, rows: Rows, asked: list[str]) -> list[dict[str, float]]:
    """Each row's scores. A turn that lacks one that is asked for has its session's, as in the query."""
    given: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    if session_ids := {row.session_id for row in rows if isinstance(row, TurnRow) and any(asked)}:
        for score in reader.iter_scores(asked, session=session_ids):
            if score.span_id is None and score.value is not None:
                given[score.session_id][score.name].append(score.value)
    return [{name: fmean(some) for name, some in given[row.session_id].items()} | row.scores for row in rows]


def _categories(reader: Explorer, rows: Rows, names: list[str]) -> list[dict[str, set[str]]]:
    """Each row's, by the score's name. A row's own `scores` holds only numbers."""
    given: defaultdict[str | int | None, dict[str, set[str]]] = defaultdict(dict)
    if names and rows:
        session_ids = {row.session_id for row in rows}
        for score in reader.iter_scores(names, session=session_ids, limit=_MOST_CATEGORIES):
            if score.category is not None:
                for target in score.session_id, score.turn_id:
                    given[target].setdefault(score.name, set()).add(score.category)
    return [given[row.id if isinstance(row, TurnRow) else row.session_id] for row in rows]
