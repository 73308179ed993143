"""The processes that answer queries, as the server sees them. `answering.py` is what they run."""

import asyncio
import json
import subprocess
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import IO, cast

from agenteye._server.bodies import unavailable

END = b"\xff"  # Of an answer. UTF-8 never holds it.
QUEUE_SECONDS = 30

_CHUNK_BYTES = 2**20
_MOST_IDLE = 2


class Worker:
    def __init__(self, home: Path) -> None:
        self.is_answering = False
        command = [sys.executable, "-P", "-m", "agenteye._server.answering", str(home)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=_CHUNK_BYTES
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._output = cast(BufferedReader, self._process.stdout)
        self._pipes = ThreadPoolExecutor(1)

    @property
    def is_free(self) -> bool:
        return not self.is_answering and self._process.poll() is None

    async def ask(self, name: str, arguments: object) -> int:
        """Return the answer's HTTP status."""
        self.is_answering = True
        request = json.dumps([name, arguments]).encode() + b"\n"
        return await asyncio.wrap_future(self._pipes.submit(self._ask, request))

    async def read(self) -> bytes:
        """More of the answer."""
        chunk = await asyncio.wrap_future(self._pipes.submit(self._output.read1, _CHUNK_BYTES))
        if not chunk:
            raise BrokenPipeError
        self.is_answering = not chunk.endswith(END)
        return chunk.removesuffix(END)

    def end(self) -> None:
        self._process.kill()
        self._pipes.submit(self._clear_up)
        self._pipes.shutdown(wait=False)

    def _ask(self, request: bytes) -> int:
        self._input.write(request)
        self._input.flush()
        if not (status := self._output.readline()):
            raise BrokenPipeError
        return int(status)

    def _clear_up(self) -> None:
        with suppress(OSError), self._process:  # Leaving it closes the pipes, and reaps the process.
            pass


class Workers:
    """Started when they are first needed. One that is given back in the middle of an answer is ended."""

    def __init__(self, home: Path, *, most: int) -> None:
        self._home = home
        self._places = asyncio.Semaphore(most)
        self._idle: list[Worker] = []

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[Worker]:
        try:
            await asyncio.wait_for(self._places.acquire(), QUEUE_SECONDS)
        except TimeoutError:
            raise unavailable("The server is busy with other queries. Try again.") from None
        try:
            self._idle = [worker for worker in self._idle if worker.is_free]
            worker = self._idle.pop() if self._idle else Worker(self._home)
            try:
                yield worker
            finally:
                if worker.is_free and len(self._idle) < _MOST_IDLE:
                    self._idle.append(worker)
                else:
                    worker.end()
        finally:
            self._places.release()
