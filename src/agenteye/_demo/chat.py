"""An agent loop whose model and tools follow a script."""

import asyncio
from random import Random
from typing import Any, NamedTuple

import agenteye
from agenteye._demo.tools import DEFINITIONS

Message = dict[str, Any]


class Call(NamedTuple):
    """A tool call that the model will make, and how it will turn out."""

    name: str
    input: dict[str, Any]
    result: Any = None  # An exception is raised.
    seconds: float = 0.3


class ScriptedChat:
    """With `tells_time`, the system prompt begins with a clock, which defeats the prompt cache."""

    def __init__(self, dice: Random, model: str, system: str, *, tells_time: bool = False) -> None:
        self._tells_time = tells_time
        self._dice = dice
        self._model = model
        self._system = system
        self._messages: list[Message] = []
        self._cached_tokens = 0
        self.fields: dict[str, Any] = {}  # For each model call.
        self.next_fields: dict[str, Any] = {}  # For the next one only.

    def hear(self, text: str) -> None:
        self._messages.append({"role": "user", "content": text})

    async def answer(self, text: str, *, thinking: str = "", stop_reason: str = "end_turn") -> str:
        thoughts = [{"type": "thinking", "thinking": thinking}] if thinking else []
        await self._generate([*thoughts, {"type": "text", "text": text}], stop_reason)
        return text

    async def use(self, text: str, *calls: Call) -> None:
        """Have the model ask for tools, and run them side by side."""
        ids = await self.ask_for(text, *calls)
        await asyncio.gather(*map(self.run, ids, calls))

    async def ask_for(self, text: str, *calls: Call) -> list[str]:
        ids = [f"toolu_{self._dice.getrandbits(40):010x}" for _ in calls]
        blocks: list[Message] = [{"type": "text", "text": text}] if text else []
        for call_id, call in zip(ids, calls, strict=True):
            blocks.append({"type": "tool_use", "id": call_id, "name": call.name, "input": call.input})
        await self._generate(blocks, "tool_use")
        return ids

    async def run(self, call_id: str, call: Call) -> None:
        try:
            with agenteye.tool(call.name, input=call.input, tool_call_id=call_id) as tool:
                await self.pause(call.seconds)
                if isinstance(call.result, Exception):
                    raise call.result
                tool.output = call.result
        except OSError as error:
            self.report(call_id, f"{type(error).__name__}: {error}", is_error=True)
        else:
            self.report(call_id, call.result)

    def report(self, call_id: str, result: Any, **flags: bool) -> None:
        block = {"type": "tool_result", "tool_use_id": call_id, "content": result, **flags}
        self._messages.append({"role": "user", "content": [block]})

    async def be_refused(self, error: Exception) -> None:
        with agenteye.model(self._model, system=self._system, messages=self._messages):
            await self.pause(0.4)
            raise error

    async def pause(self, typical_seconds: float) -> None:
        await asyncio.sleep(typical_seconds * self._dice.lognormvariate(0, 0.3))

    async def _generate(self, content: list[Message], stop_reason: str) -> None:
        input_tokens = len(str([DEFINITIONS, self._system, self._messages])) // 3
        output_tokens = 20 + len(str(content)) // 3
        usage = {
            "input_tokens": input_tokens - self._cached_tokens,
            "cache_read_input_tokens": self._cached_tokens,
            "output_tokens": output_tokens,
        }
        self._cached_tokens = input_tokens
        system = self._system
        if self._tells_time:
            system = f"It is 09:{self._dice.randrange(60):02}:{len(self._messages):02}.\n{system}"
            usage |= {
                "input_tokens": 0,
                "cache_read_input_tokens": 0,
                "cache_creation_input_tokens": input_tokens,
            }
        fields, self.next_fields = self.fields | self.next_fields, {}
        with agenteye.model(
            self._model, system=system, tools=DEFINITIONS, messages=self._messages, **fields
        ) as call:
            await self.pause(0.5 + output_tokens / 70)
            call.response({"content": content, "stop_reason": stop_reason, "usage": usage})
        self._messages.append({"role": "assistant", "content": content})
