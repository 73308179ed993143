"""Read a small file of JSON lines, as people save them."""

import gzip
import json
import zlib
from pathlib import Path

from agenteye._base.errors import UserError

GZIP = b"\x1f\x8b"


def lines_of(path: Path) -> list[bytes]:
    """In UTF-8, without their line breaks. The file may be gzipped, and in UTF-16 or with a BOM."""
    try:
        data = path.read_bytes()
        if data.startswith(GZIP):
            data = gzip.decompress(data)
        return data.decode(json.detect_encoding(data)).encode().splitlines()
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
