"""Find credentials in text: by their shape, or by the name that they are given.

Every pattern starts with a literal or a rare character, which `re` skips to quickly, and none goes back
over more than a few characters, so the time is linear.
"""

import re
from binascii import a2b_base64
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from agenteye._model.text_tables import Range, labelled_cells

MASK = "[masked]"
LONG = 4096

Finder = Callable[[bytes], list[Range]]

# What a terminal takes as a colour or a move of the cursor, also as JSON and Python escape it.
_COLOUR_CODE = rb"(?:\x1b|\\{1,8}+(?:u001b|x1b|033))(?:\[[\d;:?]{0,40}+[A-Za-z]|\(B)"
_COLOUR_CODE += rb"|\x1b\][^\x07\x1b]{0,2000}+(?:\x07|\x1b\\)"  # A link or a title.

_ESCAPE, _BACKSLASH, _DASH = b"\x1b\\-"  # As numbers, which `in` finds far sooner than bytes.
_BASE64 = bytes(code for code in range(128) if chr(code).isalnum()) + b"+/="

# For `as_command_line`, which parts the arguments with zeros.
_AS_WORDS = b" " + re.sub(rb"[^a-zA-Z0-9:=$-]", b"_", bytes(range(1, 256)))

_KEY_PREFIXES = (
    "sk- sk_ rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxa- xoxb- xoxp- xoxr- xoxs- xapp- hf_ gsk_ "
    "xai- pplx- r8_ npm_ pypi- whsec_ lsv2_ tvly- nvapi- pcsk_"
)
# A word also starts after an escaped line break, a %20, or a terminal's colour code.
_WORD_START = r"(?:(?<![A-Za-z0-9]{0})|(?<=\\[nrt]{0})|(?<=%[0-9A-F]{{2}}{0})|(?<=[\d\[]m{0}))"
_AFTER_PREFIX = "|".join(f"(?<={prefix})" + _WORD_START.format(prefix) for prefix in _KEY_PREFIXES.split())
_RANDOM = r"(?=[\w-]{0,60}?(?:[A-Z]|[a-z]\d[a-z\d]{6}|[a-z\d]{24}))"  # Unlike hf_search_models_by_task.
_KEY_BODY = rf"(?=[\w-]{{16}})(?:{_AFTER_PREFIX}){_RANDOM}([\w-]++)"
_PEM_START = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=(?:\s|\\+[nr]){0,40}+(?:[\w+/]{16}|[\w-]{4,9}:))"
)
# `app:hunter2@db` is a login. `mailto:ops@example.org`, `user:kim@example.com` and `web:api@1.2` are not.
_ADDRESS_KINDS = "mailto", "mail", "sip", "sips", "xmpp", "acct", "group", "Account"
_AFTER_USER = r"(?<=\w:)(?!(?<=\d:)\d\d@|\d{1,5}[?#])" + "".join(f"(?<!{kind}:)" for kind in _ADDRESS_KINDS)
_EMAIL = r"[a-z._+-]{1,64}+@[\w-]{1,63}+\.(?!lan\b)(?:com?\.)?[a-z]{2,3}(?![\w/-]|[.:]\w)"
_VERSION_OR_REGION = (
    r"sha\d{3}:|v?\d{1,14}+(?:\.\d{1,9}+){0,2}+(?!\.?\w)|[\da-f]{7,64}+(?![\w.:-])|(?:latest|main)(?![\w.:-])"
    r"|(?:us|eu|ap|ca|sa|me|af|asia|europe)-[a-z]{4,9}-?\d(?![\w.:-])"
)
_LOGIN = rf":{_AFTER_USER}(?!{_EMAIL})([^\s/:@\"'\[\]]{{1,128}}+)@(?!{_VERSION_OR_REGION})(?=\w)"
# With these schemes a user without a password is a token, unlike that of ssh://git@host.
_TOKEN_AS_USER = r"://(?:(?<=http://)|(?<=https://)|(?<=wss://)|(?<=redis://)|(?<=rediss://)|(?<=nats://))"

# Each pattern runs only on text that has its trigger. The secret is the last group that matched.
_SHAPES = [
    (ord(trigger), pattern.encode())
    for trigger, pattern in [
        ("-", f"-{_KEY_BODY}"),
        ("_", f"_{_KEY_BODY}"),
        ("A", rf"A(?:[KS]IA([A-Z0-9]{{16}})\b|Iza{_WORD_START.format('AIza')}([\w-]{{35}})(?![\w-]))"),
        ("J", r"eyJ(?:([\w-]{8,}+\.[\w-]{4,}+\.[\w-]*+)|[\w-]*+)"),
        ("@", r"://[^\s/:]*+:(?!\d{1,5}[?#])([^\s/\"']{1,512})@"),
        ("@", r"://([\w-]{20,512}+):?@"),
        ("@", _TOKEN_AS_USER + r"([\w.~%+=-]{1,512}+)(?::|:x-oauth-basic)?@"),
        ("@", _LOGIN),
        ("V", _PEM_START + r"((?:[^-]++|-(?!----))*+)"),
    ]
]
# A Slack, Discord or Telegram URL is itself the credential. Theirs is in the path.
_SECRET_PATH = (
    rb"://(?:hooks\.slack\.com/\w{1,20}+/|discord(?:app)?\.com/api/webhooks/|api\.telegram\.org/bot)"
    rb"(\d++:[\w-]{20,}+|[\w/-]{20,}+)"
)
_SQL_LOGIN = rb"identified (?:with \w{1,40}+ )?by (?:password )?\\{0,7}+['\"]([^'\"\n]{0,200}[^'\"\n\\])"
_BEARER = rb"bearer(?:[ \t]++|%20)((?=[a-z]*+(?:\d|[._~+/=-][\w=])|[a-z]{20})[\w.~+/=-]{6,}+)"
_BASIC = rb"basic(?:[ \t]++|%20)([a-z\d+/]{4,}+={0,2})"
_AUTHORIZATION = rb"authorization[\\\"':=, ]{1,12}+(?:b[\"'])?(?:basic|bearer|token) ++([\w.~+/=-]++)"
_URL_PARAMETER = rb"[?&]([\w.-]{1,40}+)=([^\s\"'<&]++)"
# In a URL, a long value under one of these is a credential too.
_KEY_PARAMETERS = "key", "appid", "sig", "signature", "x-amz-signature", "x-goog-signature"

# These judge a name as lower-case words joined by underscores.
_NAME_TAIL = r"(?:_?\d{1,2}|_base|_value|_confirm(?:ation)?)?"
_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase|code)s?|secrets?|credentials?|authorization|cookies?"
    r"|(?:\A|_)(?:pwd?|auth|pin|t?otp|(?:t?otp|mfa|2fa)_code)"
    r"|(?:db|pg|sql|redis|smtp|mail|ftp|proxy|admin|root|user|auth)_?pass"
    r"|(?:api|access|secret|private|signing|encryption|subscription|account|license|master)_?keys?"
    rf"|token|(?:access|api|auth|refresh)_tokens){_NAME_TAIL}\Z"
)
_SECRET_VARIABLE = rf"_key{_NAME_TAIL}\Z"  # Only in capitals, as in AZURE_OPENAI_KEY.
_HARMLESS_NAME = (
    r"(?:\A|_)(?:(?:page|next|prev|previous|continuation|pagination|cursor|first|max|input|output|stop"
    r"|[be]os|pad|per)_?token|(?:public|primary|foreign|sort|partition|cache|idempotency)_key"
    r"|(?:version|release|model|gpio|led|map)_pin)\Z"
)
_NAME_LENGTH = 40  # Only the end of a name says what it is.

# These run on lower-case text. After a name's ending come the rest of it, and what assigns it a value.
_NAME_ENDINGS = (
    b"key",
    b"token",
    b"secret",
    b"pass",
    b"pw",
    b"pin",
    b"otp",
    b"auth",
    b"cookie",
    b"credential",
)
_NEXT_KEY = rb"(?:\\n|[\s,\\\"'<]|#[^\n]{0,200}+){1,80}+"
_AFTER_KEY = rb"[\\\"']{0,8}+[ \t]{0,40}+[:=>][ \t]*+"
_NEXT_ITEM = rb"\\{0,7}+[\"'],\s{0,40}+(?=[\\\"'])"
_MADE_UP = rb"(?=[a-z_+/=!@#$%^&*-]{0,63}+\d)(?=\d{0,63}+[a-z])\w[\w+/=!@#$%^&*-]{7,}+(?![.:(\[]\w)"
_GAPS = (
    rb">(?=[^<>]{1,512}+</)",  # <password>x</password>
    rb"</t[dh]>\s{0,40}+<td[^<>]{0,80}+>",
    # password=x, "password": "x", password: str = "x"
    rb"\\{0,7}+[\"']?[\]*]{0,2}+[ \t]{0,40}+(?::[ \t]*+[a-z\[\]| ]{3,30}+(?<= )=|=>|:?=|:|\xef\xbc\x9a)(?!=)"
    rb"\*{0,2}+[ \t]*+",
    # The name is itself a value, as in `name: PASSWORD` above `value: x`.
    rb"(?:</\w{1,20}+>)?%b(?:type%b[\\\"']{0,8}+\w{1,20}+%b)?(?:parameter)?value%b"
    % (_NEXT_KEY, _AFTER_KEY, _NEXT_KEY, _AFTER_KEY),
    rb"(?<=password) (?=')",  # As in SQL.
    # Prose and code have these too, so the value must look made up: a long word of letters and digits.
    rb"(?: (?:is |-> )?|%b)(?=[\\\"']{0,8}+%b)" % (_NEXT_ITEM, _MADE_UP),
    rb"(?P<cell>)(?=[`*\"]{0,2}+(?:(?<!auth0) ?(?:\||\xe2\x94\x82|\r?\n)|  |\t|[,;]\S))",  # In a table.
)
_ASSIGNMENT = rb"(?:word|w?d|phrase|_?code|orization)?s?%b(?P<gap>%b)" % (
    _NAME_TAIL.encode(),
    b"|".join(_GAPS),
)
_ASSIGNMENTS = [(ending, ending + _ASSIGNMENT) for ending in _NAME_ENDINGS]
_VALUE_BEFORE_NAME = (
    rb"value%b[\\\"']{0,8}+([^\n\\\"',]{1,512}+)[\s,\\\"']{1,80}+(?:name|key)%b[\\\"']{0,8}+([\w./-]{1,80}+)"
) % (_AFTER_KEY, _AFTER_KEY)
# In a command line, or in a list of arguments as Python, JSON or YAML writes it.
_FLAG = rb"--[\w-]{3,40}+(?P<gap>[ \t]++(?:\\\n *+)?|%b|[\"']?\r?\n {0,40}+- )(?![\\\"']{0,8}+-)" % _NEXT_ITEM
_SHORT_FLAG = rb"-(?=[\w-])(?<![^\s\"']-)(?:[a-zA-Z]{0,4}[uU]\b|[upa]|-user|-proxy-user)"
_SAME_COMMAND = rb"\b(?:\\\r?\n|[^;|&\n])*[\s\"']"
_SPACE = rb"(?:[ =]|%b)" % _NEXT_ITEM
# A short flag takes a password only in some commands. These are each command, and its flag.
_PASSWORD_FLAGS = (
    (rb"curl" + _SAME_COMMAND, rb"-(?:-user|-proxy-user|[a-zA-Z]{0,4}?[uU])%b?" % _SPACE),
    (rb"(?:mysql|mariadb)[a-z]*" + _SAME_COMMAND, rb"-p"),
    (rb"(?:mongo[a-z]*|login)" + _SAME_COMMAND, rb"-p" + _SPACE),
    (rb"sshpass[\s\\\"',]+", rb"-p%b?" % _SPACE),
    (rb"redis-cli" + _SAME_COMMAND, rb"-a" + _SPACE),
)
_LONGEST_COMMAND = 400
_QUOTED = (
    # YAML's blocks, and a value on the next line.
    rb"[|>][+-]?\r?\n( ++)([^\n]++(?:\n\1[^\n]*+)*+)|\r?\n ++(?:- )?(%b)(?=\r?\n|\Z)|"
    % _MADE_UP
    + rb"\[(\[masked\]|[^\]\n]{1,2000}+)\]|(?:\w{1,20}\(|[bfru])?"
    rb"(?:\\++\"((?:[^\\\n]|\\++(?!\"))*+)|\"(?![ ),])((?:[^\"\\\n]|\\.)*+)|'(?![ ),])((?:[^'\\\n]|\\.)*+))"
)
_BARE = rb"(?<=: )(\w++(?: \w++)++)(?=\r?\n|\Z)|((?:[^\s\"'<,;)}]|[,;)}]++(?![\s:\"']|\Z))++)"
_BARE_IN_QUERY = rb"([^\s\"'<&]++)"
_HEADER = rb"((?:[^\r\n\"']|[\"'](?![\s,)}]|\Z))++)"
_NO_SECRET = rb"null|none|true|false|str|string|int|bytes|\$\{?\w+|(?:os\.|self\.|process\.)[\w.]+[(\[]?"
_WEAK_NAMES = "token", "auth"  # In code and prose these come before all sorts of words.

_compiled = lru_cache(maxsize=None)(re.compile)  # Only those who mask pay for compiling.


def has_secret(text: str) -> bool:
    return bool(_as_seen(text.encode(errors="surrogatepass"), _find_secrets))


def secrets_in(text: str) -> list[str]:
    data = _without_colours(text.encode(errors="surrogatepass"))
    return [data[start:end].decode(errors="replace") for start, end in _find_secrets(data)]


def mask_text(text: str) -> str:
    """Return the text with its secrets masked, or the same object if it has none."""
    return _masked(text, _find_secrets)


def mask_evident_secrets(text: str) -> str:
    """Mask only keys of a known shape, logins and HTTP credentials. Code and prose stay as they are."""
    return _masked(text, lambda data: _evident_secrets(data, data.lower()))


def mask_values(text: str, values: Iterable[bytes]) -> str:
    def find(data: bytes) -> list[Range]:
        held = (value for value in values if value in data)
        return [match.span() for value in held for match in re.finditer(re.escape(value), data)]

    return _masked(text, find)


def as_command_line(items: Iterable[object]) -> str:
    """One word for each item, with a character for each of its first ones."""
    words = [str(item)[:200].replace("\0", "_") if type(item) in (str, int) else "_" for item in items]
    return "\0".join(words).encode("ascii", "replace").translate(_AS_WORDS).decode()


def mask_arguments(items: list[Any]) -> list[Any]:
    """Mask the items of a list that a flag, a command or a name before them shows to be secret."""
    line = as_command_line(items).encode()
    whole_items = [start for start, _ in _find_secrets(line) if line[start - 1 : start] == b" "]
    masked = items.copy()
    for start in *whole_items, *(start for start, _ in _command_passwords(line)):
        index = line.count(b" ", 0, start)
        masked[index] = str(items[index])[: start - line.rfind(b" ", 0, start) - 1] + MASK
    return masked


def _without_colours(data: bytes) -> bytes:
    has_codes = _ESCAPE in data or (_BACKSLASH in data and (b"1b[" in data or b"033[" in data))
    return _compiled(_COLOUR_CODE).sub(b"", data) if has_codes else data


def _as_seen(data: bytes, find: Finder) -> list[Range]:
    """Search the text that a terminal would show, and return the ranges that the finds have in `data`."""
    shown = _without_colours(data)
    if len(shown) == len(data):
        return find(data)
    places, skipped = [], [0]  # Where each code was in what is shown, and the length of all up to it.
    for code in _compiled(_COLOUR_CODE).finditer(data):
        places.append(code.start() - skipped[-1])
        skipped.append(skipped[-1] + len(code[0]))
    return _evident_secrets(data, data.lower()) + [  # A code may be all that parts a key from a word.
        (start + skipped[bisect_right(places, start)], end + skipped[bisect_left(places, end)])
        for start, end in find(shown)
    ]


def _masked(text: str, find: Finder) -> str:
    data = text.encode(errors="surrogatepass")
    secrets = sorted(_as_seen(data, find))
    if not secrets:
        return text
    kept: list[bytes] = []
    position = 0
    for start, end in secrets:
        if start > position or not kept:
            kept.append(data[position:start])
        position = max(position, end)
    kept.append(data[position:])
    masked = MASK.encode().join(kept).decode(errors="surrogatepass")
    return text if masked == text else masked


def is_secret_name(name: str) -> bool:
    return _ends_as_secret(name[-_NAME_LENGTH:])


@lru_cache(maxsize=4096)
def _ends_as_secret(name: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
    is_secret = re.search(_SECRET_NAME, words) or (name.isupper() and re.search(_SECRET_VARIABLE, words))
    return bool(is_secret) and not re.search(_HARMLESS_NAME, words)


def _find_secrets(data: bytes) -> list[Range]:
    if len(data) > LONG and _ends_as_base64(data) and not _find_secrets(data[:LONG]):
        return []  # An image or a file, in which any match would be chance.
    lower = data.lower()
    secrets = _evident_secrets(data, lower)
    assignments = [assignment for ending, assignment in _ASSIGNMENTS if lower.find(ending) >= 0]
    for assignment in assignments:
        secrets += _named_secrets(assignment, data, lower)
    for pair in _compiled(_VALUE_BEFORE_NAME).finditer(lower) if assignments else ():
        if is_secret_name(data[pair.start(2) : pair.end(2)].decode()):
            secrets.append(pair.span(1))
    if lower.find(b"identified ") >= 0:
        secrets += (login.span(1) for login in _compiled(_SQL_LOGIN).finditer(lower))
    if lower.find(b"--") >= 0:
        secrets += _named_secrets(_FLAG, data, lower)
    if _DASH in data:
        secrets += _command_passwords(data)
    return secrets


def _command_passwords(data: bytes) -> Iterator[Range]:
    """Find those in `curl -u kim:x`, `mysql -px` and the like."""
    for flag in _compiled(_SHORT_FLAG).finditer(data):
        at = flag.start()
        for command, pattern in _PASSWORD_FLAGS:
            opening = _compiled(pattern).match(data, at)
            if opening and _compiled(command + rb"\Z").search(data, max(at - _LONGEST_COMMAND, 0), at):
                yield from _password_at(data, opening.end(), is_login=command.startswith(b"curl"))


def _password_at(data: bytes, position: int, *, is_login: bool) -> Iterator[Range]:
    value = _compiled(_QUOTED).match(data, position) or _compiled(_BARE).match(data, position)
    if not (value and value.lastindex) or value[0].startswith(MASK.encode()):
        return
    start, end = value.span(value.lastindex)
    if is_login:  # It is `user:password`, or `key:` alone.
        colon = data.find(b":", start, end)
        start, end = (start, colon) if colon == end - 1 else (colon + 1 or end, end)
    if data[start:end].strip(b"`") and not _is_word("", data[start:end]):
        yield start, end


def _evident_secrets(data: bytes, lower: bytes) -> list[Range]:
    searches = [(pattern, data) for trigger, pattern in _SHAPES if trigger in data]
    if data.find(b"://") >= 0:
        searches.append((_SECRET_PATH, data))
    if lower.find(b"bearer") >= 0:
        searches.append((_BEARER, lower))
    if lower.find(b"authorization") >= 0:
        searches.append((_AUTHORIZATION, lower))
    secrets = []
    for pattern, text in searches:
        for match in _compiled(pattern).finditer(text):
            if match.lastindex and match[match.lastindex]:
                secrets.append(match.span(match.lastindex))
    for basic in _compiled(_BASIC).finditer(lower):
        if _encodes_login(data[basic.start(1) : basic.end(1)]):
            secrets.append(basic.span(1))
    if data.find(b"?") >= 0 and data.find(b"=") >= 0:
        for parameter in _compiled(_URL_PARAMETER).finditer(data):
            name = parameter[1].decode()
            if is_secret_name(name) or (name.lower() in _KEY_PARAMETERS and len(parameter[2]) >= 12):
                secrets.append(parameter.span(2))
    return secrets


def _encodes_login(word: bytes) -> bool:
    """Whether the word after "Basic" is `user:password` in base64, and so not prose."""
    try:
        login = a2b_base64(word + b"==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _ends_as_base64(data: bytes) -> bool:
    return data.find(b" ", LONG // 2) < 0 and not data[LONG // 2 :].translate(None, _BASE64)


def _named_secrets(pattern: bytes, data: bytes, lower: bytes) -> Iterator[Range]:
    """Find the values in `password=x`, `"api_key": "x"`, `--token x` and the like."""
    position, search, quoted = 0, _compiled(pattern).search, _compiled(_QUOTED).match
    while assignment := search(lower, position):
        position = assignment.end()
        name_end = assignment.start("gap")
        name, in_query = _name_at_end(data[max(name_end - _NAME_LENGTH, 0) : name_end])
        if name is None:
            continue
        if pattern is not _FLAG and assignment["cell"] is not None:
            cells = labelled_cells(data, name_end)
            yield from (
                (start, end) for start, end in cells if start < end and not _is_word(name, lower[start:end])
            )
            continue
        value = quoted(lower, position)
        is_bare = value is None
        if value is None:
            is_header = name.endswith(("cookie", "authorization"))
            value = _compiled(_BARE_IN_QUERY if in_query else _HEADER if is_header else _BARE).match(
                lower, position
            )
        if value and value.lastindex:
            position = value.end()
            text = value[value.lastindex]
            if text and value[0] != MASK.encode() and not (is_bare and not in_query and _is_word(name, text)):
                yield value.span(value.lastindex)


def _name_at_end(text: bytes) -> tuple[str | None, bool]:
    """The secret's name with which the text ends, if any, and whether it is a parameter in a URL."""
    backwards = _compiled(rb"((?:yek |YEK |yeK )?[\w.-]*+)([?&])?").match(text[::-1])
    assert backwards is not None
    return _as_secret_name(backwards[1]), bool(backwards[2])


@lru_cache(maxsize=4096)
def _as_secret_name(backwards: bytes) -> str | None:
    name = backwards[::-1].decode()
    return name.lower() if is_secret_name(name) else None


def _is_word(name: str, value: bytes) -> bool:
    """Whether an unquoted value is code or prose, as in `password: str` or `Unexpected token: foo`."""
    if name in _WEAK_NAMES and not _compiled(rb"(?=.{8})[^(\[]*?\d").match(value):
        return True
    return bool(_compiled(_NO_SECRET).fullmatch(value))
