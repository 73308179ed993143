"""Find and mask credentials.

Every pattern starts with a literal or a rare character, which `re` skips to quickly, and none goes back
over text, so the time is linear.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from agenteye._coercion import unused_key
from agenteye._model.vocabulary import Event

MASK = "[masked]"

_KEY_PREFIXES = (
    "sk- sk_ rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxa- xoxb- xoxp- xoxr- xoxs- xapp- hf_ gsk_ "
    "xai- pplx- r8_ npm_ pypi- whsec_ lsv2_ tvly- nvapi- pcsk_"
)
_WORD_START = r"(?:(?<![A-Za-z0-9]{0})|(?<=\\[nrt]{0})|(?<=%[0-9A-F]{{2}}{0}))"  # Also after \n or %20.
_AFTER_PREFIX = "|".join(f"(?<={prefix})" + _WORD_START.format(prefix) for prefix in _KEY_PREFIXES.split())

# In each pattern the secret is the last group that matched.
_SHAPES = [
    (trigger, pattern.encode())
    for trigger, pattern in [
        (b"-", rf"-(?=[\w-]{{16}})(?:{_AFTER_PREFIX})([\w-]++)"),
        (b"_", rf"_(?=[\w-]{{16}})(?:{_AFTER_PREFIX})([\w-]++)"),
        (b"A", r"A(?:[KS]IA([A-Z0-9]{16})\b|Iza([\w-]{30,}+))"),
        (b"J", r"eyJ(?:([\w-]{8,}+\.[\w-]{4,}+\.[\w-]*+)|[\w-]*+)"),
        (b"@", r"://[^\s/:]*+:([^\s/\"']{1,512})@"),
        (b"-----", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]++|-(?!----))*+)"),
    ]
]

# These run on lower-case text.
_BEARER = rb"bearer(?:[ \t]++|%20)((?=[a-z]*+[0-9._~+/=-][\w=]|[a-z]{20})[\w.~+/=-]{6,}+)"
_NAME_ENDINGS = (b"key", b"token", b"secret", b"pass", b"pwd", b"auth", b"cookie", b"credential")
_ASSIGNMENT = (
    rb"(?:word|wd|phrase|orization|s)?(?P<gap>\\*+[\"']?[ \t]{0,8}+(?:=>|[:=])[ \t]*+)(?!=)(?:b(?=[\"']))?"
)
_VALUE = (
    rb"\\+\"((?:[^\\]|\\(?!\\*\"))*+)|\"((?:[^\"\\]|\\.)*+)|'((?:[^'\\]|\\.)*+)"
    rb"|((?:(?:bearer|basic|token|digest) ++)?[^\s,;&\"')}]++)"
)
_REST_OF_LINE = rb"([^\r\n\"']++)"
_NO_SECRET = {b"", b"null", b"none", b"true", b"false"}

_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)s?|secrets?|credentials?|authorization|cookies?|(?:\A|_)(?:pwd|auth)|_pass"
    r"|(?:api|access|secret|private|signing|encryption|subscription|account|license|master)_?keys?"
    r"|token|(?:access|api|auth|refresh)_tokens)\Z"
)
_HARMLESS_TOKEN = (
    r"(?:page|next|prev|previous|continuation|pagination|cursor|first|max|stop|[be]os|pad|per)_?token\Z"
)
_WORTH_A_SCAN = r"[:=_-]|AKIA|ASIA|AIza|eyJ|earer|EARER"
_SHORT = 200

_compiled = lru_cache(maxsize=None)(re.compile)  # Only those who mask pay for compiling.


def mask_secrets(event: Event) -> Event:
    """Copy an event, with `[masked]` in place of credentials. Use it as `configure(redact=mask_secrets)`.

    It knows well-known API keys, bearer tokens, private keys and passwords in URLs by their shape, and any
    value by a name such as `password` or `x-api-key`, in a dict or in text.
    """
    masked: Event = _mask(event)
    return masked


def mask_text(text: str) -> str:
    if len(text) < 6 or (len(text) < _SHORT and not _compiled(_WORTH_A_SCAN).search(text)):
        return text
    data = text.encode(errors="surrogatepass")
    secrets = sorted(_find_secrets(data))
    if not secrets:
        return text
    kept: list[bytes] = []
    position = 0
    for start, end in secrets:
        if start > position:
            kept.append(data[position:start])
        position = max(position, end)
    kept.append(data[position:])
    return MASK.encode().join(kept).decode(errors="surrogatepass")


def _mask(value: Any) -> Any:
    if isinstance(value, str):
        return mask_text(value)
    if isinstance(value, list | tuple):
        return [_mask_pair(*item) if _is_pair(item) else _mask(item) for item in value]
    if not isinstance(value, dict):
        return value
    entries: dict[str, Any] = {}
    for key, item in value.items():
        name, item = _mask_pair(key, item)
        entries[unused_key(name, entries, len(entries) + 1) if name in entries else name] = item
    return entries


def _is_pair(item: Any) -> bool:
    """Whether a list's item looks like one of `headers.items()`."""
    return isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str)


def _mask_pair(key: Any, value: Any) -> list[Any]:
    name, is_secret = _read_name(key) if isinstance(key, str) and len(key) < _SHORT else (_mask(key), False)
    return [name, MASK if is_secret and value and value is not True else _mask(value)]


@lru_cache(maxsize=4096)
def _read_name(name: str) -> tuple[str, bool]:
    """A name as it may be shown, and whether it names a secret."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
    is_secret = re.search(_SECRET_NAME, words) and not re.search(_HARMLESS_TOKEN, words)
    return mask_text(name), bool(is_secret)


def _find_secrets(data: bytes) -> Iterator[tuple[int, int]]:
    for trigger, pattern in _SHAPES:
        if trigger in data:
            yield from _last_groups(pattern, data)
    lower = data.lower()
    yield from _last_groups(_BEARER, lower)
    if b":" in data or b"=" in data:
        for ending in _NAME_ENDINGS:
            if ending in lower:
                yield from _assigned_secrets(ending, data, lower)


def _last_groups(pattern: bytes, data: bytes) -> Iterator[tuple[int, int]]:
    for match in _compiled(pattern).finditer(data):
        if match.lastindex and match[match.lastindex]:
            yield match.span(match.lastindex)


def _assigned_secrets(ending: bytes, data: bytes, lower: bytes) -> Iterator[tuple[int, int]]:
    """Find the values in `password=x`, `"api_key": "x"` and the like."""
    position = 0
    while assignment := _compiled(ending + _ASSIGNMENT).search(lower, position):
        position = assignment.end()
        name_end = assignment.start("gap")
        backwards = data[max(name_end - 40, 0) : name_end][::-1]
        name = _compiled(rb"[\w.-]*").match(backwards)[0][::-1].decode()  # type: ignore[index]
        if not _read_name(name)[1]:
            continue
        value = _compiled(_REST_OF_LINE).match(lower, position) if ending == b"cookie" else None
        value = value or _compiled(_VALUE).match(lower, position)
        if value and value.lastindex:
            position = value.end()
            if value[value.lastindex] not in _NO_SECRET:
                yield value.span(value.lastindex)
