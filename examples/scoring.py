"""From feedback to a release gate: users rate turns, a model grades them, and `compare` stops a bad release.

    python examples/scoring.py

Release v2 has a bug: it cuts the answers to long questions short. The model is a bundled mock.
"""

import os
import subprocess
import sys
from uuid import uuid4

from anthropic import Anthropic
from fastapi import Body, FastAPI
from fastapi.testclient import TestClient
from mock_models import mock_models

import agenteye

MODEL, JUDGE = "claude-sonnet-4-6", "claude-haiku-4-5"
QUESTIONS = [
    f"{opening} the weather in Paris {when}?"
    for opening in (
        "How is",
        "What about",
        "Could you please tell me about",
        "I would very much like to know",
    )
    for when in ("now", "today", "at noon", "this evening", "by the river", "near the station")
]

app = FastAPI()


def ask(client, model, text):
    messages = [{"role": "user", "content": text}]
    with agenteye.model(model, messages=messages) as call:
        reply = call.response(client.messages.create(model=model, max_tokens=256, messages=messages))
    return reply.content[0].text


def answer(client, question, release):
    text = ask(client, MODEL, question)
    return text[:20] if release == "v2" and len(question) > 50 else text


@app.post("/chat")
def chat(question: str = Body(), release: str = Body(), task: int = Body()):
    with agenteye.session(uuid4(), release=release, task=task), agenteye.agent("forecaster") as turn:
        turn.output = answer(app.state.client, question, release)
        place = agenteye.current()
        # The front end sends these two ids back with its rating.
        return {"answer": turn.output, "session_id": place.session_id, "span_id": place.turn_span_id}


@app.post("/feedback")
def feedback(session_id: str = Body(), span_id: str = Body(), thumbs_up: bool = Body()):
    agenteye.score("thumbs", thumbs_up, session_id=session_id, span_id=span_id, source="user")


def is_helpful(client, question, reply):
    prompt = f"GRADE this reply. Does it answer the question in full? Say yes or no.\n\n{question}\n\n{reply}"
    return ask(client, JUDGE, prompt).lower().startswith("yes")


def helpful(turn):
    """For `agenteye judge`, which keeps its calls out of the agent's cost."""
    return is_helpful(Anthropic(), turn.input, turn.output)


def play_users(web):
    for release in "v1", "v2":
        for task, question in enumerate(QUESTIONS):
            said = web.post("/chat", json={"question": question, "release": release, "task": task}).json()
            web.post("/feedback", json=said | {"thumbs_up": "sunny" in said["answer"]}).raise_for_status()


def command(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "agenteye", *arguments], **options)


if __name__ == "__main__":
    with mock_models() as url:
        os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="unused")
        app.state.client = Anthropic()
        play_users(TestClient(app))
        agenteye.flush()
        command("judge", f"{__file__}:helpful", "--better", "higher", "--jobs", "4", "--max-cost", "1")

    command("export", "--where", "helpful<0.4", "--to", "cases")
    limits = "--fail-if", "helpful<-5%", "--fail-if", "cost_usd>+10%"
    gate = command("compare", "release", "v1", "v2", "--pair-by", "task", *limits)
    print(f"\nThe gate exited with {gate.returncode}. The worst sessions are in cases/, to replay.")
