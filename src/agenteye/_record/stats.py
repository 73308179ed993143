"""Count what became of this process's events."""

from typing import NotRequired, TypedDict

from agenteye._base import fork


class Stats(TypedDict):
    recorded: int
    published: int
    truncated: int
    dropped: dict[str, int]
    low_disk: NotRequired[dict[str, int]]


class Counts:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.recorded = self.published = self.truncated = 0
        self.dropped: dict[str, int] = {}
        self.low_disk: dict[str, int] = {}

    def drop(self, reason: str) -> None:
        self.dropped.setdefault(reason, 0)
        self.dropped[reason] += 1

    def spare_disk(self, measure: str, times: int = 1) -> None:
        self.low_disk.setdefault(measure, 0)
        self.low_disk[measure] += times


counts = Counts()
fork.in_child(counts.reset)


def stats() -> Stats:
    """Count this process's events so far.

    `recorded` is every event taken in, `published` those that readers can see, and `truncated` those cut
    to fit a line. `dropped` maps a reason (`sampled_out`, `memory_full`) to the events given up for it.
    The bridge counts spans there too: `span_not_understood`, `span_queue_full` and `span_export_failed`.
    `low_disk` appears once the disk has run low, and counts what was done to spare it.
    """
    found = Stats(
        recorded=counts.recorded,
        published=counts.published,
        truncated=counts.truncated,
        dropped=dict(counts.dropped),
    )
    if counts.low_disk:
        found["low_disk"] = dict(counts.low_disk)
    return found
