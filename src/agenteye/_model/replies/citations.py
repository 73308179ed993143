"""Keep the sources of an answer, each as its provider wrote it, under `citations` in a text block."""

from agenteye._model.messages import blocks
from agenteye._model.replies.stream import Data


def cite(content: list[Data], citations: object, text: object = None) -> None:
    """Add citations to the block with this text, or else to the last text."""
    if not citations or type(citations) is not list:
        return
    texts = [block for block in content if block.get("type") == "text"]
    if not texts:
        texts.append(blocks.text(""))
        content += texts
    block = next((block for block in texts if block["text"] == text), texts[-1])
    block["citations"] = [*block.get("citations", ()), *citations]


def cited_blocks(message: Data) -> list[Data]:
    """The blocks of a message, or of an item of output, with what it and its parts cite."""
    content = blocks.blocks(message)
    parts = message.get("content")
    for part in parts if type(parts) is list else ():
        if type(part) is dict and "text" in part:
            cite(content, part.get("annotations") or part.get("citations"), part["text"])
    cite(content, message.get("annotations") or message.get("citations"))
    return content
