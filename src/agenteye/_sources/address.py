"""Which server the user has named."""

import os


def default_server() -> str:
    url = os.environ.get("AGENTEYE_SERVER", "").strip()
    return url and as_url(url)


def as_url(server: str) -> str:
    """What names a server must never be taken for a folder."""
    return server if "://" in server else f"https://{server}"
