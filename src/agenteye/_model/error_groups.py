"""Tell which failures have one cause.

Ids, paths, addresses and amounts do not split a group. A status code, an exit status, another exception or
the name of another module, table or key does.
"""

import re
from collections.abc import Sequence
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
_EXTENSION = "(txt|md|csv|jsonl?|ya?ml|pdf|png|jpe?g|html|docx|xlsx|log|py|tsx?|js)"
_TOP_DOMAIN = "(com|org|net|edu|gov|io|ai|co|dev|uk|de|fr|jp|cn|internal|local)"
# What follows one of these is a name, even with a digit in it.
_NAME_LABEL = r"""( module(\ named)? | package | import\ name | table | relation | column | index | attribute
    | variable | argument | parameter | field | function | command | encoding | algorithm )"""
_NAME = r"[a-z_]++([0-9]{1,3}(?![0-9]))?((?<![0-9]_)[a-z_.]++[0-9]{0,3})?[a-z_]*+(?<!_)(?![\w-])"
_KEY = r"(?=[a-z_]*[0-9]?[a-z_]{3})[a-z_]*[a-z][0-9][a-z_]*+(?![\w-])"  # Such as sha1, but not user_17.
_CONSTANT = r"(?-i:(?=[A-Z0-9_]{0,40}(?<![A-Z0-9])[A-Z]{3,}(_|\b))[A-Z]+[0-9]{0,3}(_[A-Z]+[0-9]{0,3})+\b)"
# Capitals are a code such as a booking's after such a word or, unquoted, before "not found".
_CODE = r"(?-i:[A-Z]{5,12}(?<!ED)(?<!ING)\b)"
_RECORD = r"( id | reservation | booking | order | ticket | invoice | account | coupon | reference | sku )"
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
          | {_NAME_LABEL}[\s:'"`]{{1,4}}(?![a-z_]*_[0-9]){_NAME} | (?<=KeyError:\ '){_KEY} | {_CONSTANT}
        )
      | (?P<record>{_RECORD}[\s:='"\#]{{1,3}}){_CODE} | {_CODE}(?=\ (not\ found|does\ not\ exist))
      | [a-z][a-z0-9+]{{1,15}}://[^\s'"<>]* | (?<=url:\ )/\S*           # A URL.
      | (?<=File\ ")[^\s"]*[/\\]                                       # A traceback keeps its files' names.
      | (?<![^\s'"`(=\[])(?<!File\ ")(~?/|\.\.?/|[a-z]:\\)[^\s'"`]+    # A path.
      | (?<![^\s'"`(=\[])[\w.-]++[/\\][^\s'"`]{{0,200}}\.[a-z]{{1,5}}\b   # A relative one.
      | (?<![^\s'"`(=\[])(?<!File\ ")[\w-]++\.{_EXTENSION}(?![\w(]|\.\w)
      | (?<!:)(?=[a-f:]{{0,20}}[0-9])[0-9a-f]{{0,4}}(:[0-9a-f]{{0,4}}){{2,7}}(?![\w])  # An IPv6 address.
      | (?<![.+-])[\w.+-]{{1,64}}@[\w-]+(\.[\w-]+)+                    # An e-mail address.
      | (?<![.-])(?-i:([a-z0-9-]{{1,63}}\.){{1,6}}{_TOP_DOMAIN})(?![\w(-]|\.\w)  # A host.
      | (?<![-])(?=[\w-]*[0-9])[\w-]+                                  # A word with a digit in it.
      | (?-i:[a-z]+_(?=[a-z]*[A-Z][A-Za-z]*[A-Z])[A-Za-z]{{12,}})\b    # An id that happens to have none.
      | [a-f]{{8,}}\b
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_LONGEST_ID = 200
_names_a_record = re.compile(
    rf"""(.*[_-])? ( {_RECORD} | code | number | ref | slug | path | dir(ectory)? | file(_?name)?
        | user(_?name)? | customer | city | query | url )$ | .*(?-i:[a-z]Id)$""",
    re.VERBOSE | re.IGNORECASE,
).match
_RUN = re.compile(r"#(?:[\s.,:/+]{1,2}#)+")  # 1,200.50 and 10.0.0.1:443 are one value each.


def pattern_of(text: str, ids: Sequence[str] = ()) -> str:
    """The text with `#` for each part that differs between two failures of one cause."""
    for id_ in ids:
        before, *others = text.split(id_)
        for after in others:
            is_word = not (before[-1:].isalnum() or after[:1].isalnum())
            before += ("0" if is_word else id_) + after
        text = before
    masked = _PARTS.sub(lambda part: part["cause"] or f"{part['record'] or ''}#", text)
    return " ".join(_RUN.sub("#", masked).split())


def ids_among(arguments: object) -> list[str]:
    """The arguments of a call that say which record it is about, and so may stand in its error."""
    if not isinstance(arguments, dict):
        return []
    return [
        value
        for name, value in arguments.items()
        if isinstance(value, str) and 1 < len(value) <= _LONGEST_ID and _names_a_record(name)
    ]


def error_key(kind: str, name: str, failed: Event, ids: Sequence[str] = ()) -> int:
    """A number that the failures of one cause share, in steps of one kind and name."""
    parts = kind, name, text_of(failed.get("error_type", "")), pattern_of(whole_failure_text(failed), ids)
    # Small enough for JSON readers to keep exact.
    return int.from_bytes(blake2b("\0".join(parts).encode(), digest_size=6).digest())
