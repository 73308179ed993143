"""A seal's file: a line of JSON, a line with that line's signature, and a fingerprint of each event."""

import base64
import hashlib
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import orjson
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from agenteye._base.errors import UserError

FORMAT = 1
# The start of the SHA-256 of the session's id, the event's time, and the start of the SHA-256 of its line.
FINGERPRINT = struct.Struct("<qq20s")
Fingerprint = tuple[int, int, bytes]

_MAX_HEADER_BYTES = 1000


def line_hash(line: bytes) -> bytes:
    return hashlib.sha256(line.strip()).digest()[:20]


@dataclass(frozen=True)
class Header:
    """What is signed."""

    format: int
    number: int
    sealed_at: str
    previous: str | None  # The SHA-256 of the previous seal's header line.
    # The store's own running numbers of events. It covers those above `after`, and the last is `through`.
    after: int
    through: int
    events: int
    sha256: str  # Of the fingerprints.


class BadSeal(Exception):
    """Its text goes on from the file's name."""


class Incomplete(BadSeal):
    """Its sealer was killed, or is still writing it. The next seal passes it over."""


@dataclass(frozen=True)
class Seal:
    path: Path
    header: Header
    hash: str  # By which the next seal names it.

    def fingerprints(self) -> list[Fingerprint]:
        body = self.path.read_bytes().split(b"\n", 2)[2]
        if hashlib.sha256(body).hexdigest() != self.header.sha256:
            raise BadSeal("was altered after it was signed")
        return list(FINGERPRINT.iter_unpack(body))


def read_seal(path: Path, key: Ed25519PublicKey) -> Seal:
    with path.open("rb") as file:
        line, signature = file.readline(_MAX_HEADER_BYTES), file.readline(_MAX_HEADER_BYTES)
        body_size = path.stat().st_size - file.tell()
    if not signature.endswith(b"\n"):
        raise Incomplete("is not a whole seal")
    try:
        key.verify(base64.b64decode(signature), line)
    except (InvalidSignature, ValueError):
        raise BadSeal("was not signed with this key") from None
    fields = orjson.loads(line)
    if fields["format"] != FORMAT:
        raise UserError(f"{path} was made by a newer agenteye.")
    header = Header(**fields)
    if path.name != _name(header.number):
        raise BadSeal(f"holds seal {header.number}")
    if body_size < header.events * FINGERPRINT.size:
        raise Incomplete("is not a whole seal")
    return Seal(path, header, hashlib.sha256(line).hexdigest())


def pack(fingerprints: Iterable[Fingerprint]) -> bytes:
    return b"".join([FINGERPRINT.pack(*fingerprint) for fingerprint in fingerprints])


def write_seal(folder: Path, header: Header, body: bytes, key: Ed25519PrivateKey) -> Seal:
    """Raises FileExistsError if another sealer was first. A write-once folder would allow no rename."""
    line = orjson.dumps(asdict(header)) + b"\n"
    whole = line + base64.b64encode(key.sign(line)) + b"\n" + body
    path = folder / _name(header.number)
    with path.open("xb") as file:
        file.write(whole)
        file.flush()
        os.fsync(file.fileno())
    return Seal(path, header, hashlib.sha256(line).hexdigest())


def newest_first(folder: Path) -> Iterator[tuple[int, Path]]:
    """The number and path of each file that is named like a seal."""
    stems = (name.removesuffix(".seal") for name in os.listdir(folder) if name.endswith(".seal"))
    numbers = [int(stem) for stem in stems if stem.isdecimal() and f"{stem}.seal" == _name(int(stem))]
    return ((number, folder / _name(number)) for number in sorted(numbers, reverse=True))


def _name(number: int) -> str:
    return f"{number:09}.seal"


def private_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UserError(
            f"{path} is not an Ed25519 private key in PEM, without a password."
            " Make one with: openssl genpkey -algorithm ed25519 -out seal.pem"
        )
    return key


def public_key(path: Path) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise UserError(
            f"{path} is not an Ed25519 public key in PEM. Get it with: openssl pkey -in seal.pem -pubout"
        )
    return key
