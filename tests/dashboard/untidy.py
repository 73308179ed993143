"""A store with what tidy examples lack. Each subject has an environment of its own."""

import time
from datetime import UTC, datetime

from tests.analysis.conversations import say, tool_result, tool_use
from tests.dashboard.awkward import Script

TYPED = "See __init__.py, 2*3*4 and C:\\new\\_x\n\n# config\nsteps:\n    - run: `a`\n1) <b>first</b>"
TRACEBACK = 'Traceback (most recent call last):\n  File "shop.py", line 7\nValueError: no'
SPRING = datetime(2026, 3, 6, 20, tzinfo=UTC).timestamp()  # The clocks of Los Angeles change two days later.


def publish_untidy(base_dir):
    for make in _talks, _long_runs, _releases, _flaky_tool, _spring, _titles, _polling, _oversight:
        for script in make():
            for event in script.events:
                event["environment"] = make.__name__.strip("_")
            script.publish(base_dir)


def _talks():
    yield (
        Script("typed").add("agent_start", goal=TYPED).model([say("user", TYPED)], "**Yes**").add("agent_end")
    )

    script = Script("workers").add("agent_start", goal="Split it", span_id="f" * 16)
    runs = {name: f"{place:016}" for place, name in enumerate("abc", 1)}
    for run in runs.values():
        script.add("agent_start", "worker", span_id=run, parent_span_id="f" * 16, parent_id="main")
    for step in 1, 2:
        for name, run in runs.items():
            call = {"tool_name": f"{name}{step}", "tool_call_id": f"{name}{step}", "parent_span_id": run}
            script.add("tool_use", "worker", **call, input={}).add("tool_result", "worker", **call, output=1)
    script.tool("build", input={}, output="3 of 4 built", error="Failed:\n  a.c\n  b.c", traceback=TRACEBACK)
    script.tool("dump", input={}, output="word " * 12_000)
    yield script.add("tool_use", tool_name="slow", tool_call_id="slow", input={})

    script = Script("silent").add("agent_start").add("model_request", model="gpt-4o")
    yield script.add("model_response", model="gpt-4o", input_tokens=5).add("agent_end")

    script, asked = Script("retried").add("agent_start"), [say("user", "Hello")]
    for error in "Overloaded: 529", "RateLimit: 429":
        script.add("model_request", model="claude-haiku-4-5", messages=asked)
        script.add("model_response", after=0.3, model="claude-haiku-4-5", error=error)
    yield script.model(asked, "Hi, sk-ant-api03-" + "Zq7x" * 24).add("agent_end")

    script = Script("skewed").add("tool_use", tool_name="odd", tool_call_id="1", error="not yet")
    script.add("tool_result", tool_name="odd", tool_call_id="1", output="fine")
    script.tool("read", seconds=200, error="OSError: /srv/a/1.txt is missing")
    script.tool("read", error="OSError: /srv/b/2.txt is missing")
    yield script.add("note", after=400 * 86400)


def _long_runs():
    script, history = Script("busy-turn"), []
    for turn in range(1, 11):
        history.append(say("user", f"Question {turn}"))
        script.add("agent_start")
        if turn == 9:
            calls = [tool_use("visit", {"n": number}, f"c{number}") for number in range(550)]
            script.model(history, calls)
            for call in calls:
                script.tool("visit", input=call["input"], seconds=0, call_id=call["id"], output=call["id"])
            history += [say("assistant", calls), say("user", [tool_result(c["id"], c["id"]) for c in calls])]
        script.model(history, f"Answer {turn}").add("agent_end")
        history.append(say("assistant", f"Answer {turn}"))
    yield script


def _releases():
    """Each release is one long session for each of six users. Half of the newer one's turns have no price."""
    for release, hours_ago in ("2.9.0", 9), ("2.10.0", 4):
        is_new = release == "2.10.0"
        system = "Be brief.\n" + ("Be warm." if is_new else "Never refund gift cards.")
        for user in range(12):
            script = Script(f"{release}-{user}", hours_ago * 3600 - user * 60)
            for turn in range(3):
                span_id, task = f"{turn + 1:016}", f"task-{user}-{turn}"
                script.add("agent_start", span_id=span_id, release=release, task=task, tenant_id="acme")
                script.model([say("user", task)], "Done", system=system)
                if is_new and user % 2:
                    script.events[-1]["model"] = script.events[-2]["model"] = "home-made"
                script.add("agent_end", span_id=span_id)
                script.add("score", name="hallucinated", value=is_new and user > 1, span_id=span_id)
            yield script.add("score", name="solved", value=(user * 5 % 12) + is_new / 2)


def _flaky_tool():
    script = Script("flaky", 7200).add("agent_start", region="eu")
    for number in range(27):
        script.tool("charge", **{"error": "Declined"} if number >= 14 else {"output": 1})
        script.at += 3600 * (number == 13)
    yield script.add("agent_end")


def _spring():
    script = Script("spring", time.time() - SPRING)
    for _ in range(2 * 25):
        script.tool("tick", seconds=0, output=1).at += 12 * 3600
    yield script


def _titles():
    yield Script("t1").add("agent_start", goal="banana").add("agent_end")
    yield Script("t2").add("agent_start").model([say("user", "Cherry")], "ok").add("agent_end")
    yield Script("t3").model([say("user", "apple")], "ok")
    yield Script("t4").add("agent_start").model([say("user", "Apricot")], "ok").add("agent_end")


def _oversight():
    script = Script("overseen").add("agent_start").add("human_wait", input_id="1", prompt="=1+1, or Ω?")
    script.add("human_input", input_id="1", response="yes", user_id="ana")
    hook = {"hook_name": "guard", "hook_id": "1"}
    script.add("hook_triggered", **hook, input="rm -r").add("hook_completed", **hook, outcome="deny")
    script.add("human_pause", reason="checking", user_id="bo")
    yield script.add("human_interrupt", reason="wrong customer", user_id="cy", at_step="refund")


def _polling():
    script = Script("polls").add("agent_start")
    for _ in range(6):
        script.tool("poll", input={"id": 1}, output="pending")
    yield script.add("agent_end")
