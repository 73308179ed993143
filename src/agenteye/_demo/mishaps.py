"""Sessions that `diagnose` has something to say about, although most of them end in success."""

import subprocess
import sys
from pathlib import Path
from random import Random

import agenteye
from agenteye._demo.chat import Call, ScriptedChat
from agenteye._demo.runs import LARGE_MODEL, MEDIUM_MODEL, SUPPORT_PROMPT

_KILLED_WORKER = """
import os, sys
import agenteye

agenteye.configure(base_dir=sys.argv[1], environment="prod", enabled=True)
with agenteye.session("nightly-export"), agenteye.agent("exporter", goal="Export last night's orders"):
    with agenteye.tool("load_orders", input={"day": "yesterday", "in_memory": True}):
        agenteye.flush()
        os._exit(137)
"""


async def search_loop(dice: Random) -> None:
    goal = "I can't find the blue kettle that I ordered."
    chat = ScriptedChat(dice, MEDIUM_MODEL, SUPPORT_PROMPT)
    with agenteye.agent("support", goal=goal) as support:
        chat.hear(goal)
        for _ in range(7):
            await chat.use("", Call("search_orders", {"text": "blue kettle"}, {"orders": []}))
        support.summary = await chat.answer("I can't find that order. Do you have its number?")
        agenteye.score(
            "helpful", False, better="higher", source="user", comment="Slow, and it found nothing."
        )


async def whole_log(dice: Random) -> None:
    goal = "Find out why the build takes twice as long"
    log = "\n".join(f"[{line:04}] compiling module_{line}.py, cache miss" for line in range(1800))
    chat = ScriptedChat(dice, LARGE_MODEL, "You keep the build fast.")
    with agenteye.agent("builder", goal=goal) as builder:
        chat.hear(goal)
        await chat.use("I'll read the log.", Call("read_log", {"build": 8812}, log))
        for build in range(8811, 8801, -1):
            await chat.use("", Call("get_build", {"build": build}, {"minutes": 12 if build > 8802 else 6}))
        builder.summary = await chat.answer("Since build 8803, the cache key holds the commit's hash.")


async def cut_report(dice: Random) -> None:
    goal = "Write the weekly report on returns"
    chat = ScriptedChat(dice, MEDIUM_MODEL, "You write reports for the operations team.")
    with agenteye.agent("reporter", goal=goal) as reporter:
        chat.hear(goal)
        await chat.use("", Call("count_returns", {"days": 7}, {"returns": 214, "week_before": 167}))
        report = "## Returns\n\nThere were **214** returns, up from 167. The main cause was"
        reporter.summary = await chat.answer(report, stop_reason="max_tokens")


def killed_worker(base_dir: Path) -> None:
    """A real process, which ends in the middle of a tool call."""
    subprocess.run([sys.executable, "-c", _KILLED_WORKER, base_dir], check=False)
