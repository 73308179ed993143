"""Read back a client's message object that was recorded as its `repr`, as stores of format 1 hold them."""

import ast
import re
from typing import Any

# TextBlock(...), ChatCompletionMessage(...), ResponseFunctionToolCall(...) and their like.
_CLIENT_OBJECT = re.compile(r"(?:\w+Block|\w*ChatCompletionMessage\w*|\w*Response\w+)(?:\[\w+\])?\(\w+=")


def revived(message: Any) -> Any:
    """The message, with such text turned into the fields that it spells. Anything else is left as it is."""
    if not isinstance(message, dict):
        return _revived(message)
    for name in ("content", "tool_calls"):
        blocks = message.get(name)
        if (read := revived_blocks(blocks)) is not blocks:
            message = {**message, name: read}
    return message


def revived_blocks(blocks: object) -> object:
    if isinstance(blocks, list) and str in map(type, blocks):
        return [_revived(block) for block in blocks]
    return blocks


def _revived(value: object) -> object:
    if not (isinstance(value, str) and _CLIENT_OBJECT.match(value)):
        return value
    try:
        return _literal(ast.parse(value, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return value


def _literal(node: ast.expr) -> object:
    if isinstance(node, ast.Call):
        return {keyword.arg: _literal(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.List):
        return [_literal(item) for item in node.elts]
    return ast.literal_eval(node)
