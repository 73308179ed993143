"""For `stats`."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Unpack

from agenteye._explorer import Explorer
from agenteye._model.filters import FilterKeywords
from agenteye._model.rows import StatsRow
from agenteye._sources.asking import query


@query
def groups(
    reader: Explorer,
    by: Sequence[str],
    *,
    limit: int | None,
    with_total: bool,
    **filters: Unpack[FilterKeywords],
) -> Iterator[StatsRow]:
    """Any number of them in little memory, after their total if that is asked for."""
    # Its interim tables need a connection to themselves.
    with Explorer(reader.home, live=False) as own, own.figures.breakdown(by, **filters).read() as sums:
        if with_total:
            yield from sums.rows(by=[], with_scores=True)
        yield from islice(sums.rows(with_scores=True), limit)
