"""Decide what of an event may be kept: sampling, withheld content and redaction."""

from zlib import crc32

from agenteye._coercion import as_id
from agenteye._encoding import plain
from agenteye._log import trouble
from agenteye._model.content import withhold_content
from agenteye._model.vocabulary import ENVELOPE, Event
from agenteye._secrets import mask_secrets
from agenteye._settings import Redactor

_GOLDEN_RATIO = 0x9E3779B1  # Spreads the checksums of ids that differ little.


def is_sampled(session_id: str, rate: float) -> bool:
    """Whether to record a session. Every process gives the same answer."""
    return rate == 1 or crc32(session_id.encode(errors="replace")) * _GOLDEN_RATIO % 2**32 < rate * 2**32


def redacted(event: Event, redact: Redactor) -> Event:
    """Run the user's function on a copy. If that fails, keep no content at all."""
    try:
        result = redact(plain(event))
        if not isinstance(result, dict):
            raise NoEventReturned
        kept = {name: event[name] for name in ENVELOPE[:-1]} | result
        kept.setdefault("environment", event["environment"])
        # A pattern for phone or card numbers can match a timestamp.
        kept.update(timestamp=event["timestamp"], type=event["type"])
        for name in ENVELOPE:
            kept[name] = as_id(kept[name])
        return kept
    except Exception as error:
        # Only the type is logged: the message may quote the very secret.
        trouble("redact", "the redact function failed (%s), so content is withheld", type(error).__name__)
        return mask_secrets(plain(withhold_content(event, "redact")))


class NoEventReturned(Exception):
    """The redact function must return the event."""
