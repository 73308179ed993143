"""The routes that pass the hooks by, with the real libraries. Each gets a warning, and still works."""

import asyncio

import pytest
import requests
from google import genai
from google.auth.transport import mtls
from google.oauth2.credentials import Credentials

from tests.instrument.clients import QUESTION
from tests.instrument.provider import Say


def test_vertex_over_mutual_tls(provider, events, logged_warnings, monkeypatch):
    where = {"project": "shop", "location": "us-central1", "http_options": {"base_url": provider.url}}
    client = genai.Client(vertexai=True, credentials=Credentials("test"), **where)
    if not hasattr(client._api_client, "_use_google_auth_sync"):
        pytest.skip("This version sends everything through httpx.")
    for has_certificate in "should_use_client_cert", "has_default_client_cert_source":
        monkeypatch.setattr(mtls, has_certificate, lambda: True)
    with requests.Session() as session:  # In place of one that would load this machine's certificate.
        session._is_mtls, client._api_client._authorized_session = False, session
        assert client.models.generate_content(model="gemini-2.5-flash", contents=QUESTION).text == Say.text
    assert events == []
    assert logged_warnings == ["agenteye: instrument() does not record calls to Vertex AI over mutual TLS"]


def test_aiobotocore(provider, events, logged_warnings):
    session = pytest.importorskip("aiobotocore.session").get_session()
    session.set_credentials("test", "test")

    async def converse():
        async with session.create_client("bedrock-runtime", "us-east-1", endpoint_url=provider.url) as client:
            messages = [{"role": "user", "content": [{"text": QUESTION}]}]
            return await client.converse(modelId="amazon.nova-lite-v1:0", messages=messages)

    assert asyncio.run(converse())["output"]["message"]["content"] == [{"text": Say.text}]
    assert events == []
    assert logged_warnings == ["agenteye: instrument() does not record calls to Bedrock through aiobotocore"]
