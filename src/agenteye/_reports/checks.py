"""For `check`."""

from typing import Unpack

from agenteye._check.checking import Report, check_store
from agenteye._explorer import Explorer
from agenteye._model.filters import FilterKeywords, Filters
from agenteye._sources.asking import query


@query
def checked(reader: Explorer, **filters: Unpack[FilterKeywords]) -> Report:
    return check_store(reader._store, Filters.parse(**filters))
