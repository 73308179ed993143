"""What the streams of all providers have in common."""

from typing import Any

from agenteye._model.vocabulary import Event

Data = dict[str, Any]


class Stream:
    """Builds a reply up from its chunks. It can be read at any point, as a stream may be cut off."""

    def __init__(self) -> None:
        self._reply: Data = {}  # All but the content, in the form of the provider's whole reply.
        self._blocks: dict[Any, Data] = {}  # The content, by the provider's index.
        self._pieces: dict[tuple[Any, str], list[str]] = {}  # Text for each block's keys.

    @property
    def has_content(self) -> bool:
        return bool(self._blocks)

    def add(self, chunk: Data) -> None:
        """Take in the next chunk. One of an unknown type changes nothing."""
        raise NotImplementedError

    def reply(self) -> Data:
        """What has come, as the provider would have sent it whole."""
        return self._reply

    def fields(self) -> Event:
        """The fields of a `model_response`, as far as they have come."""
        raise NotImplementedError

    def _append(self, index: Any, key: str, text: object) -> None:
        if text and isinstance(text, str):
            self._blocks.setdefault(index, {})
            self._pieces.setdefault((index, key), []).append(text)

    def _extend(self, index: Any, key: str, items: list[Any]) -> None:
        block = self._blocks.setdefault(index, {})
        block[key] = [*(block.get(key) or ()), *items]

    def _joined_blocks(self) -> dict[Any, Data]:
        joined = {index: dict(block) for index, block in self._blocks.items()}
        for (index, key), pieces in self._pieces.items():
            joined[index][key] = "".join(pieces)
        return joined


def without_early_output_count(fields: Event) -> Event:
    """Until a stream says why it stopped, its count of output tokens is too low, and is better unknown."""
    if not fields.get("stop_reason"):
        fields.pop("output_tokens", None)
    return fields
