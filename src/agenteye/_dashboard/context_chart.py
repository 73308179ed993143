"""A session's input tokens call by call, stacked by what filled them. Positions are in percent."""

import math
from collections import Counter
from typing import NamedTuple

from agenteye._analysis.findings.context_rows import CallContext, Context, ContextShare

_MOST_COLUMNS = 80  # With more calls, a column shows the largest of several in a row.
_FEWEST_COLUMNS = 10  # So that a few calls do not get very wide bars.
_COLOURS = [f"series-{number}" for number in range(6)]
_OTHER = "other"


class Layer(NamedTuple):
    colour: str
    y: float
    height: float


class CallColumn(NamedTuple):
    call: CallContext
    layers: list[Layer]


class ContextChart:
    def __init__(self, context: Context) -> None:
        calls = context.calls
        self._colours = dict(zip((share.source for share in context.shares), _COLOURS, strict=False))
        self.shares: list[tuple[ContextShare, str]] = [
            (share, self._colours.get(share.source, _OTHER)) for share in context.shares
        ]
        self.calls = len(calls)
        self.top = max((call.input_tokens for call in calls), default=0)
        step = max(1, math.ceil(len(calls) / _MOST_COLUMNS))
        self.columns = [
            self._column(max(calls[start : start + step], key=lambda call: call.input_tokens))
            for start in range(0, len(calls), step)
        ]
        self.column_width = 100 / max(len(self.columns), _FEWEST_COLUMNS)

    def _column(self, call: CallContext) -> CallColumn:
        tokens: Counter[str] = Counter()
        for share in call.shares:
            tokens[self._colours.get(share.source, _OTHER)] += share.input_tokens
        layers, y = [], 100.0
        for colour in *_COLOURS, _OTHER:
            if height := 100 * tokens[colour] / self.top:
                y -= height
                layers.append(Layer(colour, round(y, 2), round(height, 2)))
        return CallColumn(call, layers)
