"""The page for a visitor who has shown no key. It holds its script and style, since files need a key too."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from agenteye._dashboard.rendering import render

_HERE = Path(__file__).parent
_SCRIPT = (_HERE / "templates/sign_in.js").read_text("utf-8")
_STYLE = "".join((_HERE / name).read_text("utf-8") for name in ("static/theme.css", "templates/sign_in.css"))


def _policy_source(text: str) -> str:
    """How a content security policy allows exactly this inline text."""
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


SCRIPT_HASH = _policy_source(_SCRIPT)
STYLE_HASH = _policy_source(_STYLE)


def form(prefix: str, next_page: str, *, problem: str, if_refused: str, advice: str) -> Response:
    """Its script first tries the key that the browser keeps, and shows `if_refused` if that fails."""
    action = f"{prefix}/sign-in?{urlencode({'next': next_page})}"
    return _page(
        prefix=prefix, handed=None, action=action, problem=problem, if_refused=if_refused, advice=advice
    )


def handover(prefix: str, next_page: str, secret: str) -> Response:
    """Its script keeps a key, or with "" forgets it, and goes on to a page."""
    with_token = f"{next_page}{'&' if '?' in next_page else '?'}{urlencode({'token': secret})}"
    return _page(prefix=prefix, handed=secret, next_page=next_page, with_token=with_token)


def _page(**context: str | None) -> Response:
    return HTMLResponse(
        render("sign_in.html", {**context, "script": Markup(_SCRIPT), "style": Markup(_STYLE)})
    )
