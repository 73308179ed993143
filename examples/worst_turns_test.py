"""The worst turns of production as regression tests. Run scoring.py first, which writes cases.jsonl.

They fail with RELEASE=v2, which has the bug, and pass with any other release.
"""

import json
import os
from pathlib import Path

import pytest
from anthropic import Anthropic
from mock_models import mock_models
from scoring import answer, is_helpful

TURNS = [json.loads(line) for line in Path("cases.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.fixture(scope="module")
def client():
    with mock_models() as url:
        yield Anthropic(base_url=url, api_key="unused")


@pytest.mark.parametrize("question", [turn["input"] for turn in TURNS])
def test_the_answer_is_helpful_now(client, question):
    assert is_helpful(client, question, answer(client, question, os.environ.get("RELEASE", "v3")))
