"""Find text as it is shown: in any case and Unicode form, inside JSON strings, and across line breaks.

The dashboard's highlight.js folds text by the same rule.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

_MOST_LAYERS = 4  # Of JSON text within JSON text.
_MOST_WORDS = 4  # That the quick test looks for.
_PASSAGE_REACH = 60  # Characters on each side of a match.

# What a keyboard has for each of these.
_AS_TYPED = {
    **dict.fromkeys("‘’‚‛ʼ‹›", "'"),
    **dict.fromkeys("“”„‟«»「」『』〝〞〟", '"'),
    **dict.fromkeys("‐‒–—−", "-"),
    **dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufe0f\ufeff", ""),  # Invisible.
}

_UNTYPED = re.compile(f"[{''.join(_AS_TYPED)}]")

_ASCII = bytes(range(128))
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})++')
# An inline file or a signature, which is never shown. Words and hex digests lack its mix of characters.
_BASE64 = re.compile(rb'(?<=[",])(?=[\w+/-]{0,255}[A-Z])(?=[\w+/-]{0,255}[a-z])[\w+/-]{256,}+')
_JSON_GAP = r'(?<=[{\[,:]) | (?=[}\]])|(?<=":)|(?<=,)(?=")'  # Where JSON may have white space, or none.


def fold(text: str) -> str:
    """One spelling for all those that read alike. Accents stay."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    text = text.replace("ı", "i").replace("i\u0307", "i")  # Case folding leaves a dot above the i of İ.
    return _UNTYPED.sub(lambda shown: _AS_TYPED[shown[0]], text)


class Search:
    """Some text to look for. White space at its ends is ignored, and any within it matches any other."""

    def __init__(self, text: str) -> None:
        wanted = " ".join(fold(text).split())
        phrases = (r"\s++".join(map(re.escape, phrase.split(" "))) for phrase in re.split(_JSON_GAP, wanted))
        self._pattern = re.compile(r"\s*+".join(phrases))
        words = sorted(re.findall(r"\w+", wanted), key=len, reverse=True)[:_MOST_WORDS]
        self._words = [word.encode() for word in words]
        self._are_ascii = all(map(str.isascii, words))
        self._has_backslash = "\\" in wanted

    def is_in_text(self, text: str) -> bool:
        return self._pattern.search(fold(text)) is not None

    def may_be_in(self, data: bytes) -> bool:
        """A quick test that any amount of JSON fails only if none of it holds the text."""
        if b"\\" in data and b"\\u" in data:
            return True
        return all(map(self._folded(data).__contains__, self._words))

    def suspects(self, data: bytes, divider: bytes) -> dict[int, bytes]:
        """By their places, the pieces that pass such a test, which is made of all at once."""
        folded, word = self._folded(data), self._words[0] if self._words else b""
        has_escapes = b"\\" in data and b"\\u" in data
        if not has_escapes and word not in folded:
            return {}
        pieces = data.split(divider)
        return {
            place: pieces[place]
            for place, piece in enumerate(folded.split(divider))
            if word in piece or (has_escapes and b"\\u" in piece)
        }

    def is_in(self, data: bytes) -> bool:
        """Whether some JSON holds the text, in a name or a value."""
        return self.may_be_in(data) and self.is_indeed_in(data)

    def is_indeed_in(self, data: bytes) -> bool:
        """The same, for JSON that has passed a quick test."""
        data = _BASE64.sub(b"", data)
        if b"\\" not in data:
            return self.is_in_text(data.decode())
        return any(map(self.is_in_text, self._readings(data)))

    def passages(self, data: bytes) -> list[str]:
        """Each match in some JSON, with a little of its line. That tells it from other matches,
        however the JSON or the rest of the text around it changes."""
        for text in map(fold, self._readings(_BASE64.sub(b"", data))):
            if found := [_passage(text, *match.span()) for match in self._pattern.finditer(text)]:
                return found
        return []

    def _folded(self, data: bytes) -> bytes:
        is_plain = data.isascii() or (self._are_ascii and not _can_spell_ascii(data))
        return data.lower() if is_plain else fold(data.decode()).encode()

    def _readings(self, data: bytes) -> Iterator[str]:
        r"""The JSON with one more layer of escapes undone each time.

        Each is searched, since `C:\new` may be a path, or JSON text with a line break.
        """
        text = data.decode()
        if self._has_backslash or "\\" not in text:
            yield text
        for _ in range(_MOST_LAYERS):
            text, escapes = _ESCAPES.subn(lambda found: _unescaped(found[0]), text)
            if not escapes:
                return
            yield text


def _can_spell_ascii(data: bytes) -> bool:
    """Whether its other characters could be part of an ASCII word once folded, as ß can and 订 cannot."""
    return any(map(_folds_into_word, set(data.translate(None, _ASCII).decode())))


@lru_cache(maxsize=2**14)
def _folds_into_word(character: str) -> bool:
    folded = fold(f"i{character}")[1:]
    return not folded or re.search(r"\w", folded, re.ASCII) is not None


@lru_cache(maxsize=256)
def _unescaped(escapes: str) -> str:
    return str(json.loads(f'"{escapes}"'))


def _passage(text: str, start: int, end: int) -> str:
    before = re.split('["\n]', text[max(start - _PASSAGE_REACH, 0) : start])[-1]
    after = re.split('["\n]', text[end : end + _PASSAGE_REACH])[0]
    return f"{before}{text[start:end]}{after}"
