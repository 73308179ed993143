"""How much the spool may still take of its disk. Recording must never be what fills it."""

import os
from typing import NamedTuple

from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.platforms import system

LOW_SHARE = 0.05
LOW_BYTES = 1024**3
RESERVE_SHARE = 0.25  # This share of the low-space limit is never used, and stays free for the host.
MOST_RESERVED_INODES = 10_000


class Space(NamedTuple):
    """What is left before each of the limits."""

    for_content: float  # Bytes, until content is withheld.
    for_events: float  # Bytes, until the disk counts as full.
    is_low_on_inodes: bool


class NearlyFull(OSError):
    def __init__(self) -> None:
        super().__init__("the disk is nearly out of space or inodes")


AMPLE = Space(for_content=float("inf"), for_events=float("inf"), is_low_on_inodes=False)


def measure_space(folder: str) -> Space:
    """The space on the disk that holds a folder, or will. A disk that does not tell has ample."""
    try:
        size, free, inodes, free_inodes = system.measure_disk(folder)
    except FileNotFoundError:
        parent = os.path.dirname(folder)
        return AMPLE if parent == folder else measure_space(parent)
    except (AttributeError, OSError) as error:  # A sandbox may have no statvfs.
        raise_if_interruption(error)
        return AMPLE
    if not size:
        return AMPLE
    low = min(size * LOW_SHARE, LOW_BYTES)
    few_inodes = inodes * LOW_SHARE  # None at all on a file system that makes them as needed.
    is_out_of_inodes = free_inodes < min(few_inodes * RESERVE_SHARE, MOST_RESERVED_INODES)
    return Space(
        for_content=free - low,
        for_events=0 if is_out_of_inodes else free - low * RESERVE_SHARE,
        is_low_on_inodes=free_inodes < few_inodes,
    )
