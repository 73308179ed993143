"""Stand between a response's body and its reader, and show each piece to the call."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any

from agenteye._instrument.call import Call


class Tap:
    """A body may outlive its caller's frame, and may be dropped unread."""

    def __init__(self, tapped: Any, call: Call) -> None:
        self._tapped = tapped
        self._call = call

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_tapped"), name)

    def __del__(self) -> None:
        self._call.drop()

    def close(self) -> None:
        self._call.drop()
        self._tapped.close()

    def _relay(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        with self._call as call:
            for piece in pieces:
                call.add(piece)
                yield piece
        call.end()

    async def _relay_async(self, pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        with self._call as call:
            async for piece in pieces:
                call.add(piece)
                yield piece
        call.end()
