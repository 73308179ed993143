"""Small logs in the shapes that Claude Code and Codex write."""

import json
import uuid
from datetime import UTC, datetime, timedelta

START = datetime(2026, 5, 1, tzinfo=UTC)
ONE, TWO, THREE = (str(uuid.UUID(int=number)) for number in (1, 2, 3))


def text(words, type_="text"):
    return {"type": type_, "text": words}


def call(id_, name="Bash", **arguments):
    return {"type": "tool_use", "id": id_, "name": name, "input": arguments}


class Log:
    def __init__(self, path, second):
        self.path, self.second, self.lines = path, second, []

    def add(self, **line):
        self.second += 1
        moment = START + timedelta(seconds=self.second)
        self.lines.append({"timestamp": f"{moment:%Y-%m-%dT%H:%M:%S}.000Z", **line})
        return self

    def data(self):
        return "".join(json.dumps(line) + "\n" for line in self.lines).encode()

    def save(self, size=None):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(self.data()[:size])
        return self


class Claude(Log):
    def __init__(self, folder, session=ONE, second=0, agent=None):
        name = f"{session}/subagents/agent-{agent}" if agent else session
        super().__init__(folder / "-work-shop" / f"{name}.jsonl", second)
        self.common = {
            "sessionId": session,
            "cwd": "/work/shop",
            "version": "2.1.0",
            "isSidechain": bool(agent),
        }
        self.name, self.parent = agent or session, None

    def line(self, type_, **fields):
        parent, self.parent = self.parent, f"{self.name}-{len(self.lines)}"
        return self.add(**self.common | {"type": type_, "uuid": self.parent, "parentUuid": parent} | fields)

    def user(self, content, **fields):
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def reply(self, *blocks, read=20_000, written=100, stop="end_turn", **fields):
        """Only its last line has the whole output count, which is 50."""
        message = {"id": f"msg_{self.name}_{len(self.lines)}", "model": "claude-sonnet-4-5", **fields}
        for block in blocks:
            is_whole = block is blocks[-1] and stop
            usage = {
                "input_tokens": 3,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
            }
            usage["output_tokens"] = 50 if is_whole else 1
            ending = {"stop_reason": stop if is_whole else None, "usage": usage}
            self.line("assistant", message=message | ending | {"content": [block]})
        return self

    def result(self, id_, content, **fields):
        return self.user([{"type": "tool_result", "tool_use_id": id_, "content": content, **fields}])

    def turn(self, prompt, output="a.py"):
        """Two model calls and a tool call."""
        self.user(prompt).reply(text("Looking."), call(id_ := f"toolu_{len(self.lines)}", command=prompt))
        return self.result(id_, output).reply({"type": "thinking", "thinking": "Hm."}, text(f"Did: {prompt}"))

    def copy_of(self, other, **changes):
        self.lines, self.parent = [line | changes for line in other.lines], other.parent
        return self


def thread_id(second):
    """A UUIDv7."""
    millis = f"{int(START.timestamp() + second) * 1000:012x}"
    return f"{millis[:8]}-{millis[8:]}-7000-8000-000000000000"


class Codex(Log):
    def __init__(self, folder, second=0, **meta):
        self.id, self.calls = thread_id(second), 0
        super().__init__(folder / "2026" / f"rollout-{self.id}.jsonl", second)
        meta |= {"id": self.id, "cwd": "C:\\work\\shop", "base_instructions": {"text": "You write code."}}
        self.add(type="session_meta", payload=meta)

    def event(self, type_, **fields):
        return self.add(type="event_msg", payload={"type": type_, **fields})

    def item(self, type_, **fields):
        return self.add(type="response_item", payload={"type": type_, **fields})

    def prompt(self, words, model="gpt-5"):
        self.event("task_started", turn_id=thread_id(self.second))
        self.item("message", role="user", content=[text("<environment_context/>", "input_text")])
        self.add(type="turn_context", payload={"model": model})
        self.item("message", role="user", content=[text(words, "input_text")])
        return self.event("user_message", message=words)

    def count(self, *, is_repeat=False):
        self.calls += not is_repeat
        info = {"total_token_usage": usage(self.calls), "last_token_usage": usage(1)}
        return self.event("token_count", info=info)

    def say(self, words):
        return self.item("message", role="assistant", content=[text(words, "output_text")])

    def run(self, output):
        self.item(
            "function_call", name="shell", arguments='{"cmd": "ls"}', call_id=(id_ := f"c{self.second}")
        )
        return self.item("function_call_output", call_id=id_, output=output)

    def turn(self, words, output="a.py", **options):
        """Two model calls and a tool call."""
        self.prompt(words, **options).count(is_repeat=True).run(output).count()
        return self.say(f"Did: {words}").count().event("task_complete")

    def copy_of(self, other):
        self.lines += [line | {"timestamp": self.lines[0]["timestamp"]} for line in other.lines]
        self.calls = other.calls
        return self


def usage(calls):
    return {"input_tokens": 9000 * calls, "cached_input_tokens": 8000 * calls, "output_tokens": 50 * calls}
