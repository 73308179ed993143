"""The mistakes that people make when they instrument an agent, as they show in a session's events."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from agenteye._model.failure import meaning_of, outcome_of, status_of
from agenteye._model.sessions.pairing import Pairing, Step
from agenteye._model.vocabulary import CLOSES, ENVELOPE, FIELDS, OPENS, PAIR_ID, STANDARD_FIELDS, WAITS, Event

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
        "Leave it out, or call agenteye.configure(redact=agenteye.mask_secrets). Then prune the sessions.",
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
    "still-open": (
        "warning",
        "Steps that are open, in runs that may still be going",
        "A process is recording in this folder. Check again when it has finished.",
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

_HOOK_OUTCOMES = {
    *("allow", "allowed", "approve", "approved", "ask", "block", "blocked"),
    *("deny", "denied", "modify", "modified", "reject", "skip", "skipped"),
}
_has_uuid = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE).search


class SessionCheck:
    def __init__(self) -> None:
        self._pairing = Pairing()
        self._unclosed: dict[Step, None] = {}
        self._newest: dict[tuple[str, str, str | None], Step] = {}  # By kind, agent and id.
        self._overlapped: set[Step] = set()
        self._starts: list[Event] = []
        self._agent_ids: set[str] = set()

    def add(self, event: Event) -> Iterator[Mistake]:
        """Give it one session's events, in time order."""
        self._agent_ids.add(event["agent_id"])
        yield from _check_fields(event)
        step = self._pairing.add(event)
        if step.opener is event:
            yield from self._opened(step, event)
        elif event["type"] in CLOSES:
            yield from self._closed(step, event)

    def finish(self, may_go_on: bool) -> Iterator[Mistake]:
        yield from self._left_open(may_go_on)
        yield from self._check_agents(self._agent_ids)

    def _opened(self, step: Step, opener: Event) -> Iterator[Mistake]:
        key = _key(step.kind, opener)
        earlier = self._newest.get(key)
        self._unclosed[step], self._newest[key] = None, step
        if step.kind == "agent":
            self._starts.append(opener)
        if (
            earlier in self._unclosed
            and earlier
            and not earlier.abandoned
            and not _told_apart(earlier, opener)
        ):
            if step.kind == "agent" or key[2] is None:
                self._overlapped.add(earlier)  # Unless it never closes, and so had merely crashed.
            else:
                yield "id-reused", _describe(opener)

    def _closed(self, step: Step, closer: Event) -> Iterator[Mistake]:
        self._unclosed.pop(step, None)
        if step.kind not in WAITS and self._newest.get(key := _key(step.kind, closer)) is step:
            del self._newest[key]  # Or a long session would be held whole.
        if step.opener is None:
            answered = step.kind in WAITS and (
                "duration_ms" in closer or _key(step.kind, closer) in self._newest
            )
            if not answered:  # The question may have been asked on another disk, or been answered twice.
                yield "never-opened", _describe(closer)
        elif step in self._overlapped:
            yield "overlapping-model-calls" if step.kind == "model" else "id-reused", _describe(step.opener)
        if step.kind == "agent":
            for call in self._pairing.abandon_calls(step):
                if status_of(closer) == "waiting":
                    del self._unclosed[call]

    def _left_open(self, may_go_on: bool) -> Iterator[Mistake]:
        excused: set[Step] = set()  # An open wait, and all that waits with it.
        for wait in (step for step in self._unclosed if step.kind in WAITS):
            step: Step | None = wait
            while step and step not in excused:
                excused.add(step)
                step = step.parent
        for step in self._unclosed:
            if step not in excused and step.opener:
                code = "still-open" if may_go_on and not step.abandoned else "never-closed"
                yield code, _describe(step.opener)

    def _check_agents(self, agent_ids: set[str]) -> Iterator[Mistake]:
        started = {start["agent_id"] for start in self._starts}
        if not started:
            yield "no-agent-start", f"events of {', '.join(sorted(agent_ids)[:3])}"
        for start in self._starts:
            parent_id = start.get("parent_id")
            if parent_id is not None and parent_id not in started:
                yield "unknown-parent", f"{_describe(start)} has parent_id {parent_id!r}"
        for agent_id in sorted(filter(_has_uuid, agent_ids)):
            yield "uuid-agent", f"agent_id {agent_id}"


def _key(kind: str, event: Event) -> tuple[str, str, str | None]:
    return kind, event["agent_id"], event.get(PAIR_ID[kind])


def _told_apart(step: Step, opener: Event) -> bool:
    return step.opener is not None and step.opener.get("span_id") != opener.get("span_id")


def _describe(event: Event) -> str:
    kind = OPENS.get(event["type"]) or CLOSES[event["type"]]
    pair_id = event.get(PAIR_ID[kind]) if kind != "agent" else None
    named = "" if pair_id is None else f" {pair_id!r}"
    return f"{event['type']}{named} of {event['agent_id']} at {event['timestamp']}"


def _check_fields(event: Event) -> Iterable[Mistake]:
    type_ = event["type"]
    if type_ not in FIELDS:
        return
    for name in sorted(event.keys() - STANDARD_FIELDS[type_]):
        if (meant := _meant(type_, name)) and meant not in event:
            yield "field-typo", f"{name!r} on {type_}, for {meant!r}"
    outcome = outcome_of(event)
    is_hook_verdict = type_ == "hook_completed" and outcome.lower() in _HOOK_OUTCOMES
    if outcome and not (meaning_of(outcome) or is_hook_verdict):
        yield "unknown-outcome", f"{event['outcome']!r:.60} on {type_}"


@lru_cache(maxsize=1024)
def _meant(type_: str, name: str) -> str | None:
    return next((field for field in (*FIELDS[type_], *ENVELOPE) if _one_typo(name.lower(), field)), None)


def _one_typo(typed: str, meant: str) -> bool:
    """Whether at most one letter was added, dropped or changed, or two were swapped."""
    same = 0
    while same < min(len(typed), len(meant)) and typed[same] == meant[same]:
        same += 1
    typed, meant = typed[same:], meant[same:]
    return meant[1:] in (typed, typed[1:]) or meant in (typed[1:], typed[1::-1] + typed[2:])
