"""The work that every contender records: one agent run of six events, with one model and one tool call."""

import os
from base64 import b64encode
from datetime import UTC, datetime
from typing import NamedTuple

SIZES = {"small": 100, "chat": 8_000, "large": 200_000}  # Bytes of prompt.
RUNS = {"small": 1_500, "chat": 1_500, "large": 150}  # Within every peer's queue.
EVENTS_PER_RUN = 6
SPANS_PER_RUN = 3

MODEL = "claude-sonnet-4-6"
GOAL = "Refund order 42"
REPLY = [{"type": "text", "text": "I will look the order up."}]
TOOL_INPUT = {"order": 42}
TOOL_OUTPUT = {"total": "90 €", "status": "shipped"}

_TEXT = 'The customer wrote: "Grüße, my order 42 arrived damaged — 请退款."\nCheck the policy, then reply. '
_MESSAGE_BYTES = 2_000


class Run(NamedTuple):
    session_id: str
    messages: list


def conversation(size):
    """Alternating messages of up to 2 KB, `size` bytes in all. Each call makes new string objects."""
    text = "".join(f"{n}. {_TEXT}" for n in range(size // len(_TEXT) + 1)).encode()[:size]
    return [
        {
            "role": ("user", "assistant")[turn % 2],
            "content": text[start : start + _MESSAGE_BYTES].decode(errors="ignore"),
        }
        for turn, start in enumerate(range(0, size, _MESSAGE_BYTES))
    ]


def runs(size, count=None, fresh=False):
    """The inputs. As in an agent loop, the history is sent again and the last message is new.

    With `fresh` all of it is new, so that Python has no UTF-8 form of any message at hand.
    """
    history = conversation(SIZES[size])[:-1]
    return [
        Run(f"run-{number}", conversation(SIZES[size]) if fresh else [*history, _last_message(size)])
        for number in range(count or RUNS[size])
    ]


def odd_runs(shape, count=40):
    """Inputs that nothing was tuned to. Each run has objects of its own, and a last message that is new."""
    return [
        Run(f"run-{number}", [*ODD_SHAPES[shape](), {"role": "user", "content": f"Step {number}: go on."}])
        for number in range(count)
    ]


def _tool_turns(**extra):
    def turn(n):
        call = {"type": "tool_use", "id": f"toolu_{n}", "name": "read", "input": {"path": f"src/{n}.py"}}
        result = {"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": f"x = {n}\n" * 40}
        return {"role": "assistant", "content": [call]}, {"role": "user", "content": [result], **extra}

    return [message for n in range(300) for message in turn(n)]


def _turns_with_client_objects():
    """The usual Anthropic loop, which appends each reply's own blocks to the history."""
    from anthropic.types import ToolUseBlock

    history = _tool_turns()
    for reply in history[::2]:
        reply["content"] = [ToolUseBlock(**block) for block in reply["content"]]
    return history


def _image():
    source = {"type": "base64", "media_type": "image/png", "data": b64encode(os.urandom(700_000)).decode()}
    return [{"role": "user", "content": [{"type": "image", "source": source}]}]


ODD_SHAPES = {
    "300 turns": _tool_turns,
    "300 turns with dates": lambda: _tool_turns(sent=datetime(2026, 4, 1, 12, 0, 0, 123456, UTC)),
    "300 turns with dates, all new": lambda: _tool_turns(sent=datetime.now(UTC)),
    "300 turns with client objects": _turns_with_client_objects,
    "0.9 MB image": _image,
}


def _as_result(output):
    return [{"role": "user", "content": [{"type": "tool_result", "content": output}]}]


OVERSIZE_SHAPES = {
    "400,000 rows": lambda: _as_result(
        [{"id": n, "city": "Oslo", "tags": ["a", "b"]} for n in range(400_000)]
    ),
    "shared parts": lambda: _as_result([[[{"city": "Oslo" * 20}] * 60] * 60] * 60),
    "one text of 20 MB": lambda: _as_result(_TEXT * 200_000),
    "20 screenshots": lambda: [message for _ in range(20) for message in _image()],
    "100,000 messages": lambda: [{"role": "user", "content": f"{n}. {_TEXT}"} for n in range(100_000)],
}


def _last_message(size):
    return conversation(min(SIZES[size], _MESSAGE_BYTES))[0]


def with_events(event):
    """The run, through agenteye's `event` or anything with the same functions."""

    def record(run):
        session = run.session_id
        event.agent_start(session_id=session, agent_id="planner", goal=GOAL)
        event.model_request(session_id=session, agent_id="planner", model=MODEL, messages=run.messages)
        event.model_response(
            session_id=session,
            agent_id="planner",
            model=MODEL,
            stop_reason="tool_use",
            input_tokens=1200,
            output_tokens=80,
            content=REPLY,
        )
        event.tool_use(
            session_id=session,
            agent_id="planner",
            tool_name="lookup",
            tool_call_id="call_1",
            input=TOOL_INPUT,
        )
        event.tool_result(
            session_id=session,
            agent_id="planner",
            tool_name="lookup",
            tool_call_id="call_1",
            output=TOOL_OUTPUT,
        )
        event.agent_end(session_id=session, agent_id="planner", outcome="success")

    return record


def with_scopes(agenteye):
    """The run, through agenteye's scopes."""

    def record(run):
        with agenteye.agent("planner", goal=GOAL, session_id=run.session_id):
            with agenteye.model(MODEL, messages=run.messages) as call:
                call.response(REPLY[0]["text"])
                call.usage(input_tokens=1200, output_tokens=80)
            with agenteye.tool("lookup", input=TOOL_INPUT, tool_call_id="call_1") as tool:
                tool.output = TOOL_OUTPUT

    return record
