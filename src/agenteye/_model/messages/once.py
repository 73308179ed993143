"""Convert each message of a conversation once, though every request repeats it."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import ne
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_MOST_LISTS = 16  # Conversations that can take turns without being converted again.


def common_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """How many items two sequences begin with that are equal."""
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))


class ConvertOnce(Generic[T]):
    """Maps `convert` over lists, and reuses its results for the items that a recent list held.

    Results are shared between the lists returned, so neither they nor the items may be changed.
    """

    def __init__(self, convert: Callable[[Any], T]) -> None:
        self._convert = convert
        self._recent: deque[tuple[Sequence[Any], list[T]]] = deque(maxlen=_MOST_LISTS)  # Newest first.

    def __call__(self, items: Sequence[Any]) -> list[T]:
        if not items:
            return []
        earlier, results, shared = self._take_closest(items)
        # After a window has slid, the same objects are at other places.
        moved = dict(zip(map(id, earlier[shared:]), results[shared:], strict=True))
        results = results[:shared]
        results += [moved[id(item)] if id(item) in moved else self._convert(item) for item in items[shared:]]
        self._recent.appendleft((items, results))
        return results

    def _take_closest(self, items: Sequence[Any]) -> tuple[Sequence[Any], list[T], int]:
        """The recent list that `items` goes on from, its results, and how many items both begin with."""
        closest: tuple[Sequence[Any], list[T], int] = (), [], 0
        for place, (earlier, results) in enumerate(self._recent):
            shared = common_length(earlier, items) if earlier[0] == items[0] else 0
            # The last message or two may have lost a cache marker.
            if shared > len(earlier) // 2 and shared >= len(earlier) - 2:
                del self._recent[place]
                return earlier, results, shared
            if place == 0 or shared > closest[2]:
                closest = earlier, results, shared
        return closest
