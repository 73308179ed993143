"""Which fields are content and which are labels, and an event without its content."""

import re
from functools import lru_cache

from agenteye._model.failure import meaning_of, outcome_of
from agenteye._model.secrets import has_secret, is_secret_name
from agenteye._model.vocabulary import ENVELOPE, PAIR_ID, REQUIRED, SPAN_IDS, Event

WITHHELD = "[withheld]"
MAX_LABEL_LENGTH = 128
MAX_CATEGORY_LENGTH = 64
MAX_NAME_WORDS = 4

CONTENT_FIELDS = frozenset(
    {"goal", "summary", "input", "output", "messages", "system", "tools", "content"}
    | {"prompt", "options", "response", "traceback", "error", "message", "other_choices", "echoed_messages"}
)
# Without these, steps could not be paired or told apart.
_IDS = frozenset(
    {*ENVELOPE, *PAIR_ID.values(), "parent_id", "tool_name", "hook_name", "model"}
    | {"response_id", "previous_response_id"}
)
# These may be a few words, such as "HTTP 429", where a label is one.
_SHORT_NAMES = frozenset({"user_id", "error_type", "trigger_event", "stop_reason", "role"})

# White space, a URL or its query, and the punctuation of sentences, quotations and data.
_NO_IDENTIFIER = r"""[\s?!;="{}<>\\¿¡“”„«»…。、，！？；：「」؟،।။។።]|://"""
# `name:word@example.com` may be a login, unless the name says that an e-mail address follows.
_MAY_BE_LOGIN = r"(?i)(?<!user)(?<!account)(?<!group)(?<!mail)(?<!mailto):[^:@]+@[\w-]+\.[a-z]"
_EMAIL_ADDRESS = r"[^\s@/](?:@|%40)(?!v?\d+\.\d)[\w.-]+\.[^\W\d]{2}"  # Unlike `web@2.0.0-rc.final`.
# Scripts in which a sentence needs no space. Each has a length that holds a name, but hardly a sentence.
_IDEOGRAPHS = "\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"  # With Korean syllables.
_UNSPACED_LETTERS = (
    "\u0e00-\u109f\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f\u3040-\u312f\ua000-\ua4cf\ua980-\ua9df\uff66-\uff9f"
)
_MOST_IDEOGRAPHS = 4
_MOST_UNSPACED = 8
_MOST_IN_CATEGORY = 12
_GRAMMAR = "[我你您他她的了是吗呢吧请請はがをにでだすたて]"  # Pronouns, particles and verb endings.


def is_content(name: str, value: object, event_type: str = "") -> bool:
    """Whether a field must stay behind where content is withheld."""
    if name in CONTENT_FIELDS:
        return True
    if name in _IDS:
        return False
    if event_type == "score" and name in ("name", "value", "source", "comment"):
        is_free_text = name == "value" and isinstance(value, str) and not is_category(value)
        return name == "comment" or is_free_text or (isinstance(value, str) and _has_address(value))
    if name in _SHORT_NAMES and isinstance(value, str):
        is_few_words = len(value) <= MAX_LABEL_LENGTH and _is_few_words(value)
        return not is_few_words or (name != "user_id" and _has_address(value))
    if value is None or isinstance(value, bool):
        return False
    if name in SPAN_IDS and isinstance(value, str) and value.isascii() and value.isalnum():
        return len(value) > MAX_LABEL_LENGTH  # Span ids never repeat, so skip the costly search for secrets.
    return is_secret_name(name) or not is_label(value)


def is_label(value: object) -> bool:
    """Whether a value is a number, a boolean or an identifier: no sentence, URL, e-mail address or secret."""
    if isinstance(value, str):
        return len(value) <= MAX_LABEL_LENGTH and _is_identifier(value) and not _has_address(value)
    return value is None or isinstance(value, int | float)


def is_category(text: str) -> bool:
    """Whether a text can be a score's value, as "partly correct", "はい" and "👍" can."""
    return len(text) <= MAX_CATEGORY_LENGTH and _is_category(text)


def withhold_content(event: Event, setting: str) -> Event:
    """Copy an event of plain JSON values without its content, noting which setting asked for that."""
    kept: Event = {}
    event_type = event.get("type", "")
    withheld = False
    for name, value in event.items():
        if name in _IDS or not is_content(name, value, event_type):  # Most fields are ids.
            kept[name] = value
            continue
        withheld = True
        # A failure must still read as one, and a line needs its required fields.
        if name == "outcome":
            kept[name] = meaning_of(outcome_of(event)) or WITHHELD
        elif (name == "error" and value) or name in REQUIRED.get(event_type, ()):
            kept[name] = WITHHELD
    if withheld:
        kept["content_withheld"] = setting
    return kept


def _has_address(text: str) -> bool:
    return ("@" in text or "%40" in text) and bool(re.search(_EMAIL_ADDRESS, text))


@lru_cache(maxsize=4096)
def _is_identifier(text: str) -> bool:
    if re.search(_NO_IDENTIFIER, text) or re.search(_MAY_BE_LOGIN, text) or has_secret(text):
        return False
    if text.isascii():
        return True
    ideographs = len(re.findall(f"[{_IDEOGRAPHS}]", text))
    unspaced = ideographs + len(re.findall(f"[{_UNSPACED_LETTERS}]", text))
    return ideographs <= _MOST_IDEOGRAPHS and unspaced <= _MOST_UNSPACED and not re.search(_GRAMMAR, text)


@lru_cache(maxsize=4096)
def _is_category(text: str) -> bool:
    if "\n" in text or "://" in text or has_secret(text):
        return False
    if (
        not text.isascii()
        and len(re.findall(f"[{_IDEOGRAPHS}{_UNSPACED_LETTERS}]", text)) > _MOST_IN_CATEGORY
    ):
        return False
    return 0 < len(text.split()) <= MAX_NAME_WORDS


@lru_cache(maxsize=4096)
def _is_few_words(text: str) -> bool:
    words = text.split(" ")
    return len(words) <= MAX_NAME_WORDS and all(map(_is_identifier, words)) and not has_secret(text)
