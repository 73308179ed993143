"""What the readers of one session's logs share: its events so far, and how to recognise a log."""

from dataclasses import dataclass, field
from datetime import datetime
from hashlib import blake2b
from typing import Any, NamedTuple

from agenteye._base.clock import EPOCH, MICROSECOND
from agenteye._model.vocabulary import CODING_AGENT, Event

Record = dict[str, Any]  # A line of a log.

_END_OF_TIME = 2**57  # In microseconds, thousands of years from now.


class Identity(NamedTuple):
    """What the start of a log tells."""

    tool: str
    log_id: str
    parent_id: str | None  # The log of the agent that started this one.
    started_at: int
    is_copy: bool = False  # It says that it begins with another log's lines.


class Place(NamedTuple):
    """A step, under which another can begin."""

    span_id: str
    agent_id: str
    started_at: int


class Delegation(NamedTuple):
    """A tool call that asks for a sub-agent."""

    call: Place
    agent_id: str


@dataclass
class LoggedSession:
    session_id: str
    final: list[Event] = field(default_factory=list)
    provisional: list[Event] = field(default_factory=list)  # What more of a log may still change.
    runs: dict[str, list[Place]] = field(default_factory=dict)  # By log, oldest first.
    delegations: dict[str, list[Delegation]] = field(default_factory=dict)  # By prompt.
    seen: set[str] = field(default_factory=set)  # The ids of lines, since a log may repeat some.

    def __post_init__(self) -> None:
        # To an erasure, this makes all that the logs will ever hold a part of what was erased.
        self.trace_id = blake2b(self.session_id.encode(errors="replace"), digest_size=16).hexdigest()

    def run_at(self, log_id: str, at: int) -> Place | None:
        """The latest run that a log had begun by then."""
        return next((run for run in reversed(self.runs.get(log_id, ())) if run.started_at <= at), None)

    def take_delegation(self, prompt: str, at: int) -> Delegation | None:
        """The latest call before then that gave this prompt, and has no sub-agent yet."""
        asked = self.delegations.get(prompt, [])
        found = next((each for each in reversed(asked) if each.call.started_at // 1000 <= at // 1000), None)
        if found:
            asked.remove(found)
        return found


def span_id_of(key: str) -> str:
    """The same in every log that has a copy of the step."""
    return blake2b(key.encode(errors="replace"), digest_size=8).hexdigest()


def time_of(record: Record) -> int:
    at = (datetime.fromisoformat(record["timestamp"]) - EPOCH) // MICROSECOND
    if not 0 < at < _END_OF_TIME:
        raise ValueError("timestamp out of range")
    return at


def text_in(content: Any) -> str:
    """The words of a message or a result, which is text or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if isinstance(block.get("text"), str))
    return content if isinstance(content, str) else ""


def session_fields(tool: str, folder: object, version: object, branch: object) -> Event:
    project = str(folder or "").replace("\\", "/").rstrip("/").rpartition("/")[2]
    fields = {"project": project, "cwd": folder, "git_branch": branch, "agent_version": version}
    return {CODING_AGENT: tool} | {name: value for name, value in fields.items() if value}
