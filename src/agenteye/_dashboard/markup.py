"""Recorded text as HTML: Markdown, code and a terminal's colours. Only this module marks any of it as safe.

Raw HTML stays text, no image is loaded, and a link leads only to the web or to mail.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pygments
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound
from rich.color import ColorSystem
from rich.style import Style
from rich.text import Text

_LONGEST_CACHED = 4000
_LONGEST_HIGHLIGHTED = 10_000  # Some lexers are slow on long, odd input.
_ESCAPE = "\x1b"
_ANSI_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


class _Renderer(RendererHTML):
    def renderToken(self, tokens: Sequence[Token], idx: int, *arguments: Any) -> str:
        token = tokens[idx]
        if token.type == "link_open":
            away = {"target": "_blank", "rel": "noopener noreferrer"}
            token.attrs = token.attrs | away if token.attrs["href"] else {}
        elif token.type.startswith("heading_"):  # They rank below the page's own headings.
            token.tag = "h5" if token.tag in ("h1", "h2") else "h6"
        elif "style" in token.attrs:  # A cell's alignment. The content policy allows no inline style.
            token.attrs = {"class": str(token.attrs["style"]).replace("text-align:", "align-")}
        return super().renderToken(tokens, idx, *arguments)


def _highlighted(code: str, language: str, _attributes: str) -> str:
    """With "", the parser escapes the code itself."""
    if not language or len(code) > _LONGEST_HIGHLIGHTED:
        return ""
    try:
        return str(pygments.highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True)))
    except ClassNotFound:
        return ""


_parser = _Parser("js-default", {"breaks": True, "highlight": _highlighted}, renderer_cls=_Renderer)
_parser.disable("image")
_render_cached = lru_cache(maxsize=2000)(_parser.render)  # A live page tells the same messages each second.


def markdown(text: str) -> Markup:
    render = _render_cached if len(text) <= _LONGEST_CACHED else _parser.render
    return Markup(render(without_colours(text)))


def coloured(text: str) -> Markup:
    """A terminal's output, with classes in place of its escape codes."""
    if _ESCAPE not in text:
        return escape(text)
    decoded = _decode(text)
    pieces, end = [], 0
    for span in decoded.spans:
        styled = Markup('<span class="{}">{}</span>').format(
            _classes(span.style), decoded.plain[span.start : span.end]
        )
        pieces += [decoded.plain[end : span.start], styled]
        end = span.end
    return Markup().join([*pieces, decoded.plain[end:]])


def without_colours(text: str) -> str:
    return _decode(text).plain if _ESCAPE in text else text


def _decode(text: str) -> Text:
    return Text.from_ansi(text.replace("\r\n", "\n"))  # A lone carriage return erases its line.


def _classes(style: Style | str) -> str:
    if isinstance(style, str):
        return ""
    names = [name for name in ("bold", "dim", "italic", "underline") if getattr(style, name)]
    number = style.color.downgrade(ColorSystem.STANDARD).number if style.color else None
    if number is not None:
        names.append(_ANSI_COLOURS[number % 8])
    return " ".join(f"ansi-{name}" for name in names)
