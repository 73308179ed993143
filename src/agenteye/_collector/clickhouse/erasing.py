"""Have ClickHouse delete erased sessions, and see that it has.

It deletes in the background, by a mutation for each table, which may stall, fail or be killed. So an erasure
is done only when a query finds none of its rows, on any replica.
"""

import time
from collections.abc import Sequence

from agenteye._base.wording import one_line
from agenteye._collector.clickhouse.layout import TableLayout
from agenteye._collector.clickhouse.schema import Table
from agenteye._collector.clickhouse.statements import ACCESS_DENIED, Failed, Statements
from agenteye._store.destinations.changes import Erasure

AT_ONCE = 5000  # A statement may have 256 KiB.
REPEAT_SECONDS = 600  # The least time before a deletion that came to nothing is asked for again.


class Eraser:
    def __init__(self, statements: Statements, layout: TableLayout) -> None:
        self._statements = statements
        self._layout = layout
        self._asked: set[tuple[str, Erasure]] = set()  # With a table's name, so that no retry asks twice.
        self._may_repeat_at = 0.0

    def start(self, erasures: Sequence[Erasure], tables: list[Table]) -> None:
        for table in tables:
            new = [erasure for erasure in erasures if (table.name, erasure) not in self._asked]
            for first in range(0, len(new), AT_ONCE):
                some = new[first : first + AT_ONCE]
                self._statements.run(self._layout.deletion(table, some))
                self._asked.update((table.name, erasure) for erasure in some)
                self._may_repeat_at = time.monotonic() + REPEAT_SECONDS

    def check(self, erasures: Sequence[Erasure], tables: list[Table]) -> str | None:
        """Of up to `AT_ONCE` erasures. The result is that of `Destination.follow_up`."""
        try:
            is_under_way, cause = self._statements.ask(self._layout.unfinished_deletion(erasures[-1]))
            if is_under_way:
                return cause and f"an erasure's mutation fails: {one_line(cause, 300)}"
            has_ended = True
        except Failed as failure:
            if failure.code != ACCESS_DENIED:
                raise
            has_ended = False  # Nothing is known but what the rows say.

        left = [each for each in tables if not self._statements.ask(self._layout.absence(each, erasures))[0]]
        if left and not has_ended:
            return ""
        if left and time.monotonic() < self._may_repeat_at:
            return (
                f"erased rows are still in {left[0].name}, and no mutation is under way; it will be repeated"
            )
        self._asked -= {(table.name, erasure) for table in tables for erasure in erasures}
        self.start(erasures, left)
        return "" if left else None
