"""The scripts: each function is one session."""

import asyncio
from collections.abc import Awaitable, Callable
from random import Random

import agenteye
from agenteye._demo.chat import Call, ScriptedChat

Run = Callable[[Random], Awaitable[None]]

LARGE_MODEL, MEDIUM_MODEL, SMALL_MODEL = "claude-opus-4-5", "claude-sonnet-4-5", "claude-haiku-4-5"
SUPPORT_PROMPT = (
    "You answer for an online shop. Look orders up before you reply, and never guess a date.\n"
    "Answer in the customer's language, in at most three sentences."
)
EXCHANGES = (
    ("Has order {} shipped yet?", "Yes. It reached your local depot this morning and arrives tomorrow."),
    ("Can I still change the address on order {}?", "It is at your local depot, so only the carrier can."),
    ("Will order {} need a signature?", "No. If nobody is in tomorrow, it goes to your parcel locker."),
    ("Where is order {}? It was due yesterday.", "I'm sorry it is late. It will be with you tomorrow."),
    ("The tracking link for order {} shows nothing.", "The link lags. The parcel is at your local depot."),
    ("Only one box of order {} came.", "The second box left separately, and arrives tomorrow."),
    ("I'm away on Friday. When does order {} come?", "Tomorrow, so you should have it before you leave."),
    ("订单 {} 什么时候能送到？", "包裹已到达本地配送站，预计明天送达。"),
)


class RunFailed(Exception):
    """What ends a run that was scripted to fail."""


class RateLimitError(RunFailed):
    pass


class SchemaError(RunFailed):
    pass


async def order_question(dice: Random) -> None:
    order = dice.randrange(48_000, 52_000)
    chat = ScriptedChat(dice, SMALL_MODEL, SUPPORT_PROMPT)
    await _support_turn(dice, chat, order, *dice.choice(EXCHANGES))


async def follow_up_questions(dice: Random) -> None:
    order = dice.randrange(48_000, 52_000)
    chat = ScriptedChat(dice, MEDIUM_MODEL, SUPPORT_PROMPT)
    for question, answer in EXCHANGES[:3]:
        await _support_turn(dice, chat, order, question, answer)
        await chat.pause(150)


async def _support_turn(dice: Random, chat: ScriptedChat, order: int, question: str, answer: str) -> None:
    question = question.format(order)
    parcel = {"parcel": f"PX{dice.randrange(10**8)}"}
    with agenteye.agent("support", goal=question) as support:
        await _guard(chat, "pii-filter", "model_request", {"text": question}, "allow")
        chat.hear(question)
        if dice.random() < 0.03:
            await chat.be_refused(RateLimitError(f"429 rate limit reached, retry in {dice.randint(5, 40)} s"))
        await chat.use("", Call("get_order", {"order": order}, {"status": "shipped", "items": 2, **parcel}))
        if dice.random() < 0.1:
            timeout = TimeoutError("the carrier did not answer")
            await chat.use("It has shipped. I'll ask the carrier.", Call("track_parcel", parcel, timeout, 5))
        await chat.use("", Call("track_parcel", parcel, {"state": "at local depot", "eta": "tomorrow"}, 0.9))
        support.summary = await chat.answer(answer)
        if order % 3 == 0:
            agenteye.score("helpful", order % 5 > 0, better="higher", source="user")


async def incident(dice: Random) -> None:
    service = dice.choice(("checkout", "search", "billing"))
    goal = f"Find out why {service} latency tripled after this morning's deploy"
    chat = ScriptedChat(dice, LARGE_MODEL, "You lead incident response. Delegate, then weigh the evidence.")
    with agenteye.agent("incident-lead", goal=goal) as lead:
        chat.hear(goal)
        alert = {"alert": f"{service}-p95", "p95_ms": 1840, "baseline_ms": 610, "began": "09:42"}
        await chat.use("I'll start from the alert.", Call("get_alert", {"service": service}, alert))
        delegation = Call("delegate", {"to": ["logs", "metrics", "code-review"]})
        [call_id] = await chat.ask_for("It began at 09:42. Three leads can be followed at once.", delegation)
        with agenteye.tool(delegation.name, input=delegation.input, tool_call_id=call_id) as tool:
            findings = await asyncio.gather(_logs(dice, service), _metrics(dice, service), _code_review(dice))
            tool.output = "\n".join(findings)
        chat.report(call_id, tool.output)
        rollback = Call("roll_back", {"service": service, "to": "2.14.2"}, {"replicas_healthy": "12/12"}, 3)
        [call_id] = await chat.ask_for(
            "All three agree. Commit 8f3c2d1 loads prices one item at a time, so each request makes 41"
            " queries in place of 3 and the connection pool runs dry. I recommend rolling back.",
            rollback,
        )
        await _ask(chat, f"Roll {service} back to 2.14.2?", "on-call-sre", "approve", 150)
        await chat.run(call_id, rollback)
        lead.summary = await chat.answer("Rolled back to 2.14.2. The p95 is at 590 ms again.")


async def _logs(dice: Random, service: str) -> str:
    query = {"service": service, "level": "warn", "since": "09:30"}
    lines = ["09:42:07 WARN pool exhausted, waited 1204 ms", "09:42:09 WARN pool exhausted, waited 1377 ms"]
    return await _specialist(
        dice,
        "logs",
        f"Look for new warnings in {service}",
        Call("search_logs", query, TimeoutError("the query scanned too many shards"), 4),
        Call("search_logs", query | {"until": "09:45"}, "\n".join(lines), 1.2),
        finding="The database pool has been exhausted since 09:42.",
    )


async def _metrics(dice: Random, service: str) -> str:
    queries = {"query": f"db_queries_per_request{{service='{service}'}}"}
    return await _specialist(
        dice,
        "metrics",
        "Compare the hour before and after",
        Call("query_metrics", queries, {"before": 3, "after": 41}, 0.8),
        finding="Queries per request rose from 3 to 41, on flat traffic.",
    )


async def _code_review(dice: Random) -> str:
    diff = (
        "-    prices = Price.for_items(cart.items)\n+    prices = [Price.get(item.id) for item in cart.items]"
    )
    return await _specialist(
        dice,
        "code-review",
        "Read what changed in 2.14.3",
        Call("git_diff", {"range": "2.14.2..2.14.3"}, diff, 0.5),
        finding="Commit 8f3c2d1 turned one batched query into one for each item.",
    )


async def _specialist(dice: Random, name: str, goal: str, *calls: Call, finding: str) -> str:
    chat = ScriptedChat(dice, MEDIUM_MODEL, "You follow one lead in an incident. Report in one sentence.")
    with agenteye.agent(name, goal=goal) as specialist:
        chat.hear(goal)
        for call in calls:
            await chat.use("", call)
        specialist.summary = await chat.answer(finding)
    return finding


async def database_cleanup(dice: Random) -> None:
    goal = "Free disk space on the analytics database"
    chat = ScriptedChat(dice, MEDIUM_MODEL, "You look after databases. Prefer steps that can be undone.")
    with agenteye.agent("db-operator", goal=goal) as operator:
        chat.hear(goal)
        sizes = [{"table": "page_views_2024", "size": "412 GB"}, {"table": "orders", "size": "38 GB"}]
        await chat.use("", Call("run_sql", {"sql": "SELECT * FROM table_sizes LIMIT 2"}, sizes))
        drop = Call("run_sql", {"sql": "DROP TABLE page_views_2024"})
        [call_id] = await chat.ask_for("Nothing has read page_views_2024 for a year.", drop)
        await _guard(
            chat, "sql-policy", "tool_use", drop.input, "deny", "DROP is not allowed on this database"
        )
        chat.report(call_id, "Denied: DROP is not allowed on this database", is_error=True)
        archive = Call("archive_table", {"table": "page_views_2024"}, {"freed": "412 GB"}, 8)
        await chat.use("I may not drop it, so I'll move it to cold storage.", archive)
        operator.summary = await chat.answer("Archived page_views_2024, which freed 412 GB.")


async def invoice_batch(dice: Random) -> None:
    chat = ScriptedChat(dice, MEDIUM_MODEL, "You post supplier invoices to the ledger.")
    invoice = f"INV-{dice.randrange(7000, 9000)}"
    with agenteye.agent("bookkeeper", goal=f"Post invoice {invoice} to the ledger"):
        chat.hear(f"Post {invoice}.")
        await chat.use(
            "", Call("read_invoice", {"id": invoice}, {"total": "1.204,50", "currency": "EUR"}, 1.5)
        )
        error = SchemaError(f"amount of {invoice} must be a number, got '1.204,50'")
        await chat.use("", Call("post_entry", {"invoice": invoice, "amount": "1.204,50"}, error))


async def large_refund(dice: Random, seconds_to_answer: float = 600) -> None:
    order, amount = dice.randrange(48_000, 52_000), dice.randrange(300, 900)
    goal = f"Order {order} arrived broken. I want my money back."
    chat = ScriptedChat(dice, MEDIUM_MODEL, SUPPORT_PROMPT)
    with agenteye.agent("support", goal=goal) as support:
        chat.hear(goal)
        await chat.use("", Call("get_order", {"order": order}, {"status": "delivered", "total_usd": amount}))
        refund = Call("issue_refund", {"order": order, "amount_usd": amount}, {"state": "sent"}, 1.1)
        [call_id] = await chat.ask_for("It is within the returns period.", refund)
        await _guard(chat, "refund-limit", "tool_use", refund.input, "ask", "Refunds over $250 need approval")
        decision = "approve" if amount < 700 else "reject"
        await _ask(chat, f"Refund ${amount} for order {order}?", "support-lead", decision, seconds_to_answer)
        if decision == "approve":
            await chat.run(call_id, refund)
            support.summary = await chat.answer(f"I'm sorry about that. ${amount} is on its way back to you.")
        else:
            chat.report(call_id, "Rejected: ask for a photo first", is_error=True)
            support.summary = await chat.answer("I'm sorry about that. Could you send a photo of the damage?")


async def unanswered_refund(dice: Random) -> None:
    await large_refund(dice, seconds_to_answer=float("inf"))


async def _guard(
    chat: ScriptedChat, name: str, trigger: str, given: object, outcome: str, why: str | None = None
) -> None:
    with agenteye.hook(name, trigger_event=trigger, input=given) as hook:
        await chat.pause(0.04)
        hook.outcome, hook.output = outcome, why


async def _ask(chat: ScriptedChat, prompt: str, approver: str, decision: str, seconds: float) -> None:
    with agenteye.human(prompt, options=["approve", "reject"], reason="approval") as wait:
        await chat.pause(seconds)
        wait.response, wait.user_id = decision, approver
