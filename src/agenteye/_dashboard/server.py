"""Serve the dashboard on loopback until interrupted."""

import errno
import os
import secrets
import socket
import threading
import webbrowser
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import uvicorn
from starlette.types import ASGIApp

from agenteye._base.errors import UserError
from agenteye._dashboard.app import create_app
from agenteye._dashboard.guard import Guard, Site
from agenteye._dashboard.watcher import Watcher
from agenteye._keys import Key, digest

HOST = "127.0.0.1"
USUAL_PORT = 4747


class LinkToken:
    """The read key in the link that is printed. It lasts as long as the process, unless the user chose it."""

    def __init__(self) -> None:
        self.secret = os.environ.get("AGENTEYE_UI_TOKEN") or secrets.token_urlsafe(24)

    def find(self, secret: str) -> Key | None:
        return Key("dashboard", "read") if digest(secret) == digest(self.secret) else None


def serve(base_dir: Path, listener: socket.socket, *, browser: bool) -> None:
    origin, token = f"http://{HOST}:{listener.getsockname()[1]}", LinkToken()
    with Watcher(base_dir) as watcher:
        guard = Guard(create_app(watcher), token.find, Site(), "Open the link that agenteye printed.")
        print(f"Watching {base_dir}\nOpen {link(origin, token.secret)}\nPress Ctrl+C to stop.", flush=True)
        if browser:
            # A browser's command line is public, so it gets a token that works only once.
            once = link(origin, guard.issue_ticket(token.secret))
            threading.Thread(target=webbrowser.open, args=[once], daemon=True).start()
        http_server(guard).run([listener])


def http_server(app: ASGIApp, **options: Any) -> uvicorn.Server:
    """`options` are further ones of uvicorn's."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
        **options,
    )
    return uvicorn.Server(config)


def listen(port: int | None, host: str = HOST, port_option: str = "--port") -> socket.socket:
    """Bind the given port. With none given, bind the usual one or else any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return listen(0, host)
        reason = (error.strerror or "").partition(" (while")[0]
        option = port_option if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        raise UserError(f"Cannot listen on {host}:{port}: {reason}. Choose another with {option}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def link(origin: str, token: str) -> str:
    return f"{origin}/?{urlencode({'token': token})}"
