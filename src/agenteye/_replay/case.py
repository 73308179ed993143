"""A case is one session's events: an export in a file, or a session in a store."""

import os
import re
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agenteye._base.errors import UserError
from agenteye._base.text_file import lines_of
from agenteye._model.lines import BadLine, parse_event
from agenteye._model.secrets import has_secret
from agenteye._model.vocabulary import Event
from agenteye._record import recorder

if TYPE_CHECKING:
    from agenteye._explorer import Explorer

SUFFIXES = ".jsonl", ".jsonl.gz"
PRIVACY_NOTE = "Secrets are masked, but a case holds your users' words, and `agenteye erase` cannot reach it."

_LONGEST_NAME = 80
_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d")  # Windows allows no file of these names.
_CUT_NOTE = re.compile('…\\[(cut: \\d+ [a-z ]+|more items|more text)\\]"'.encode())
_REPLAYED = "model_request", "model_response", "tool_use", "tool_result", "agent_start"


class Case(NamedTuple):
    name: str  # For messages.
    events: list[tuple[int, Event]]  # Oldest first, each with its time.


def file_name(session_id: str) -> str:
    """The id itself if every system takes that as a name. Otherwise a hash keeps it apart from others."""
    words = "" if has_secret(session_id) else "-".join(re.findall(r"[a-z0-9_]+", session_id.lower()))
    if words == session_id and 0 < len(words) <= _LONGEST_NAME and not _DEVICE.fullmatch(words):
        return f"{words}.jsonl"
    digest = sha256(session_id.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{words[:_LONGEST_NAME] or 'session'}-{digest}.jsonl"


def file_lines(reader: "Explorer", session_id: str) -> Iterator[bytes]:
    return reader.log.shared_lines(session_id, mask=True, content=True)


def is_path(case: str) -> bool:
    """Otherwise it names a session."""
    return case.endswith(SUFFIXES) or os.path.exists(case)


def stored_lines(reader: "Explorer", name: str) -> list[bytes]:
    return list(reader.log.shared_lines(reader.session(name).session_id, mask=False, content=True))


def read_case(name: str, source: Path | list[bytes]) -> Case:
    if isinstance(source, Path) and source.is_dir():
        raise UserError(f"{name} is a folder. Replay each of its files, or run `agenteye replay` on it.")
    events = []
    for number, line in enumerate(lines_of(source) if isinstance(source, Path) else source, 1):
        if not line.strip():
            continue
        try:
            at, event = parse_event(line)
        except BadLine as error:
            raise UserError(f"{name} is cut off, or is no export: line {number} is {error}.") from None
        if event["type"] in _REPLAYED and _CUT_NOTE.search(line):
            raise UserError(
                f"{name} cannot be replayed: the {event['type']} on line {number} was too long, and is cut."
            )
        events.append((at, event))
    sessions = {event["session_id"] for _, event in events}
    if not sessions:
        raise UserError(f"{name} holds no events.")
    if len(sessions) > 1:
        raise UserError(
            f"{name} holds {len(sessions):,} sessions, and a case is one. Use `agenteye export --to DIR`."
        )
    return Case(name, sorted(events, key=lambda timed: timed[0]))


def find_case(case: str | os.PathLike[str]) -> Case:
    if not isinstance(case, str) or is_path(case):
        return read_case(str(case), Path(case))
    try:
        from agenteye._explorer import Explorer

        recorder.flush()
        with Explorer(None) as reader:
            return read_case(case, stored_lines(reader, case))
    except ImportError:
        raise UserError(
            f"There is no file {case}. To replay a session's id: pip install 'agenteye[cli]'"
        ) from None
