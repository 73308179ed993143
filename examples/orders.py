"""The README's agent. It cannot find an order that is written with `#`, and its model keeps trying.

    cd examples && python orders.py && agenteye diagnose

The client is the real one, with one rule in place of the model.
"""

import json

import httpx2
import openai

import agenteye

agenteye.instrument()

ORDERS = {str(number): "shipped" for number in range(100, 130)}


def pretend_model(request):
    messages = json.loads(request.content)["messages"]
    if messages[-1]["content"] == "shipped":
        message = {"role": "assistant", "content": "Your order has shipped."}
    else:
        arguments = json.dumps({"order": messages[0]["content"].split()[-1]})
        function = {"name": "find_order", "arguments": arguments}
        call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
        message = {"role": "assistant", "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 900 + 150 * len(messages), "completion_tokens": 40}
    return httpx2.Response(200, json={"model": "gpt-5", "choices": [choice], "usage": usage})


transport = httpx2.MockTransport(pretend_model)
client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))


@agenteye.tool(capture=True)
def find_order(order):
    return ORDERS.get(order, "no such order")


def answer(session_id, question):
    messages = [{"role": "user", "content": question}]
    with agenteye.session(session_id):
        for _ in range(8):
            reply = client.chat.completions.create(model="gpt-5", messages=messages).choices[0].message
            if not reply.tool_calls:
                return reply.content
            messages.append(reply)
            for call in reply.tool_calls:
                result = find_order(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "Sorry, something went wrong."


if __name__ == "__main__":
    for order in ORDERS:
        written = f"#{order}" if int(order) % 3 == 0 else order
        answer(f"chat-{order}", f"Where is my order {written}")
