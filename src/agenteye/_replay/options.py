"""What the keywords of `agenteye.replay()` and the options of the command have in common."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from agenteye._base.errors import UserError
from agenteye._model.vocabulary import refuse_reserved

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]


class Options:
    def __init__(
        self, live_from: int | None, ignore: Patterns, live_tools: Iterable[str], fields: Mapping[str, Any]
    ) -> None:
        if live_from is not None and (type(live_from) is not int or live_from == 0):
            raise UserError(f"There is no turn {live_from!r} to go live from: 1 is the first, -1 the last.")
        refuse_reserved(fields, shared=True)
        self.live_from, self.fields = live_from, dict(fields)
        self.live_tools = {live_tools} if isinstance(live_tools, str) else set(live_tools)
        patterns = [ignore] if isinstance(ignore, str | re.Pattern) else ignore
        try:
            self.ignore = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise UserError(f"{error.pattern!r} is no regular expression: {error}.") from None
