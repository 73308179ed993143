"""An agent loop on the real Anthropic client, recorded with plain `event.*` calls.

It talks to a bundled mock. With --live it calls Anthropic, and needs $ANTHROPIC_API_KEY.
"""

import sys
from uuid import uuid4

from anthropic import Anthropic
from mock_models import mock_models

from agenteye import event

MODEL = "claude-sonnet-4-6"
TOOLS = [
    {
        "name": "get_weather",
        "description": "The weather in a city, now.",
        "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    }
]


def get_weather(city):
    return f"18 °C and sunny in {city}"


def ask_model(client, messages, who):
    event.model_request(**who, model=MODEL, messages=messages, tools=TOOLS)
    reply = client.messages.create(model=MODEL, max_tokens=1024, messages=messages, tools=TOOLS)
    content = [block.model_dump() for block in reply.content]
    event.model_response(
        **who,
        model=reply.model,
        stop_reason=reply.stop_reason,
        input_tokens=reply.usage.input_tokens,
        output_tokens=reply.usage.output_tokens,
        cache_read_input_tokens=reply.usage.cache_read_input_tokens,
        cache_creation_input_tokens=reply.usage.cache_creation_input_tokens,
        content=content,
        role=reply.role,
    )
    messages.append({"role": "assistant", "content": [block.to_dict() for block in reply.content]})
    return reply


def use_tool(call, who):
    event.tool_use(**who, tool_name=call.name, tool_call_id=call.id, input=call.input)
    output = get_weather(**call.input)
    event.tool_result(**who, tool_name=call.name, tool_call_id=call.id, output=output)
    return {"type": "tool_result", "tool_use_id": call.id, "content": output}


def run(client, question):
    who = {"session_id": str(uuid4()), "agent_id": "weather"}
    messages = [{"role": "user", "content": question}]
    event.agent_start(**who, goal=question)
    try:
        while (reply := ask_model(client, messages, who)).stop_reason == "tool_use":
            results = [use_tool(block, who) for block in reply.content if block.type == "tool_use"]
            messages.append({"role": "user", "content": results})
    except Exception as error:
        event.error(**who, error_type=type(error).__name__, message=str(error))
        event.agent_end(**who, outcome="failed")
        raise
    answer = "".join(block.text for block in reply.content if block.type == "text")
    event.agent_end(**who, outcome="success", summary=answer)
    return answer


if __name__ == "__main__":
    question = "What is the weather in Paris?"
    if "--live" in sys.argv:
        print(run(Anthropic(), question))
    else:
        with mock_models() as url:
            print(run(Anthropic(base_url=url, api_key="unused"), question))
