"""Two releases on the same tasks. The newer is right more often, and costs more for a broken cache."""

from random import Random

import agenteye
from agenteye._demo.chat import Call, ScriptedChat
from agenteye._demo.runs import EXCHANGES, MEDIUM_MODEL, SUPPORT_PROMPT

OLD_RELEASE, NEW_RELEASE = "2.14.3", "2.15.0"
_NEW_RULE = "\nAsk the carrier before you give a date."
_TASKS = 24
_WRONG = {OLD_RELEASE: {1, 3, 4, 7, 9, 12, 15, 18, 20, 23}, NEW_RELEASE: {4, 10}}  # Tasks, by number.


async def evaluate_releases() -> None:
    for release in OLD_RELEASE, NEW_RELEASE:
        for number in range(_TASKS):
            task = f"task-{number:02}"
            with agenteye.session(f"eval-{release}-{task}", release=release, task=task):
                await _attempt(release, number)


async def _attempt(release: str, number: int) -> None:
    dice, order = Random(f"{release} {number}"), 50_000 + number
    question, answer = EXCHANGES[number % len(EXCHANGES)]
    is_right = number not in _WRONG[release]
    prompt = SUPPORT_PROMPT + (_NEW_RULE if release == NEW_RELEASE else "")
    chat = ScriptedChat(dice, MEDIUM_MODEL, prompt, tells_time=release == NEW_RELEASE)
    with agenteye.agent("support", goal=question.format(order)) as support:
        chat.hear(question.format(order))
        await chat.use("", Call("get_order", {"order": order}, {"status": "shipped", "parcel": f"PX{order}"}))
        if is_right:
            await chat.use("", Call("track_parcel", {"parcel": f"PX{order}"}, {"eta": "tomorrow"}, 0.9))
        support.summary = await chat.answer(answer if is_right else "It should be with you by Monday.")
        comment = None if is_right else "It gave a date without asking the carrier."
        agenteye.score("correct", is_right, better="higher", source="judge", comment=comment)
