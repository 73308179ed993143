"""Record conversations that resend their history with every call, as agents do.

Code is cut from the standard library and prose from its manual, so that both compress as real text does.
"""

import json
import random
import sysconfig
from functools import cache, partial
from pathlib import Path
from pydoc_data.topics import topics

import agenteye

CLAUDE, GPT = "claude-sonnet-4-5", "gpt-4o"


@cache
def _library():
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text(encoding="utf-8", errors="replace") for path in paths)


@cache
def _manual():
    return " ".join(" ".join(topics.values()).split())


class _Texts(random.Random):
    def code(self, size):
        start = self.randrange(len(_library()) - size)
        return _library()[start : start + size]

    def prose(self, size):
        start = self.randrange(len(_manual()) - size)
        return _manual()[start : start + size]

    def tool_output(self):
        return self.code(round(self.lognormvariate(7.3, 1)) % 20_000)

    def tools(self, count):
        schema = {"type": "object", "properties": {"path": {"type": "string"}}}
        return [
            {"name": f"tool_{number}", "description": self.prose(450), "input_schema": schema}
            for number in range(count)
        ]


def coding_agent(texts, calls, *, clock=False, window=None):
    """Anthropic's shapes, with a cache marker that moves on to the newest block."""
    system, tools = texts.prose(16_000), texts.tools(25)
    history = [{"role": "user", "content": [{"type": "text", "text": texts.prose(500)}]}]
    with agenteye.agent("coder", goal="Make the tests pass"):
        for step in range(calls):
            *older, newest = history[-window:] if window else history
            marked = newest["content"][0] | {"cache_control": {"type": "ephemeral"}}
            now = f" It is now 09:{step // 60:02}:{step % 60:02}. " if clock else ""
            use = {"type": "tool_use", "id": f"toolu_{texts.getrandbits(64):x}", "name": "read_file"}
            use["input"] = {"path": f"src/module_{step}.py"}
            reply = [{"type": "text", "text": texts.prose(180)}, use]
            with agenteye.model(
                CLAUDE,
                system=system[:300] + now + system[300:],
                tools=tools,
                messages=[*older, newest | {"content": [marked]}],
            ) as call:
                call.response({"type": "message", "role": "assistant", "content": reply})
                call.usage(input_tokens=600, output_tokens=90, cache_read_input_tokens=8000 + 650 * step)
            with agenteye.tool("read_file", input=use["input"], tool_call_id=use["id"]) as tool:
                tool.output = output = texts.tool_output()
            result = {"type": "tool_result", "tool_use_id": use["id"], "content": output}
            history += [{"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]


def _openai_step(texts, history, output):
    """One call, and the tool that it asks for."""
    arguments = {"id": texts.randrange(10**6)}
    function = {"name": "look_up", "arguments": json.dumps(arguments)}
    wanted = {"id": f"call_{texts.getrandbits(64):x}", "type": "function", "function": function}
    _openai_reply(history, {"role": "assistant", "content": None, "tool_calls": [wanted]})
    with agenteye.tool("look_up", input=arguments, tool_call_id=wanted["id"]) as tool:
        tool.output = output
    history.append({"role": "tool", "tool_call_id": wanted["id"], "content": output})


def _openai_reply(history, message):
    usage = {"prompt_tokens": 1500 + 150 * len(history), "completion_tokens": 60}
    with agenteye.model(GPT, messages=history) as call:
        call.response({"object": "chat.completion", "choices": [{"message": message}], "usage": usage})
    history.append(message)


def _openai_start(texts, system):
    return [{"role": "system", "content": system}, {"role": "user", "content": texts.prose(200)}]


def support_chat(texts, calls):
    """One policy for every customer, short messages, and tools that return records."""
    history = _openai_start(texts, _manual()[:6000])
    with agenteye.agent("support"):
        for _ in range(calls):
            if texts.random() < 0.45:
                legs = [{"order": texts.getrandbits(32), "price": texts.randrange(900)} for _ in range(20)]
                _openai_step(texts, history, json.dumps({"status": "confirmed", "items": legs}))
            else:
                _openai_reply(history, {"role": "assistant", "content": texts.prose(300)})
                history.append({"role": "user", "content": texts.prose(120)})


def openai_agents(texts, calls, *, names=("assistant",)):
    """The agents take turns, each with a history of its own."""
    histories = [_openai_start(texts, texts.prose(12_000)) for _ in names]
    with agenteye.agent("team"):
        for _ in range(calls):
            for name, history in zip(names, histories, strict=True):
                with agenteye.agent(name):
                    _openai_step(texts, history, texts.tool_output())


def plain_events(texts, calls):
    history, system = [], texts.prose(8000)
    for _ in range(calls):
        history.append({"role": "user", "content": texts.prose(texts.randrange(200, 2500))})
        agenteye.event.model_request(model=CLAUDE, system=system, messages=history)
        reply = texts.prose(texts.randrange(200, 1500))
        agenteye.event.model_response(model=CLAUDE, content=reply, input_tokens=900, output_tokens=200)
        history.append({"role": "assistant", "content": reply})


# Each shape's way to run a session, how many sessions it has, and how many calls an agent makes in each.
SHAPES = {
    "coding agent": (coding_agent, 5, 200),
    "support chat": (support_chat, 200, 12),
    "OpenAI's messages": (openai_agents, 3, 200),
    "plain events": (plain_events, 3, 200),
    "agents that take turns": (partial(openai_agents, names=("planner", "worker", "worker")), 1, 200),
    "the time in the system prompt": (partial(coding_agent, clock=True), 3, 200),
    "a sliding window": (partial(coding_agent, window=81), 3, 300),
}


def record(folder, shape, *, sessions=None, calls=None):
    """Fill a folder's spool, and return how many bytes its lines have."""
    run, usual_sessions, usual_calls = SHAPES[shape]
    texts = _Texts(1)
    agenteye.configure(base_dir=folder)
    for number in range(sessions or usual_sessions):
        with agenteye.session(f"run-{number}"):
            run(texts, calls or usual_calls)
    agenteye.flush()
    return sum(path.stat().st_size for path in Path(folder).glob("events/*.jsonl"))
