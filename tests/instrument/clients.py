"""Each way to ask a real client a question, as a function from the provider's URL to the answer's text."""

import asyncio
import json
import ssl
from functools import cache

import anthropic
import boto3
import openai
from botocore.config import Config
from google import genai

QUESTION = "Where is P-7?"
MESSAGES = [{"role": "user", "content": QUESTION}]
CLAUDE = {"model": "claude-sonnet-4-5", "max_tokens": 100, "messages": MESSAGES}
CONVERSE = {
    "modelId": "us.amazon.nova-pro-v1:0",
    "messages": [{"role": "user", "content": [{"text": QUESTION}]}],
}
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading them takes longer than a test.


def gpt(url, **options):
    http = openai.DefaultHttpxClient(verify=NO_CERTIFICATES)
    return openai.OpenAI(base_url=f"{url}/v1", api_key="test", http_client=http, **options)


def async_gpt(url):
    http = openai.DefaultAsyncHttpxClient(verify=NO_CERTIFICATES)
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="test", http_client=http)


def claude(url, **options):
    http = anthropic.DefaultHttpxClient(verify=NO_CERTIFICATES)
    return anthropic.Anthropic(base_url=url, api_key="test", http_client=http, **options)


def async_claude(url):
    http = anthropic.DefaultAsyncHttpxClient(verify=NO_CERTIFICATES)
    return anthropic.AsyncAnthropic(base_url=url, api_key="test", http_client=http)


def gemini(url):
    retries = {"attempts": 3, "initial_delay": 0.001, "max_delay": 0.001, "jitter": 0.001}
    secure = {"verify": NO_CERTIFICATES}
    options = {"client_args": secure, "async_client_args": secure | {"ssl": NO_CERTIFICATES}}
    return genai.Client(api_key="test", http_options={"base_url": url, "retry_options": retries} | options)


@cache
def _aws():
    return boto3.Session(aws_access_key_id="test", aws_secret_access_key="test", region_name="us-east-1")


def bedrock(url):
    client = _aws().client("bedrock-runtime", endpoint_url=url, config=Config(retries={"mode": "standard"}))
    # Retry at once, where its own rule would first sleep for up to a second.
    client.meta.events.register_first("needs-retry.bedrock-runtime", _no_pause)
    return client


def _no_pause(response, attempts, **_):
    return 0 if response and response[0].status_code == 429 and attempts < 3 else None


def chat(url):
    return gpt(url).chat.completions.create(model="gpt-5", messages=MESSAGES).choices[0].message.content


def chat_stream(url):
    stream = gpt(url).chat.completions.create(model="gpt-5", messages=MESSAGES, stream=True)
    return "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)


async def chat_async(url):
    async with async_gpt(url) as client:
        return (
            (await client.chat.completions.create(model="gpt-5", messages=MESSAGES))
            .choices[0]
            .message.content
        )


def responses(url):
    return gpt(url).responses.create(model="gpt-5", input=QUESTION).output_text


async def responses_async_stream(url):
    async with async_gpt(url) as client, client.responses.stream(model="gpt-5", input=QUESTION) as stream:
        return (await stream.get_final_response()).output_text


def messages(url):
    return claude(url).messages.create(**CLAUDE).content[0].text


def messages_stream(url):
    with claude(url).messages.stream(**CLAUDE) as stream:
        return "".join(stream.text_stream)


async def messages_async_stream(url):
    async with async_claude(url) as client, client.messages.stream(**CLAUDE) as stream:
        return await stream.get_final_text()


def generate(url):
    with gemini(url) as client:
        return client.models.generate_content(model="gemini-2.5-flash", contents=QUESTION).text


def generate_stream(url):
    with gemini(url) as client:
        chunks = client.models.generate_content_stream(model="gemini-2.5-flash", contents=QUESTION)
        return "".join(chunk.text or "" for chunk in chunks)


async def generate_async(url):
    client = gemini(url)
    async with client.aio:
        return (await client.aio.models.generate_content(model="gemini-2.5-flash", contents=QUESTION)).text


async def generate_async_stream(url):
    client = gemini(url)
    async with client.aio:
        chunks = await client.aio.models.generate_content_stream(model="gemini-2.5-flash", contents=QUESTION)
        return "".join([chunk.text or "" async for chunk in chunks])


def converse(url):
    return bedrock(url).converse(**CONVERSE)["output"]["message"]["content"][0]["text"]


def converse_stream(url):
    events = bedrock(url).converse_stream(**CONVERSE)["stream"]
    return "".join(event.get("contentBlockDelta", {}).get("delta", {}).get("text", "") for event in events)


INVOKE = {
    "modelId": "anthropic.claude-sonnet-4-5",
    "body": json.dumps({"max_tokens": 9, "messages": MESSAGES}),
}


def invoke(url):
    return json.load(bedrock(url).invoke_model(**INVOKE)["body"])["content"][0]["text"]


def invoke_stream(url):
    events = bedrock(url).invoke_model_with_response_stream(**INVOKE)["body"]
    return "".join(json.loads(event["chunk"]["bytes"]).get("delta", {}).get("text", "") for event in events)


WAYS = [
    *(chat, chat_stream, chat_async, responses, responses_async_stream),
    *(messages, messages_stream, messages_async_stream),
    *(generate, generate_stream, generate_async, generate_async_stream),
    *(converse, converse_stream, invoke, invoke_stream),
]
STREAMS = [way for way in WAYS if way.__name__.endswith("stream")]


def ask(way, url):
    answer = way(url)
    return answer if isinstance(answer, str) else asyncio.run(answer)
