"""A support agent on each API that a replay answers. `ran` lists the tools that have really run."""

import json
from dataclasses import dataclass

import agenteye
from tests.instrument.clients import claude, gpt
from tests.instrument.provider import Say

ran = []

QUESTIONS = "Where is order 7?", "Refund it."
REPLIES = (
    *(Say("", {"find_order": {"order": 7}}), "It was shipped."),
    *(Say("One moment.", {"refund": {"order": 7}, "find_order": {"order": 7}}), "Refunded."),
)


@agenteye.tool(capture=True)
def find_order(order: int) -> dict:
    ran.append("find_order")
    return {"order": order, "status": "refunded" if "refund" in ran else "shipped"}


@agenteye.tool
def refund(order: int, amount: int = 5) -> dict:
    ran.append("refund")
    return {"refunded": amount}


def wire_money(to):
    ran.append("wire_money")
    return {}


TOOLS = {"find_order": find_order, "refund": refund, "wire_money": wire_money}


@dataclass
class Shop:
    url: str
    api: str = "chat"
    stream: bool = False
    prompt: str = "Be brief.\nNever refund gift cards."
    model: str | None = None

    def __post_init__(self):
        self.client = claude(self.url) if self.api == "messages" else gpt(self.url)
        self.history = []

    def converse(self, questions=QUESTIONS):
        return [self.answer(question) for question in questions]

    def answer(self, question):
        self.history.append({"role": "user", "content": question})
        while True:
            text, calls = getattr(self, f"_{self.api}")()
            if not calls:
                return text
            for id_, name, arguments in calls:
                self.history.append(self._result(id_, json.dumps(TOOLS[name](**arguments))))

    def _chat(self):
        messages = [{"role": "system", "content": self.prompt}, *self.history]
        request = {"model": self.model or "gpt-5", "messages": messages}
        if self.stream:
            with self.client.chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = self.client.chat.completions.create(**request).choices[0].message
        self.history.append(message.model_dump(exclude_none=True))
        calls = message.tool_calls or ()
        return message.content, [(it.id, it.function.name, json.loads(it.function.arguments)) for it in calls]

    def _responses(self):
        request = {"model": self.model or "gpt-5", "instructions": self.prompt, "input": self.history}
        if self.stream:
            with self.client.responses.stream(**request) as stream:
                response = stream.get_final_response()
        else:
            response = self.client.responses.create(**request)
        self.history += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        return response.output_text, [(it.call_id, it.name, json.loads(it.arguments)) for it in calls]

    def _messages(self):
        request = {"model": self.model or "claude-sonnet-4-6", "system": self.prompt, "max_tokens": 99}
        if self.stream:
            with self.client.messages.stream(**request, messages=self.history) as stream:
                content = stream.get_final_message().content
        else:
            content = self.client.messages.create(**request, messages=self.history).content
        self.history.append({"role": "assistant", "content": content})
        text = "".join(block.text for block in content if block.type == "text")
        return text, [(it.id, it.name, it.input) for it in content if it.type == "tool_use"]

    def _result(self, id_, text):
        if self.api == "messages":
            return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id_, "content": text}]}
        if self.api == "responses":
            return {"type": "function_call_output", "call_id": id_, "output": text}
        return {"role": "tool", "tool_call_id": id_, "content": text}


def ask(client, text, **parameters):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(model="gpt-5", messages=messages, **parameters)


def recorded(path, work, session="chat-1"):
    with agenteye.testing.capture() as events, agenteye.instrument(), agenteye.session(session):
        work()
    path.write_text("".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events), "utf-8")
    return path
