"""A conversation of several turns and no goal, with Markdown, thinking and a terminal's colours."""

from random import Random

import agenteye
from agenteye._demo.chat import Call, ScriptedChat
from agenteye._demo.runs import LARGE_MODEL

_FAILED = (
    "\x1b[31mFAILED\x1b[0m tests/test_cart.py::\x1b[1mtest_total\x1b[0m - assert 30.299999999999997 == 30.3\n"
    "\x1b[31m1 failed\x1b[0m, \x1b[32m19 passed\x1b[0m in 1.4s"
)
_CAUSE = """\
The total is a sum of **floats over a `set`**, so the rounding depends on the order of the items:

```python
def total(items: set[Item]) -> float:
    return sum(item.price for item in items)  # 30.3, or 30.299999999999997
```

`Decimal` is exact in any order."""
_FIXED = """\
Prices are `Decimal` now. I ran the test 200 times before and after:

| | runs | failures |
|---|--:|--:|
| before | 200 | 31 |
| after | 200 | 0 |"""
_ELSEWHERE = """\
Two more places add up money as floats:

1. `billing/tax.py`, in `vat_due`
2. `reports/weekly.py`, which only *shows* the sum

I'd fix the first, since it reaches invoices."""


async def flaky_test(dice: Random) -> None:
    chat = ScriptedChat(
        dice, LARGE_MODEL, "You are a careful programmer. Reproduce a fault before you fix it."
    )
    with agenteye.agent("programmer"):
        chat.hear("`test_total` fails about one run in six. Why?")
        await chat.use("I'll reproduce it first.", Call("run", {"command": "pytest --count 20"}, _FAILED, 2))
        source = "def total(items):\n    return sum(item.price for item in items)"
        await chat.use("", Call("read_file", {"path": "shop/cart.py"}, source))
        await chat.answer(_CAUSE, thinking="The last digit differs, and a set has no fixed order.")
        agenteye.score("helpful", True, better="higher", source="user")
    await chat.pause(70)

    with agenteye.agent("programmer"):
        chat.hear("Good catch. Please fix it.")
        edit = Call(
            "edit_file", {"path": "shop/cart.py", "old": "float", "new": "Decimal"}, "2 lines changed"
        )
        [call_id] = await chat.ask_for("", edit)
        with agenteye.human("Allow the edit to shop/cart.py?", options=["allow", "deny"]) as wait:
            await chat.pause(20)
            wait.response, wait.user_id = "allow", "developer"
        await chat.run(call_id, edit)
        await chat.use("", Call("run", {"command": "pytest --count 200"}, "\x1b[32m200 passed\x1b[0m", 9))
        await chat.answer(_FIXED)
        agenteye.score(
            "correct",
            True,
            better="higher",
            source="judge",
            comment="It checked the fix by repeating the test.",
        )
    await chat.pause(40)

    with agenteye.agent("programmer"):
        chat.hear("Do we make the same mistake anywhere else?")
        places = "billing/tax.py:41\nreports/weekly.py:88"
        await chat.use("", Call("run", {"command": "grep -rn 'sum(.*price'"}, places))
        await chat.answer(_ELSEWHERE)
