"""Find what a folder still holds of some words, whether as they are or compressed."""

import sqlite3
from contextlib import closing, suppress

import zstandard

_FRAME_START = b"\x28\xb5\x2f\xfd"


def remains(home, *words):
    """Each word that is found, with where."""
    places = {}
    for path in filter(lambda path: path.is_file(), home.rglob("*")):
        data = path.read_bytes()
        places[path.name] = data
        places[f"frames in {path.name}"] = b"".join(_frames(data))
    with closing(sqlite3.connect(home / "store.db")) as db:
        for table, column in ("text_blocks", "data"), ("held_spans", "spans"), ("checkpoints", "state"):
            rows = db.execute(f"SELECT {column} FROM {table}")
            places[table] = b"".join(zstandard.decompress(data) for (data,) in rows)
    return {(word, place) for word in words for place, data in places.items() if word.encode() in data}


def _frames(data):
    """Compressed text that is whole in the file, though no row may refer to it any more."""
    for rest in data.split(_FRAME_START)[1:]:
        with suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(_FRAME_START + rest[:8192])
