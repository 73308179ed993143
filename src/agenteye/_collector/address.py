"""A destination's URL, with any keys in it kept apart from what may be shown or stored."""

import hashlib
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from agenteye._base.errors import UserError

HIDDEN = "***"

_names_a_key = re.compile(r"key|token|secret|pass|auth|sig|credential|code", re.IGNORECASE).search
# A path segment that is long, or mixes letters and digits for longer than a version does.
_looks_like_a_key = re.compile(r"[^/]{20,}|(?=.*\d)(?=.*[a-zA-Z])[^/]{8,}").fullmatch


class RemoteAddress(NamedTuple):
    url: Url

    @classmethod
    def parse(cls, text: str, source: str) -> "RemoteAddress":
        try:
            url = parse_url(text.strip())
        except LocationParseError:
            url = Url()
        if url.scheme not in ("http", "https") or not url.host:
            # The text is not repeated, since it may hold a key.
            raise UserError(f"{source} must be a URL like https://host/path or http://localhost:4318.")
        return cls(url)

    @property
    def name(self) -> str:
        path = "/".join(HIDDEN if _looks_like_a_key(part) else part for part in self._segments)
        query = "&".join(f"{name}={HIDDEN}" if value else HIDDEN for name, value in self._parameters)
        return self.url._replace(auth=None, path=path, query=query or None).url

    @property
    def fingerprint(self) -> str:
        """What makes two URLs one destination. A password or a key in the query may change."""
        user = (self.url.auth or "").partition(":")[0]
        query = [(name, "" if _names_a_key(name) else value) for name, value in self._parameters]
        identity = self.url._replace(auth=user, query=repr(sorted(query)))
        return hashlib.sha256(identity.url.encode()).hexdigest()[:16]

    @property
    def suffix(self) -> str:
        """What ends the name of the variable that holds its key: `_EU` for `URL#eu`, or nothing."""
        return re.sub(r"\W", "_", f"_{self.url.fragment}").upper() if self.url.fragment else ""

    @property
    def secrets(self) -> list[str]:
        return [
            *map(unquote, (self.url.auth or "").split(":", 1)),
            *filter(_looks_like_a_key, self._segments),
            *(value or name for name, value in self._parameters),
            self.url.query or "",
        ]

    @property
    def _segments(self) -> list[str]:
        return (self.url.path or "").split("/")

    @property
    def _parameters(self) -> list[tuple[str, str]]:
        return parse_qsl(self.url.query or "", keep_blank_values=True)
