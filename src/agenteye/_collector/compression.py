"""Gzip requests, compressing only once what long prompts repeat from call to call.

A deflate stream may be put together from pieces that were compressed apart.
"""

import struct
from itertools import groupby

from isal import isal_zlib

_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # RFC 1952: deflate, with no name, time or system.


class Repeated(bytes):
    """A piece that later requests will have too, and so keeps its compressed form."""

    deflated = b""


def gzip_pieces(pieces: list[bytes]) -> bytes:
    deflater = isal_zlib.compressobj(1, isal_zlib.DEFLATED, -15)

    def apart(data: bytes) -> bytes:
        return deflater.compress(data) + deflater.flush(isal_zlib.Z_FULL_FLUSH)

    packed, checksum, size = [_HEADER], 0, 0
    for kind, alike in groupby(pieces, type):
        for piece in alike if kind is Repeated else [b"".join(alike)]:
            if isinstance(piece, Repeated):
                piece.deflated = piece.deflated or apart(piece)
                packed.append(piece.deflated)
            else:
                packed.append(apart(piece))
            checksum = isal_zlib.crc32(piece, checksum)
            size += len(piece)
    return b"".join([*packed, deflater.flush(), struct.pack("<II", checksum, size)])
