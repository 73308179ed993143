"""Two releases of a support agent that ran the same tasks, with scores. The second is costlier and worse."""

import random

from tests.dashboard.awkward import Script

TASKS = 30


def publish_releases(base_dir):
    dice = random.Random(1)
    for release, hours_ago in ("v1", 5), ("v2", 2):
        script = Script("", hours_ago * 3600)
        for task in range(TASKS):
            script.session_id = f"{release}-{task:02}-{dice.getrandbits(96):024x}"
            _conversation(script, dice, release, task)
        script.publish(base_dir)


def _conversation(script, dice, release, task):
    is_new, turn = release == "v2", f"{dice.getrandbits(64):016x}"
    fields = {"release": release, "task": f"task-{task}", "tenant_id": f"tenant-{task % 10}"}
    script.add("agent_start", "support", after=200, span_id=turn, **fields)
    messages = [{"role": "user", "content": f"Where is order {task}?"}]
    for _ in range(4 if is_new and task == 7 else 1):
        script.tool("find_order", "support", input={"id": task}, seconds=dice.random(), output="shipped")
    if is_new and task % 2:
        script.tool("track", "support", error=f"TimeoutError: parcel {task} took too long")
    for _ in range(1 + is_new):
        script.model(messages, f"Order {task} is on its way.", "support")
    script.add("agent_end", "support", span_id=turn)
    helpful = round(dice.uniform(0.6, 1) - 0.3 * is_new, 2)
    script.add(
        "score", "support", name="helpful", value=helpful, span_id=turn, source="judge", better="higher"
    )
    script.add("score", "support", name="tone", value=dice.choice(["warm", "curt"]), span_id=turn)
