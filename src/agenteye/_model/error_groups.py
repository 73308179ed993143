"""Tell which failures have one cause.

Ids, addresses and amounts do not split a group. A status code, an exit status or another exception does.
"""

import re
from hashlib import blake2b

from agenteye._base.encoding import text_of
from agenteye._model.failure import whole_failure_text
from agenteye._model.vocabulary import Event

_REASON = r"""( bad | unauthori[sz]ed | unauthenticated | payment | forbidden | permission | not | method
    | request | conflict | gone | precondition | payload | content | unsupported | unprocessable | too
    | internal | service | gateway | overloaded | client | server | moved | found | error )"""
_CODE_LABEL = r"""( status([ _]?code)? | (error|exit|return|response)?[ _]?code | errno | winerror | sqlstate
    | signal | exit(ed)?(\ with)? )"""
_HTTP_LABEL = r"( http(/[0-9.]+)? | (?-i:[A-Za-z]*)(error|exception) | returned | response | got | received )"
_TOP_DOMAIN = "(com|org|net|edu|gov|io|ai|co|dev|uk|de|fr|jp|cn|internal|local)"
_BETWEEN = r"""[\s:='"(\[<]{0,4}"""

# Every pattern begins where a word does, so the time is linear in the text.
_PARTS = re.compile(
    rf"""(?<![\w])(?:
        (?P<cause>
            {_CODE_LABEL}{_BETWEEN}-?[0-9]{{1,5}}(?![\w]|[.,][0-9])
          | {_HTTP_LABEL}{_BETWEEN}[1-5][0-9][0-9](?![\w]|[.,][0-9]|\ (ms|bytes|tokens|rows|items)\b)
          | (^|(?<=[(\[]))[45][0-9][0-9](?=$|[:)\]])
          | [1-5][0-9][0-9](?=:?\ {_REASON}\b|\ (?-i:[A-Z_]{{4}}))
          | (?-i:[A-Z][A-Za-z0-9]{{0,80}}(Error|Exception))\b | (?-i:Http[45][0-9][0-9])\b
        )
      | [a-z][a-z0-9+]{{1,15}}://[^\s'"<>]* | (?<=url:\ )/\S*           # A URL.
      | (?<=['"])(?<!File\ ")/[^\s'"]+                                 # A path, but not a traceback's.
      | (?<!:)(?=[a-f:]{{0,20}}[0-9])[0-9a-f]{{0,4}}(:[0-9a-f]{{0,4}}){{2,7}}(?![\w])  # An IPv6 address.
      | (?<![.+-])[\w.+-]{{1,64}}@[\w-]+(\.[\w-]+)+                    # An e-mail address.
      | (?<![.-])(?-i:([a-z0-9-]{{1,63}}\.){{1,6}}{_TOP_DOMAIN})(?![\w(-]|\.\w)  # A host.
      | (?<![-])(?=[\w-]*[0-9])[\w-]+                                  # A word with a digit in it.
      | (?-i:[a-z]+_(?=[a-z]*[A-Z][A-Za-z]*[A-Z])[A-Za-z]{{12,}})\b    # An id that happens to have none.
      | [a-f]{{8,}}\b
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_RUN = re.compile(r"#(?:[\s.,:/+]{1,2}#)+")  # 1,200.50 and 10.0.0.1:443 are one value each.


def pattern_of(text: str) -> str:
    """The text with `#` for each part that differs between two failures of one cause."""
    masked = _PARTS.sub(lambda part: part["cause"] or "#", text)
    return " ".join(_RUN.sub("#", masked).split())


def error_key(kind: str, name: str, failed: Event) -> int:
    """A number that the failures of one cause share, in steps of one kind and name."""
    parts = kind, name, text_of(failed.get("error_type", "")), pattern_of(whole_failure_text(failed))
    # Small enough for JSON readers to keep exact.
    return int.from_bytes(blake2b("\0".join(parts).encode(), digest_size=6).digest())
