"""Inputs unlike the usual runs, recorded through the SDK. Each is one session named "odd"."""

import base64
import random

import agenteye
from benchmarks.store_events import write_long_session

WORDS = "the", "a", "of", "token", "key", "file", "return", "self", "value", "error", "config", "is", "user"


def _text(dice, words):
    return " ".join(dice.choices(WORDS, k=words))


def _ask(messages, reply):
    agenteye.event.model_request(model="claude-sonnet-4-5", messages=messages)
    agenteye.event.model_response(model="claude-sonnet-4-5", content=reply, input_tokens=9, output_tokens=9)
    messages.append({"role": "assistant", "content": reply})


def _conversation(dice):
    messages = []
    for _ in range(300):
        messages.append({"role": "user", "content": _text(dice, 100)})
        _ask(messages, _text(dice, 200))


def _images(dice):
    for _ in range(10):
        data = base64.b64encode(dice.randbytes(3_000_000)).decode()
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        _ask([{"role": "user", "content": [image]}], _text(dice, 20))


def _fields(dice):
    for _ in range(1000):
        with agenteye.tool("fetch", **{f"field_{number}": dice.randrange(1000) for number in range(100)}):
            pass


def _nesting(dice, depth=300):
    with agenteye.agent(f"level-{depth}"):
        if depth:
            _nesting(dice, depth - 1)
        with agenteye.tool("fetch", input={"text": _text(dice, 5)}):
            pass


def _recorded(run):
    def write(folder):
        agenteye.configure(base_dir=folder)
        with agenteye.agent("assistant", session_id="odd"):
            run(random.Random(1))
        agenteye.flush()

    return write


def _tiny_files(folder):
    write_long_session(folder, 5000, session_id="odd", per_file=1)


ODD_INPUTS = {
    "300-turn chat": _recorded(_conversation),
    "10 images of 4 MB": _recorded(_images),
    "100 custom fields": _recorded(_fields),
    "300 agents deep": _recorded(_nesting),
    "5,000 files": _tiny_files,
}
