"""Which URLs are those of model calls, and what each API calls the parts of a request."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from agenteye._instrument.credentials import masked_address


class Api(NamedTuple):
    name: str
    messages: str = ""  # These three are keys of the body. Embeddings have none.
    system: str = ""
    tools: str = ""
    last_event: bytes | None = None  # Of a stream, where its readers are known to stop without closing it.


CHAT = Api("openai.chat", "messages", tools="tools", last_event=b"data: [DONE]\n")
RESPONSES = Api("openai.responses", "input", "instructions", "tools", b"event: response.completed\n")
MESSAGES = Api("anthropic.messages", "messages", "system", "tools", b"event: message_delta\n")
GEMINI = Api("gemini.generate", "contents", "systemInstruction", "tools")
INTERACTIONS = Api("gemini.interactions", "input", "system_instruction", "tools")
CONVERSE = Api("bedrock.converse", "messages", "system", "toolConfig")
INVOKE = Api("bedrock.invoke", "messages", "system", "tools")
EMBEDDINGS = Api("embeddings")
UNREAD = Api("unread")  # A model's work that we do not record, such as making images.

# How a path ends. The first match counts.
_PATHS = {
    r"/chat/completions": CHAT,
    r"/responses": RESPONSES,
    r"/messages": MESSAGES,
    r"/embeddings": EMBEDDINGS,
    r"/anthropic/models/(?P<model>(?!count-tokens)[^/]+):(rawPredict|streamRawPredict)": MESSAGES,
    r"/(models|tunedModels|endpoints)/(?P<model>[^/]+):(generateContent|streamGenerateContent)": GEMINI,
    r"/models/(?P<model>[^/]+):(embedContent|batchEmbedContents)": EMBEDDINGS,
    r"/models/(?P<model>[^/]*embedding[^/]*):predict": EMBEDDINGS,
    r"/model/(?P<model>.+)/converse(-stream)?": CONVERSE,
    r"/model/(?P<model>.*embed.*)/invoke": EMBEDDINGS,
    r"/model/(?P<model>.+)/invoke(-with-response-stream)?": INVOKE,
    r"/interactions": INTERACTIONS,
    r"/(completions|v1/complete|responses/compact|moderations|videos|batches)|/(images|audio)/\w+": UNREAD,
    r":(predict|predictLongRunning|batchGenerateContent)": UNREAD,
}

# By how a host's name ends, as OpenTelemetry names them. Elsewhere, the model's name has to tell.
_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    "openai.azure.com": "azure.ai.openai",
    "api.deepseek.com": "deepseek",
    "api.fireworks.ai": "fireworks",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.together.xyz": "together",
    "api.x.ai": "x_ai",
    "openrouter.ai": "openrouter",
}


class Route(NamedTuple):
    api: Api
    url: str  # Without its login and its query.
    model: str | None  # If the URL names it.
    provider: str | None


@lru_cache(maxsize=256)
def route_of(url: str) -> Route | None:
    parts = urlsplit(url)
    path = unquote(parts.path).rstrip("/")
    for pattern, api in _PATHS.items():
        if found := re.search(pattern + "$", path):
            shown = masked_address(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}")
            is_bedrock = found[0].startswith("/model/")
            provider = "aws.bedrock" if is_bedrock else _provider_at(parts.hostname or "")
            return Route(api, shown, found.groupdict().get("model"), provider)
    return None


def _provider_at(host: str) -> str | None:
    return next((provider for ending, provider in _PROVIDERS.items() if host.endswith(ending)), None)
