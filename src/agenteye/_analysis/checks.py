"""The mistakes that people make when they instrument an agent, as they show in a session's events."""

import re
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from itertools import islice

from agenteye._base.encoding import text_of
from agenteye._model.failure import meaning_of, outcome_of, status_of
from agenteye._model.sessions.bills import QUEUED
from agenteye._model.sessions.pairing import Pairing, Step
from agenteye._model.vocabulary import (
    BILLABLE_COUNTS,
    CLOSES,
    ENVELOPE,
    FIELDS,
    OPENS,
    PAIR_ID,
    STANDARD_FIELDS,
    WAITS,
    Event,
)

Mistake = tuple[str, str]  # Its code, and what shows it.

# By code: how bad it is, what it is, and how to fix it.
MISTAKES = {
    "no-events": (
        "fault",
        "No events",
        "Run the program with the same $AGENTEYE_HOME as this command, and $AGENTEYE_ENABLED unset.",
    ),
    "rejected-line": (
        "fault",
        "Lines that are not events",
        "Write each event as one line of JSON, with a timestamp, a session_id and a type.",
    ),
    "no-agent-start": (
        "fault",
        "Sessions without an agent_start",
        "Put the run inside `with agenteye.agent(name):`, or call event.agent_start first.",
    ),
    "never-closed": (
        "fault",
        "Steps that were opened and never closed",
        "Use a scope, or record the closer in a `finally` with the same id.",
    ),
    "process-died": (
        "fault",
        "Steps that were open when their process died",
        "Let the program end by itself, not by a kill or os._exit. `agenteye diagnose` says where it was.",
    ),
    "never-opened": (
        "fault",
        "Steps that were closed and never opened",
        "Record the opener first, with the same session_id and id, and close it once.",
    ),
    "id-reused": (
        "fault",
        "Ids used again while still open",
        "Give each call its own id. For agents that share a name and run at once, use agenteye.agent().",
    ),
    "overlapping-model-calls": (
        "fault",
        "Overlapping model calls without a request_id",
        "Pass the same request_id to model_request and model_response, or use agenteye.model().",
    ),
    "unknown-parent": (
        "fault",
        "Agents whose parent_id names no agent in the session",
        "Pass the parent's agent_id and the parent's session_id; leave parent_id out for a root agent.",
    ),
    "secret": (
        "fault",
        "Events that bring in a secret",
        "Leave it out, or call agenteye.configure(redact=agenteye.mask_secrets). Then erase the sessions. "
        "Import logs with --mask.",
    ),
    "possible-secret": (
        "warning",
        "Events with text that resembles a secret, as code and manuals often do",
        "Read the step. If the secret is real, call agenteye.configure(redact=agenteye.mask_secrets).",
    ),
    "unread-span": (
        "warning",
        "Spans that look like model or tool work and were not understood",
        "Their calls are in no figure. Give them the gen_ai.* attributes, or record them in a scope. "
        "Delete unread-spans.log to start this count again.",
    ),
    "spans-without-content": (
        "warning",
        "Calls whose content was asked for, but left out by Anthropic's client",
        "Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content in the program that makes them.",
    ),
    "stray-score": (
        "warning",
        "Scores of a session or a step that is not stored",
        "Pass the session_id and turn_span_id that agenteye.current() gave inside the run.",
    ),
    "still-open": (
        "warning",
        "Steps that are open, in runs that may still be going",
        "A process is recording in this folder. Check again when it has finished.",
    ),
    "stream-without-usage": (
        "warning",
        "Streamed model calls without usage, whose cost is unknown",
        'Ask for it, as with OpenAI\'s stream_options={"include_usage": True}, and record the last chunk.',
    ),
    "ended-without-usage": (
        "warning",
        "Model calls that failed or stopped before their usage came, and may have been billed",
        "Hand call.response() each chunk, or Anthropic's stream itself. After a timeout, nothing can tell.",
    ),
    "no-usage": (
        "warning",
        "Model calls that were given no usage, whose cost is unknown",
        "Hand call.response() the whole reply and not its text, or give the counts to call.usage().",
    ),
    "field-typo": (
        "warning",
        "Custom fields one typo away from a standard field",
        "Use the standard name: counts, costs and pairing read only that.",
    ),
    "unknown-outcome": (
        "warning",
        "Outcomes that agenteye does not know, and reads as a success",
        "Use success, failed, cancelled or waiting; for a hook, also allow or deny.",
    ),
    "uuid-agent": (
        "warning",
        "Agents named by a UUID",
        "Name an agent by its role, such as planner, so that its runs add up. Make the UUID a custom field.",
    ),
}

_MOST_UNCLOSED = 50_000
_KEPT_OF_OPENER = "timestamp", "type", "agent_id", "span_id", "parent_span_id", "parent_id", *PAIR_ID.values()
_HOOK_OUTCOMES = {
    *("allow", "allowed", "approve", "approved", "ask", "block", "blocked"),
    *("deny", "denied", "modify", "modified", "reject", "skip", "skipped"),
}
_has_uuid = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE).search


class SessionCheck:
    def __init__(self) -> None:
        self._pairing = Pairing()
        self._unclosed: dict[Step, None] = {}  # Oldest first. A step's state is whether its process died.
        self._newest: dict[tuple[str, str, str | None], Step] = {}  # By kind, agent and id.
        self._asked: set[int] = set()  # The hashes of the same, for every wait.
        self._overlapped: set[Step] = set()
        self._agent_ids: set[str] = set()
        self._started: set[str] = set()
        self._needs_agent = False  # Embedding a text is no run.
        self._orphans: list[
            tuple[str, str]
        ] = []  # Each parent_id that had not started yet, and who named it.

    def add(self, events: Iterable[Event]) -> Iterator[Mistake]:
        """Check each of a session's next events by itself."""
        for event in events:
            type_ = event["type"]
            self._agent_ids.add(event["agent_id"])
            self._needs_agent |= type_ != "model_response" and event.get("operation") != "embeddings"
            if type_ in FIELDS:
                yield from _typos(type_, tuple(event))
                if event.get("outcome", "success") != "success":
                    yield from _check_outcome(event)
            if type_ == "model_response" and str(event.get("content_withheld")).startswith("ANTHROPIC_"):
                yield "spans-without-content", _describe(event)
            elif type_ == "agent_start":
                self._note_start(event)

    def pair(self, events: Iterable[tuple[int, int, Event]], dead: Container[int]) -> Iterator[Mistake]:
        """Match openers and closers. Each has its id and time, and `dead` has those whose process died."""
        for id_, _, event in events:
            if event["type"] in OPENS:
                opener = {name: event[name] for name in _KEPT_OF_OPENER if name in event}
                step = self._pairing.add(opener)
                if step.opener is opener:  # Otherwise the event repeats the question of an open wait.
                    step.state = id_ in dead
                    yield from self._opened(step, opener)
                if len(self._unclosed) > _MOST_UNCLOSED:
                    yield from self._give_up_oldest()
            elif event["type"] in CLOSES:
                yield from self._closed(self._pairing.add(event), event)

    def finish(self, may_go_on: bool) -> Iterator[Mistake]:
        yield from self._left_open(may_go_on)
        yield from self._check_agents()

    def _opened(self, step: Step, opener: Event) -> Iterator[Mistake]:
        key = _key(step.kind, opener)
        earlier = self._newest.get(key)
        self._unclosed[step], self._newest[key] = None, step
        if step.kind in WAITS:
            self._asked.add(hash(key))
        if earlier and not (earlier.abandoned or earlier.state or _told_apart(earlier, opener)):
            if step.kind == "agent" or key[2] is None:
                # Reported only if it closes later. Otherwise it had merely crashed.
                self._overlapped.add(earlier)
            else:
                yield "id-reused", _describe(opener)

    def _note_start(self, start: Event) -> None:
        self._started.add(start["agent_id"])
        if start.get("parent_id") is not None and text_of(start["parent_id"]) not in self._started:
            self._orphans.append((text_of(start["parent_id"]), _describe(start)))

    def _closed(self, step: Step, closer: Event) -> Iterator[Mistake]:
        if step.opener is None:
            was_asked = "duration_ms" in closer or hash(_key(step.kind, closer)) in self._asked
            # A question may have been asked on another disk, or been answered twice.
            if not (step.kind in WAITS and was_asked):
                yield "never-opened", _describe(closer)
            return
        if step in self._overlapped:
            yield "overlapping-model-calls" if step.kind == "model" else "id-reused", _describe(step.opener)
        self._forget(step)
        if step.kind == "agent":
            for call in self._pairing.abandon_calls(step):
                if status_of(closer) == "waiting":
                    self._forget(call)

    def _forget(self, step: Step) -> None:
        assert step.opener is not None
        self._unclosed.pop(step, None)
        self._overlapped.discard(step)
        key = _key(step.kind, step.opener)
        if self._newest.get(key) is step:
            del self._newest[key]

    def _give_up_oldest(self) -> Iterator[Mistake]:
        """Keeps memory bounded where a session closes nothing. An agent with open calls may still end."""
        innermost = (step for step in self._unclosed if not step.calls)
        for step in list(islice(innermost, _MOST_UNCLOSED // 2)):
            if not step.abandoned:
                self._pairing.forget(step)
            self._forget(step)
            if step.kind not in WAITS:
                yield _unclosed(step, may_go_on=False)

    def _left_open(self, may_go_on: bool) -> Iterator[Mistake]:
        excused: set[Step] = set()  # An open wait, and all that waits with it.
        for wait in (step for step in self._unclosed if step.kind in WAITS):
            step: Step | None = wait
            while step and step not in excused:
                excused.add(step)
                step = step.parent
        return (_unclosed(step, may_go_on=may_go_on) for step in self._unclosed if step not in excused)

    def _check_agents(self) -> Iterator[Mistake]:
        if self._needs_agent and not self._started:
            yield "no-agent-start", f"events of {', '.join(sorted(self._agent_ids)[:3])}"
        for parent_id, child in self._orphans:
            if parent_id not in self._started:
                yield "unknown-parent", f"{child} has parent_id {parent_id!r}"
        for agent_id in sorted(filter(_has_uuid, self._agent_ids)):
            yield "uuid-agent", f"agent_id {agent_id}"


def _unclosed(step: Step, *, may_go_on: bool) -> Mistake:
    assert step.opener is not None
    if step.state:
        return "process-died", _describe(step.opener)
    return "still-open" if may_go_on and not step.abandoned else "never-closed", _describe(step.opener)


def _key(kind: str, event: Event) -> tuple[str, str, str | None]:
    return kind, event["agent_id"], event.get(PAIR_ID[kind])


def _told_apart(step: Step, opener: Event) -> bool:
    return step.opener is not None and step.opener.get("span_id") != opener.get("span_id")


def _describe(event: Event) -> str:
    kind = OPENS.get(event["type"]) or CLOSES[event["type"]]
    pair_id = event.get(PAIR_ID[kind]) if kind != "agent" else None
    named = "" if pair_id is None else f" {pair_id!r}"
    return f"{event['type']}{named} of {event['agent_id']} at {event['timestamp']}"


@lru_cache(maxsize=1024)
def _typos(type_: str, names: tuple[str, ...]) -> list[Mistake]:
    custom = sorted(set(names) - STANDARD_FIELDS[type_])
    return [
        ("field-typo", f"{name!r} on {type_}, for {meant!r}")
        for name in custom
        if (meant := _meant(type_, name)) and meant not in names
    ]


def lack_of_usage(response: Event) -> Mistake:
    if status_of(response) != "success" or response.get("stop_reason") in QUEUED:
        return "ended-without-usage", _describe(response)
    is_streamed = "time_to_first_chunk_ms" in response or response.get("stream") is True
    return "stream-without-usage" if is_streamed else "no-usage", _describe(response)


def _check_outcome(event: Event) -> Iterator[Mistake]:
    type_ = event["type"]
    outcome = outcome_of(event)
    is_hook_verdict = type_ == "hook_completed" and outcome.lower() in _HOOK_OUTCOMES
    if outcome and not (meaning_of(outcome) or is_hook_verdict or event["outcome"] is True):
        yield "unknown-outcome", f"{event['outcome']!r:.60} on {type_}"


@lru_cache(maxsize=1024)
def _meant(type_: str, name: str) -> str | None:
    standard = (*FIELDS[type_], *ENVELOPE, *(BILLABLE_COUNTS if type_ == "model_response" else ()))
    return next((field for field in standard if _one_typo(name.lower(), field)), None)


def _one_typo(typed: str, meant: str) -> bool:
    """Whether at most one letter was added, dropped or changed, or two were swapped."""
    same = 0
    while same < min(len(typed), len(meant)) and typed[same] == meant[same]:
        same += 1
    typed, meant = typed[same:], meant[same:]
    return meant[1:] in (typed, typed[1:]) or meant in (typed[1:], typed[1::-1] + typed[2:])
