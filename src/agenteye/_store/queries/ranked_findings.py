"""Any number of findings, costliest first, in little memory."""

import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from tempfile import SpooledTemporaryFile

import orjson

from agenteye._analysis.findings.finding import Batch, Finding, sort_cost

_MEMORY_BYTES = 8 * 2**20  # More than this waits in a file that has no name.


class RankedFindings:
    """They can be gone through more than once."""

    def __init__(self, batches: Iterable[Batch], progress: Callable[[int, int], None] | None = None) -> None:
        self.sessions = 0
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        starts, costs = array("q"), array("d")
        for findings, done, self.sessions in batches:
            for finding in findings:
                starts.append(self._file.tell())
                costs.append(sort_cost(finding))
                self._file.write(orjson.dumps(finding, option=orjson.OPT_APPEND_NEWLINE))
            if progress:
                progress(done, self.sessions)
        order = sorted(range(len(costs)), key=costs.__getitem__, reverse=True)
        self._starts = array("q", map(starts.__getitem__, order))

    def __iter__(self) -> Iterator[Finding]:
        for start in self._starts:
            self._file.seek(start)
            yield Finding(**orjson.loads(self._file.readline()))
