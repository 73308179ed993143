"""Decide what of an event may be kept: sampling, withheld content and redaction."""

from zlib import crc32

from agenteye._base.coercion import as_id, coerce
from agenteye._base.encoding import plain
from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.log import warn
from agenteye._model.client_objects import MESSAGE_FIELDS, plain_as_sent
from agenteye._model.content import CONTENT_FIELDS, withhold_content
from agenteye._model.masking import mask_secrets, mask_unencoded
from agenteye._model.vocabulary import ENVELOPE, Event
from agenteye._record.durations import MOST_OPEN, forget_oldest
from agenteye._record.settings import Redactor, Settings

_GOLDEN_RATIO = 0x9E3779B1  # Spreads the checksums of ids that differ little.
_PLAIN = frozenset((str, int, float, bool, dict, list))

# Fields and values that `redact` has already changed for a carrier. They are not redacted again: hashing an
# id twice would split its session in two.
_already_redacted: dict[tuple[str, str], None] = {}


def is_sampled(session_id: str, rate: float) -> bool:
    """Whether to record a session. Every process gives the same answer."""
    return rate == 1 or crc32(session_id.encode(errors="replace")) * _GOLDEN_RATIO % 2**32 < rate * 2**32


def as_recorded(event: Event, config: Settings) -> Event:
    """What the settings allow to be kept of an event."""
    if not config.record_content:
        event = without_content(event, "record_content")
    return event if config.redact is None else redacted(event, config.redact)


def without_content(event: Event, setting: str) -> Event:
    # A UUID, an enum member or a date is a label once it is text.
    objects = {
        name: value
        for name, value in event.items()
        if type(value) not in _PLAIN and name not in CONTENT_FIELDS
    }
    return withhold_content(event | coerce(objects, set()) if objects else event, setting)


def redacted(event: Event, redact: Redactor) -> Event:
    """Run the user's function on a copy. If that fails, keep no content at all."""
    try:
        if redact is mask_secrets:
            return mask_unencoded(event)
        result = redact(_plain_copy(event))
        if not isinstance(result, dict):
            raise NoEventReturned
        # A pattern for phone or card numbers can match a timestamp.
        result["timestamp"], result["type"] = event["timestamp"], event["type"]
        for name, copy in ("content", "reply"), ("error", "error_reply"):
            if copy in result and _has_missed_copy(result, event, name, copy):
                del result[copy]
        if _already_redacted:
            _keep_already_redacted(result, event)
        for name in ENVELOPE:
            if type(result.get(name)) is not str:
                return _with_envelope(result, event)
        return result
    except Exception as error:
        raise_if_interruption(error)
        # Only the type is logged: the message may quote the very secret.
        warn("redact", "the redact function failed (%s), so content is withheld", type(error).__name__)
        return mask_secrets(plain(without_content(event, "redact")))


def note_already_redacted(name: str, value: str) -> None:
    _already_redacted[name, value] = None
    if len(_already_redacted) > MOST_OPEN:
        forget_oldest(_already_redacted)


def _has_missed_copy(result: Event, event: Event, name: str, copy: str) -> bool:
    """Whether a function has changed a field, but knows nothing of the provider's own copy of it."""
    return bool(result.get(name) != plain(event.get(name)) and result[copy] == event.get(copy))


def _keep_already_redacted(result: Event, event: Event) -> None:
    for name, value in event.items():
        if type(value) is str and name in result and (name, value) in _already_redacted:
            result[name] = value


def _plain_copy(event: Event) -> Event:
    messages = {name: plain_as_sent(event[name]) for name in MESSAGE_FIELDS if name in event}
    copy: Event = plain(event | dict.fromkeys(messages) if messages else event)
    copy.update(messages)
    return copy


def _with_envelope(result: Event, event: Event) -> Event:
    """Put back, as strings, the fields without which a line is no event."""
    envelope = {name: as_id(result.get(name, event[name])) for name in ENVELOPE}
    return {name: None for name in event if name in result or name in envelope} | result | envelope


class NoEventReturned(Exception):
    """The redact function must return the event."""
