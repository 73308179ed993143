"""Write the events of agents that talk to a model whose provider caches and bills as the real ones do."""

import bisect
import itertools
import json
import random

import agenteye
from tests.kit import event, spool

SONNET = "claude-sonnet-4-5"


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def prose(size, seed=0):
    """Lines of made-up words."""
    rng = random.Random(seed)
    lines = (" ".join(f"{rng.getrandbits(24):06x}" for _ in range(10)) for _ in range(size // 70 + 1))
    return "\n".join(lines)[:size]


def tool_use(name, arguments, call_id="call_1"):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def tool_result(content, call_id="call_1", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


class Session:
    """`caching` is "explicit" (Anthropic's), "automatic" (OpenAI's), "off", or None for no cache counts."""

    def __init__(self, name="s", *, caching="explicit", lifetime=300, content=True):
        self.name, self.caching, self.lifetime, self.content = name, caching, lifetime, content
        self.events, self.now, self._cached = [], 0, {}
        self._ids = itertools.count(1)

    def add(self, type_, agent="a", **fields):
        self.now += 1
        if not self.content:
            spoken = ("messages", "system", "tools", "content", "input", "output")
            fields = {name: value for name, value in fields.items() if name not in spoken}
            fields["content_withheld"] = "record_content"
        self.events.append(event(self.now, type_, session=self.name, agent=agent, **fields))

    def ask(self, messages, reply, *, system="", tools=(), model=SONNET, agent="a", request=None, **response):
        """Record a model call, and return the reply as a message."""
        prompt = [model, *map(json.dumps, tools), system, *map(json.dumps, messages)]
        given = {"system": system, "tools": list(tools), "messages": list(messages)}
        self.add("model_request", agent, model=model, **given, **(request or {}))
        usage = self._bill("".join(prompt), list(itertools.accumulate(map(len, prompt))))
        self.add(
            "model_response", agent, model=model, content=reply, **{"output_tokens": 50} | usage | response
        )
        return say("assistant", reply)

    def step(self, history, name, arguments, output, *, agent="a", **options):
        """One round of a tool loop, which is appended to the history."""
        call_id = f"call_{next(self._ids)}"
        history.append(self.ask(history, [tool_use(name, arguments, call_id)], agent=agent, **options))
        self.add("tool_use", agent, tool_name=name, tool_call_id=call_id, input=arguments)
        self.add("tool_result", agent, tool_name=name, tool_call_id=call_id, output=output)
        history.append(say("user", [tool_result(output, call_id)]))

    def _bill(self, prompt, block_ends):
        tokens = len(prompt) // 4
        if self.caching is None:
            return {"input_tokens": tokens}
        alive = [text for text, at in self._cached.items() if self.now - at <= self.lifetime]
        if self.caching == "automatic":
            read = max((_shared(text, prompt) // 512 * 128 for text in alive), default=0)
            read = read if read >= 1024 else 0
            self._cached[prompt] = self.now
            return {"input_tokens": tokens - read, "cache_read_input_tokens": read}
        read = written = 0
        if self.caching == "explicit" and tokens >= 1024:
            read = max((len(text) // 4 for text in alive if prompt.startswith(text)), default=0)
            written = tokens - read
            system_end = next((end for end in block_ends if end >= 4096), len(prompt))
            self._cached |= {prompt: self.now, prompt[:system_end]: self.now}
        counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return {"input_tokens": tokens - read - written} | counts


def _shared(first, second):
    return bisect.bisect(
        range(1, len(first) + 1), False, key=lambda size: not second.startswith(first[:size])
    )


def opened(home, *sessions):
    for session in sessions:
        spool(home, getattr(session, "events", session))
    return agenteye.open(home)
