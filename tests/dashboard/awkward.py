"""Sessions that are hard to show, written as a recorder would write them."""

import base64
import json
import struct
import time
import uuid
import zlib

from agenteye._base.clock import format_timestamp

HOSTILE = (
    "<script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>\"'></a></title></svg>"
    "<a href='javascript:window.hacked = 1'>link</a> {{ 7 * 7 }} \x1b[31m[red]"
)
ODD_IDS = [
    "a/b",
    "/lead/",
    "..",
    ".",
    "",
    "a/../b",
    "100%",
    "%2F",
    "a?b=c#d",
    "a,b",
    " x ",
    "订单",
    "a\nb",
    "a\\b",
]


class Script:
    """One session's events. Each comes `after` some seconds."""

    def __init__(self, session_id, seconds_ago=600):
        self.session_id = session_id
        self.at = time.time() - seconds_ago
        self.events = []

    def add(self, type_, agent="main", after=0.01, **fields):
        self.at += after
        envelope = {"session_id": self.session_id, "agent_id": agent, "type": type_, "environment": "dev"}
        self.events.append({"timestamp": format_timestamp(round(self.at * 1e6)), **envelope, **fields})
        return self

    def tool(self, name, agent="main", input=None, seconds=0.2, call_id=None, **result):
        call = {"tool_name": name, "tool_call_id": call_id or f"call_{len(self.events)}"}
        return self.add("tool_use", agent, **call, input=input).add(
            "tool_result", agent, seconds, **call, **result
        )

    def model(self, messages, content, agent="main", **request):
        name = {"model": "claude-haiku-4-5"}
        self.add("model_request", agent, **name, messages=list(messages), **request)
        return self.add(
            "model_response", agent, 1, **name, content=content, input_tokens=100, output_tokens=10
        )

    def publish(self, base_dir):
        publish(base_dir, "".join(json.dumps(event) + "\n" for event in self.events))
        self.events = []


def publish(base_dir, text):
    folder = base_dir / "events"
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"event-{uuid.uuid4().hex}.tmp"
    draft.write_text(text)
    draft.rename(draft.with_suffix(".jsonl"))


def png(width=160, height=90):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    pixels = b"".join(b"\0" + bytes(c for x in range(width) for c in (x, 2 * y, 200)) for y in range(height))
    parts = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(pixels),
        b"IEND",
    )
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))).decode()


def conversation(turns=300):
    script, messages = Script("chat", 3 * 86400), []
    for turn in range(turns):
        messages.append({"role": "user", "content": f"Question {turn}"})
        script.add("agent_start", after=60, goal="A long conversation")
        script.model(messages, f"Answer {turn}", system="Be brief.").add("agent_end", outcome="success")
        messages.append({"role": "assistant", "content": f"Answer {turn}"})
    return script


def long_session(calls=5000):
    script = Script("long", 7200).add("agent_start", goal="Ten thousand events")
    for number in range(calls):
        result = {"error": f"OSError: disk {number} is full"} if number in (3210, 4800) else {"output": "ok"}
        script.tool("visit", input={"page": f"page-{number}."}, **result)
    return script.add("agent_end", outcome="success")


def swarm(agents=30):
    script = Script("swarm").add("agent_start", goal="Thirty agents at once")
    names = [f"worker-{number}" for number in range(agents)]
    for name in names:
        script.add("agent_start", name, parent_id="main", goal=f"Share of {name}")
    for name in names:
        script.tool("fetch", name, {"part": name}, output="ok")
    for name in names[::2] + names[1::2]:
        script.add("agent_end", name, outcome="success")
    return script.add("agent_end", outcome="success")


def images():
    content = [
        {"type": "text", "text": "这张图片里有什么？请用中文回答。"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png()}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png()}"}},
        {"type": "image_url", "image_url": {"url": "/remote.png"}},
    ]
    script = Script("images").add("agent_start", goal="描述图片的内容")
    script.model([{"role": "user", "content": content}], "一个从蓝色到粉色的渐变。")
    script.tool("screenshot", output=[{"type": "image", "mimeType": "image/png", "data": png()}])
    script.tool("count", output={"total": 2**53 + 1, "rows": [{"a": 1, "b": [1, 2]}, {"a": {"c": None}}]})
    return script.add("agent_end", outcome="success")


def hostile():
    script, text = Script(HOSTILE), HOSTILE
    script.add("agent_start", text, goal=text, environment=text, **{text: text})
    script.model([{"role": text, "content": [{"type": text, text: text}, text]}], text, text)
    script.tool(text, text, {text: text}, output=text, error=text, traceback=text)
    script.add("human_wait", text, input_id=text, prompt=text, options=[text], reason=text)
    script.add("human_input", text, input_id=text, response=text, user_id=text)
    return script.add("human_wait", text, input_id="open", prompt=text, options=[text]).add(text, text)


def partial():
    script = Script("partial").add("agent_start", content_withheld="record_content")
    script.tool("secret", content_withheld="record_content")
    script.tool("download", output="x" * 60_000 + "…[cut: 12000000 bytes in all]")
    script.add("tool_result", after=2, tool_name="lone", tool_call_id="lone", duration_ms=1500)
    script.add("tool_use", tool_name="abandoned", tool_call_id="abandoned")
    script.add("human_pause", reason="checking", user_id="operator").add("custom_note", after=1, text="hello")
    script.add("human_interrupt", reason="wrong customer", user_id="operator")
    return script.add("agent_end", outcome="cancelled")


def publish_all(base_dir):
    odd = [
        Script(session_id).add("agent_start", goal=f"Odd id {place}")
        for place, session_id in enumerate(ODD_IDS)
    ]
    for script in conversation(), long_session(), swarm(), images(), hostile(), partial(), *odd:
        script.publish(base_dir)
    publish(base_dir, f'{{"torn": "{HOSTILE}\n')
