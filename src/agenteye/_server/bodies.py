"""Take a request's body in bounded memory, however large, slow or tightly packed it is."""

import asyncio
import gzip
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from starlette.requests import ClientDisconnect, Request

MAX_BODY_BYTES = 64 * 2**20  # Packed or unpacked. Python's exporter sends up to this much.
MEMORY_BYTES = 64 * 1024  # A larger body waits in a file that has no name.
SILENCE_SECONDS = 60
RETRY_AFTER_SECONDS = 2  # Stock exporters give up after ten.

_ENCODINGS = ("identity", "gzip", "deflate")


class Refused(Exception):
    """A request of which nothing was stored. The message is for its sender."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


def unavailable(message: str) -> Refused:
    return Refused(503, message, {"Retry-After": str(RETRY_AFTER_SECONDS)})


class Body:
    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self._file = file
        self._encoding = encoding

    def read(self) -> bytes:
        """Unpacked."""
        self._file.seek(0)
        try:
            data = self._unpack(MAX_BODY_BYTES + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise Refused(400, f"The body is not {self._encoding}, as its Content-Encoding says.") from None
        _check_size(len(data))
        return data

    def _unpack(self, most: int) -> bytes:
        if self._encoding == "gzip":
            with gzip.GzipFile(fileobj=self._file, mode="rb") as unpacked:
                return unpacked.read(most)
        if self._encoding == "identity":
            return self._file.read()
        unpacker = zlib.decompressobj()
        data = unpacker.decompress(self._file.read(), most)
        if len(data) < most and not unpacker.eof:
            raise EOFError
        return data


@asynccontextmanager
async def body_of(request: Request, folder: Path) -> AsyncIterator[Body]:
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding not in _ENCODINGS:
        raise Refused(415, "The Content-Encoding must be gzip, deflate or none at all.")
    _check_size(int(request.headers.get("content-length", 0)))
    async with kept(request.stream(), folder) as file:
        yield Body(file, encoding)


@asynccontextmanager
async def kept(chunks: AsyncIterator[bytes], folder: Path) -> AsyncIterator[IO[bytes]]:
    with SpooledTemporaryFile(MEMORY_BYTES, dir=str(folder)) as file:
        try:
            await _copy(chunks, file)
        except (TimeoutError, ClientDisconnect):
            raise Refused(408, "The body did not arrive whole.", {"Connection": "close"}) from None
        except OSError as error:
            raise unavailable(f"The body cannot be kept now: {error.strerror}.") from None
        yield file


async def _copy(chunks: AsyncIterator[bytes], file: IO[bytes]) -> None:
    async with asyncio.timeout(SILENCE_SECONDS) as silence:
        async for chunk in chunks:
            _check_size(file.tell() + len(chunk))
            file.write(chunk)
            silence.reschedule(asyncio.get_running_loop().time() + SILENCE_SECONDS)
    file.flush()


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = f"{MAX_BODY_BYTES // 2**20} MiB"
        raise Refused(413, f"A request may have {limit} at most, packed or unpacked. Send smaller batches.")
