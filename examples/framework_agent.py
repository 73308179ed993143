"""A Pydantic AI agent with no agenteye calls in it. Its own spans become events.

Run it, then `agenteye show last`. The model is a bundled mock.
"""

from mock_models import mock_models
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import agenteye.otel

agenteye.otel.install(set_global=True, import_content=True)
Agent.instrument_all()

agent = Agent(name="forecaster", instructions="You report the weather.")


@agent.tool_plain
def get_weather(city: str) -> str:
    """The weather in a city, now."""
    return f"18 °C and sunny in {city}"


if __name__ == "__main__":
    with mock_models() as url:
        model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="unused"))
        print(agent.run_sync("What is the weather in Paris?", model=model).output)
