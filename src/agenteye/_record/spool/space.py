"""How much the spool may still take of its disk. Recording must never be what fills it."""

import os
from typing import NamedTuple

from agenteye._base.interruptions import raise_if_interruption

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
        disk = os.statvfs(folder)
    except FileNotFoundError:
        parent = os.path.dirname(folder)
        return AMPLE if parent == folder else measure_space(parent)
    except (AttributeError, OSError) as error:  # Windows has no statvfs.
        raise_if_interruption(error)
        return AMPLE
    if not disk.f_blocks:
        return AMPLE
    free = disk.f_bavail * disk.f_frsize
    low = min(disk.f_blocks * disk.f_frsize * LOW_SHARE, LOW_BYTES)
    few_inodes = disk.f_files * LOW_SHARE  # None at all on a file system that makes them as needed.
    is_out_of_inodes = disk.f_favail < min(few_inodes * RESERVE_SHARE, MOST_RESERVED_INODES)
    return Space(
        for_content=free - low,
        for_events=0 if is_out_of_inodes else free - low * RESERVE_SHARE,
        is_low_on_inodes=disk.f_favail < few_inodes,
    )
