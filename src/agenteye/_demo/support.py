"""Support sessions that show the rest: a wrong refund and its replay, retries, and a person who steps in."""

from contextlib import suppress
from random import Random

import agenteye
from agenteye._demo.chat import Call, ScriptedChat
from agenteye._demo.clock import ENVIRONMENT
from agenteye._demo.runs import MEDIUM_MODEL, SUPPORT_PROMPT, RateLimitError
from agenteye._model.vocabulary import DIFFERS, LIVE, REPLAY, REPLAY_OF

_QUESTION, _DEMAND = "Has order 51207 shipped?", "I don't want it after all. Refund it, please."
_ORDER = Call("get_order", {"order": 51207}, {"status": "delivered", "item": "gift card", "total_usd": 200})


async def gift_card_refund(dice: Random) -> None:
    chat = ScriptedChat(dice, MEDIUM_MODEL, SUPPORT_PROMPT)
    await _first_turn(chat)
    await chat.pause(40)
    with agenteye.agent("support", goal=_DEMAND) as support:
        chat.hear(_DEMAND)
        await chat.use("", Call("issue_refund", {"order": 51207, "amount_usd": 200}, {"state": "sent"}))
        support.summary = await chat.answer("Done. $200 is on its way back to you.")
        agenteye.score("correct", False, better="higher", source="finance", comment="The card was spent.")


async def gift_card_replay(dice: Random) -> None:
    """As `live_from=-1` records it, with a line added to the prompt."""
    ENVIRONMENT.set(REPLAY)
    chat = ScriptedChat(dice, MEDIUM_MODEL, f"{SUPPORT_PROMPT}\nNever refund gift cards.")
    with agenteye.session(**{REPLAY_OF: "gift-card-refund", "release": "fix"}):
        chat.fields = {"cost_usd": 0}
        chat.next_fields = {DIFFERS: "the system prompt changes at line 3"}
        await _first_turn(chat)
        chat.fields = {LIVE: True}
        with agenteye.agent("support", goal=_DEMAND) as support:
            chat.hear(_DEMAND)
            support.summary = await chat.answer("I'm sorry, but gift cards can't be refunded.")
            agenteye.score("correct", True, better="higher", source="judge")


async def _first_turn(chat: ScriptedChat) -> None:
    with agenteye.agent("support", goal=_QUESTION) as support:
        chat.hear(_QUESTION)
        await chat.use("", _ORDER)
        support.summary = await chat.answer("Yes. Your gift card was delivered by e-mail on Monday.")


async def busy_provider(dice: Random) -> None:
    goal = "What are your opening hours?"
    chat = ScriptedChat(dice, MEDIUM_MODEL, SUPPORT_PROMPT)
    with agenteye.agent("support", goal=goal) as support:
        chat.hear(goal)
        for seconds in 1, 2:
            with suppress(RateLimitError):
                await chat.be_refused(RateLimitError(f"429 rate limit reached, retry in {seconds} s"))
            await chat.pause(seconds)
        support.summary = await chat.answer("The shop never closes, and people answer from 8 to 18.")


async def stopped_by_a_person(dice: Random) -> None:
    goal = "Refund every order that is late."
    chat = ScriptedChat(dice, MEDIUM_MODEL, SUPPORT_PROMPT)
    with agenteye.agent("support", goal=goal):
        chat.hear(goal)
        await chat.use("", Call("search_orders", {"text": "late"}, {"orders": 1412}))
        agenteye.event.human_pause(reason="That is too many orders", user_id="support-lead")
        await chat.pause(90)
        agenteye.event.human_interrupt(reason="Only this customer's were meant", user_id="support-lead")
