"""One function for each type of event.

`session_id` names the run and `agent_id` who acts in it; inside a scope both may be left out. Any other
keyword is a custom field. Values are encoded at the call, and no value makes a call raise.
"""

# The functions are spelled out, not driven by a table: this is the hot path.

from collections.abc import Mapping, Sequence
from typing import Any

from agenteye._base.coercion import Id, as_count, as_id
from agenteye._record import recorder
from agenteye._record.durations import hooks, tools, waits
from agenteye._record.exceptions import as_error
from agenteye._record.recorder import begin, record
from agenteye._record.scopes.calls import decorated_functions
from agenteye._record.scoring import score

__all__ = [
    "agent_end",
    "agent_pause",
    "agent_resume",
    "agent_start",
    "error",
    "hook_completed",
    "hook_triggered",
    "human_input",
    "human_interrupt",
    "human_pause",
    "human_wait",
    "model_request",
    "model_response",
    "score",
    "tool_result",
    "tool_use",
]


def agent_start(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    goal: str | None = None,
    parent_id: Id | None = None,
    **fields: Any,
) -> None:
    """An agent begins its work. `parent_id` is the `agent_id` of the agent that started it."""
    event = begin("agent_start", session_id, agent_id, fields)
    if goal is not None:
        event["goal"] = goal
    if parent_id is not None:
        event["parent_id"] = as_id(parent_id)
    record(event, fields)


def agent_end(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    outcome: str | None = None,
    summary: str | None = None,
    **fields: Any,
) -> None:
    """An agent is done. Readers know the outcomes "success", "failed", "cancelled" and "waiting"."""
    event = begin("agent_end", session_id, agent_id, fields)
    if outcome is not None:
        event["outcome"] = outcome
    if summary is not None:
        event["summary"] = summary
    record(event, fields)


def agent_pause(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    pause_id: Id,
    reason: str | None = None,
    user_id: Id | None = None,
    **fields: Any,
) -> None:
    """An agent suspends itself, until the `agent_resume` with this `pause_id`."""
    event = begin("agent_pause", session_id, agent_id, fields)
    event["pause_id"] = as_id(pause_id)
    if reason is not None:
        event["reason"] = reason
    if user_id is not None:
        event["user_id"] = as_id(user_id)
    waits.start(event, record(event, fields))


def agent_resume(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    pause_id: Id,
    reason: str | None = None,
    user_id: Id | None = None,
    **fields: Any,
) -> None:
    """A paused agent goes on. `duration_ms` is measured from its `agent_pause`."""
    event = begin("agent_resume", session_id, agent_id, fields)
    event["pause_id"] = as_id(pause_id)
    span_ids = waits.stop(event)
    if reason is not None:
        event["reason"] = reason
    if user_id is not None:
        event["user_id"] = as_id(user_id)
    record(event, fields, None, span_ids)


def model_request(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    model: str | None = None,
    messages: Sequence[Any] | None = None,
    system: Any = None,
    tools: Sequence[Any] | None = None,
    request_id: Id | None = None,
    **fields: Any,
) -> None:
    """A model is about to be called. Give calls that overlap a `request_id` each."""
    event = begin("model_request", session_id, agent_id, fields)
    if model is not None:
        event["model"] = model
    if messages is not None:
        event["messages"] = messages
    if system is not None:
        event["system"] = system
    if tools is not None:
        event["tools"] = tools
    if request_id is not None:
        event["request_id"] = as_id(request_id)
    record(event, fields)


def model_response(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    model: str | None = None,
    stop_reason: str | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cache_read_input_tokens: int | None = None,
    cache_creation_input_tokens: int | None = None,
    cost_usd: float | None = None,
    content: Any = None,
    role: str | None = None,
    error: str | BaseException | None = None,
    request_id: Id | None = None,
    **fields: Any,
) -> None:
    """A model has answered, or failed with `error`.

    `input_tokens` leaves out cached tokens. A `cost_usd` is taken in place of the price of the tokens.
    """
    event = begin("model_response", session_id, agent_id, fields)
    if model is not None:
        event["model"] = model
    if stop_reason is not None:
        event["stop_reason"] = stop_reason
    if input_tokens is not None:
        event["input_tokens"] = as_count(input_tokens)
    if output_tokens is not None:
        event["output_tokens"] = as_count(output_tokens)
    if cache_read_input_tokens is not None:
        event["cache_read_input_tokens"] = as_count(cache_read_input_tokens)
    if cache_creation_input_tokens is not None:
        event["cache_creation_input_tokens"] = as_count(cache_creation_input_tokens)
    if cost_usd is not None:
        event["cost_usd"] = cost_usd
    if content is not None:
        event["content"] = content
    if role is not None:
        event["role"] = role
    if error is not None:
        event["error"] = as_error(error)
    if request_id is not None:
        event["request_id"] = as_id(request_id)
    record(event, fields)


def tool_use(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    tool_name: str,
    tool_call_id: Id,
    input: Mapping[str, Any] | None = None,
    **fields: Any,
) -> None:
    """A tool is about to run."""
    event = begin("tool_use", session_id, agent_id, fields)
    event["tool_name"] = as_id(tool_name)
    event["tool_call_id"] = tool_call_id = as_id(tool_call_id)
    if input is not None:
        event["input"] = input
    if (replay := recorder.interceptor()) and not decorated_functions(event["tool_name"]):
        replay.enter_tool(event["tool_name"])
    tools.start(event, tool_call_id)
    record(event, fields)


def tool_result(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    tool_name: str,
    tool_call_id: Id,
    output: Any = None,
    error: str | BaseException | None = None,
    **fields: Any,
) -> None:
    """A tool has returned, or failed with `error`. `duration_ms` is measured from its `tool_use`."""
    event = begin("tool_result", session_id, agent_id, fields)
    event["tool_name"] = as_id(tool_name)
    event["tool_call_id"] = tool_call_id = as_id(tool_call_id)
    if output is not None:
        event["output"] = output
    if error is not None:
        event["error"] = as_error(error)
    tools.stop(event, tool_call_id)
    record(event, fields)


def hook_triggered(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    hook_name: str,
    hook_id: Id,
    trigger_event: str | None = None,
    input: Any = None,
    **fields: Any,
) -> None:
    """A hook, such as a guardrail or a permission check, is about to run."""
    event = begin("hook_triggered", session_id, agent_id, fields)
    event["hook_name"] = as_id(hook_name)
    event["hook_id"] = hook_id = as_id(hook_id)
    if trigger_event is not None:
        event["trigger_event"] = trigger_event
    if input is not None:
        event["input"] = input
    hooks.start(event, hook_id)
    record(event, fields)


def hook_completed(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    hook_name: str,
    hook_id: Id,
    outcome: str | None = None,
    output: Any = None,
    error: str | BaseException | None = None,
    **fields: Any,
) -> None:
    """A hook has decided. `duration_ms` is measured from its `hook_triggered`."""
    event = begin("hook_completed", session_id, agent_id, fields)
    event["hook_name"] = as_id(hook_name)
    event["hook_id"] = hook_id = as_id(hook_id)
    if outcome is not None:
        event["outcome"] = outcome
    if output is not None:
        event["output"] = output
    if error is not None:
        event["error"] = as_error(error)
    hooks.stop(event, hook_id)
    record(event, fields)


def error(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    error_type: str,
    message: str,
    traceback: str | None = None,
    **fields: Any,
) -> None:
    """Something failed outside any tool, model or hook call."""
    event = begin("error", session_id, agent_id, fields)
    event["error_type"] = as_id(error_type)
    event["message"] = as_id(message)
    if traceback is not None:
        event["traceback"] = traceback
    record(event, fields)


def human_wait(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    input_id: Id,
    prompt: str | None = None,
    options: Sequence[str] | None = None,
    reason: str | None = None,
    **fields: Any,
) -> None:
    """The agent asks a person, and waits for the `human_input` with this `input_id`."""
    event = begin("human_wait", session_id, agent_id, fields)
    event["input_id"] = as_id(input_id)
    if prompt is not None:
        event["prompt"] = prompt
    if options is not None:
        event["options"] = options
    if reason is not None:
        event["reason"] = reason
    waits.start(event, record(event, fields))


def human_input(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    input_id: Id,
    response: Any = None,
    user_id: Id | None = None,
    **fields: Any,
) -> None:
    """The person `user_id` has answered. `duration_ms` is measured from the `human_wait`."""
    event = begin("human_input", session_id, agent_id, fields)
    event["input_id"] = as_id(input_id)
    if response is not None:
        event["response"] = response
    span_ids = waits.stop(event)
    if user_id is not None:
        event["user_id"] = as_id(user_id)
    record(event, fields, None, span_ids)


def human_pause(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    reason: str | None = None,
    user_id: Id | None = None,
    **fields: Any,
) -> None:
    """A person has suspended the agent."""
    event = begin("human_pause", session_id, agent_id, fields)
    if reason is not None:
        event["reason"] = reason
    if user_id is not None:
        event["user_id"] = as_id(user_id)
    record(event, fields)


def human_interrupt(
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    reason: str | None = None,
    user_id: Id | None = None,
    at_step: str | None = None,
    **fields: Any,
) -> None:
    """A person has stopped the agent for good."""
    event = begin("human_interrupt", session_id, agent_id, fields)
    if reason is not None:
        event["reason"] = reason
    if user_id is not None:
        event["user_id"] = as_id(user_id)
    if at_step is not None:
        event["at_step"] = at_step
    record(event, fields)
