"""Twelve real frameworks' spans of one scenario, against a mock model, with their true counts."""

import json
from pathlib import Path

from agenteye._spans.formats.otlp_json import read_otlp_json

FOLDER = Path(__file__).parent / "captures" / "frameworks"
TRUTH = {
    row["file"].removesuffix(".json"): row
    for row in map(json.loads, (FOLDER / "truth.jsonl").read_bytes().splitlines())
}


def spans_of(name):
    return read_otlp_json(json.loads((FOLDER / f"{name}.json").read_bytes())).spans
