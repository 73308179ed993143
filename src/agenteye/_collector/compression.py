"""Gzip requests, compressing only once what long prompts repeat from call to call.

A deflate stream may be put together from pieces that were compressed apart. A long prompt is cut at fixed
distances from its start, so the next call's prompt has the same pieces, up to where the two differ.
"""

import struct
from collections.abc import Iterator

from isal import isal_zlib

PIECE_BYTES = 24 * 1024
CACHE_BYTES = 16 * 2**20

_VALUE_TAG = b"\x12"  # In protobuf it comes before an attribute's value. JSON never holds it.
_LENGTH_BYTES = 10  # From the tag, these take in the value's length, which differs from call to call.
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # RFC 1952: deflate, with no name, time or system.


class Gzip:
    def __init__(self) -> None:
        self._known: dict[int, tuple[bytes, bytes]] = {}  # By checksum: a piece, and the same compressed.

    def compress(self, body: bytes) -> bytes:
        if len(self._known) * PIECE_BYTES > CACHE_BYTES:
            self._known.clear()
        deflater = isal_zlib.compressobj(1, isal_zlib.DEFLATED, -15)

        def apart(data: bytes | memoryview) -> bytes:
            return deflater.compress(data) + deflater.flush(isal_zlib.Z_FULL_FLUSH)

        view, done, packed = memoryview(body), 0, [_HEADER]
        for start in _piece_starts(body):
            if start > done:
                packed.append(apart(view[done:start]))
            done = start + PIECE_BYTES
            checksum = isal_zlib.crc32(view[start:done])
            if checksum not in self._known or not body.startswith(self._known[checksum][0], start):
                self._known[checksum] = body[start:done], apart(view[start:done])
            packed.append(self._known[checksum][1])
        packed += deflater.compress(view[done:]), deflater.flush()
        return b"".join([*packed, struct.pack("<II", isal_zlib.crc32(body), len(body))])


def _piece_starts(body: bytes) -> Iterator[int]:
    """A long run without a tag is a long text. A wrong guess costs only time."""
    position = 0
    while position + PIECE_BYTES <= len(body):
        tag = body.rfind(_VALUE_TAG, position, position + PIECE_BYTES)
        if tag >= 0:
            position = tag + _LENGTH_BYTES
        else:
            yield position
            position += PIECE_BYTES
