"""Random events, for property tests of the store."""

from agenteye._model.vocabulary import CLOSES, FIELDS, OPENS, PAIR_ID
from tests.kit import event

SPAN_IDS = [digit * 16 for digit in "123456"]


def any_event(rng):
    """Few ids and few instants, so that every kind of clash happens."""
    type_ = rng.choice([*FIELDS, *OPENS, *CLOSES, "novel", "tool", "score"])
    fields = {"session": rng.choice("sst"), "agent": rng.choice("aab")}
    kind = OPENS.get(type_) or CLOSES.get(type_)
    choices = {
        "parent_id": "ab",
        "parent_span_id": SPAN_IDS,
        "duration_ms": [0, 1500, 40_000],
        "outcome": ["failed", "waiting", "cancelled", "success"],
        "tenant": ["x", "y", 3],
        "goal": "pq",
        "error": ["E: boom", "[withheld]"],
        "message": ["boom", "[withheld]"],
        "input_tokens": [10, 300_000],
        "model": ["gpt-4o", "unheard-of"],
        "content": ["Done.", "Sorry."],
        "messages": [[{"role": "user", "content": text}] for text in ("Hi", "Refund")],
        "summary": ["Did it"],
        "prompt": ["10?", "9,000?"],
        "user_id": ["kim", "lee"],
    }
    fields |= {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.3}
    if kind and kind != "agent" and rng.random() < 0.8:
        fields[PAIR_ID[kind]] = rng.choice("12")
    if type_ == "score":
        fields |= {"name": rng.choice("mn"), "value": rng.choice([0.5, True, "good"])}
    if (kind or type_ == "score") and rng.random() < 0.4:
        fields["span_id"] = rng.choice(SPAN_IDS)
    return event(rng.randrange(90), type_, **fields)
