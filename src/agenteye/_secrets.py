"""Find credentials in text.

Every pattern starts with a literal or a rare character, which `re` skips to quickly, and none goes back
over text, so the time is linear.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

MASK = "[masked]"

_KEY_PREFIXES = (
    "sk- sk_ rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxa- xoxb- xoxp- xoxr- xoxs- xapp- hf_ gsk_ "
    "xai- pplx- r8_ npm_ pypi- whsec_ lsv2_ tvly- nvapi- pcsk_"
)
_WORD_START = r"(?:(?<![A-Za-z0-9]{0})|(?<=\\[nrt]{0})|(?<=%[0-9A-F]{{2}}{0}))"  # Also after \n or %20.
_AFTER_PREFIX = "|".join(f"(?<={prefix})" + _WORD_START.format(prefix) for prefix in _KEY_PREFIXES.split())

# Each pattern runs only on text that has its trigger. The secret is the last group that matched.
_SHAPES = [
    (ord(trigger), pattern.encode())
    for trigger, pattern in [
        ("-", rf"-(?=[\w-]{{16}})(?:{_AFTER_PREFIX})([\w-]++)"),
        ("_", rf"_(?=[\w-]{{16}})(?:{_AFTER_PREFIX})([\w-]++)"),
        ("A", r"A(?:[KS]IA([A-Z0-9]{16})\b|Iza([\w-]{30,}+))"),
        ("J", r"eyJ(?:([\w-]{8,}+\.[\w-]{4,}+\.[\w-]*+)|[\w-]*+)"),
        ("@", r"://[^\s/:]*+:([^\s/\"']{1,512})@"),
        ("V", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]++|-(?!----))*+)"),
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
    r"(?:page|next|prev|previous|continuation|pagination|cursor"
    r"|first|max|input|output|stop|[be]os|pad|per)_?token\Z"
)
_NAME_LENGTH = 40  # Only the end of a name says what it is.

_compiled = lru_cache(maxsize=None)(re.compile)  # Only those who mask pay for compiling.


def has_secret(text: str) -> bool:
    return bool(_find_secrets(text.encode(errors="surrogatepass")))


def mask_text(text: str) -> str:
    """Return the text with its secrets masked, or the same object if it has none."""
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


def is_secret_name(name: str) -> bool:
    return _ends_as_secret(name[-_NAME_LENGTH:])


@lru_cache(maxsize=4096)
def _ends_as_secret(name: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
    return bool(re.search(_SECRET_NAME, words)) and not re.search(_HARMLESS_TOKEN, words)


def _find_secrets(data: bytes) -> list[tuple[int, int]]:
    lower = data.lower()
    searches = [(pattern, data) for trigger, pattern in _SHAPES if trigger in data]
    secrets = []
    for pattern, text in *searches, (_BEARER, lower):
        for match in _compiled(pattern).finditer(text):
            if match.lastindex and match[match.lastindex]:
                secrets.append(match.span(match.lastindex))
    for ending in _NAME_ENDINGS:
        if lower.find(ending) >= 0:
            secrets += _assigned_secrets(ending, data, lower)
    return secrets


def _assigned_secrets(ending: bytes, data: bytes, lower: bytes) -> Iterator[tuple[int, int]]:
    """Find the values in `password=x`, `"api_key": "x"` and the like."""
    position = 0
    while assignment := _compiled(ending + _ASSIGNMENT).search(lower, position):
        position = assignment.end()
        name_end = assignment.start("gap")
        backwards = data[max(name_end - _NAME_LENGTH, 0) : name_end][::-1]
        name = _compiled(rb"[\w.-]*").match(backwards)[0][::-1].decode()  # type: ignore[index]
        if not is_secret_name(name):
            continue
        value = _compiled(_REST_OF_LINE).match(lower, position) if ending == b"cookie" else None
        value = value or _compiled(_VALUE).match(lower, position)
        if value and value.lastindex:
            position = value.end()
            if value[value.lastindex] not in _NO_SECRET:
                yield value.span(value.lastindex)
