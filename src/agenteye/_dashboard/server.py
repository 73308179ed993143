"""Serve the dashboard on loopback until interrupted."""

import errno
import os
import secrets
import socket
import threading
import webbrowser
from pathlib import Path
from urllib.parse import urlencode

import uvicorn

from agenteye._base.errors import UserError
from agenteye._dashboard.app import create_app
from agenteye._dashboard.guard import Guard
from agenteye._dashboard.watcher import Watcher

HOST = "127.0.0.1"
USUAL_PORT = 4747


def serve(base_dir: Path, listener: socket.socket, *, browser: bool) -> None:
    port = listener.getsockname()[1]
    token = os.environ.get("AGENTEYE_UI_TOKEN") or secrets.token_urlsafe(24)
    with Watcher(base_dir) as watcher:
        guard = Guard(create_app(watcher), token)
        print(f"Watching {base_dir}\nOpen {_link(port, token)}\nPress Ctrl+C to stop.", flush=True)
        if browser:
            # A browser's command line is public, so it gets a token that works only once.
            link = _link(port, guard.issue_ticket())
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        config = uvicorn.Config(
            guard,
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(config).run([listener])


def listen(port: int | None) -> socket.socket:
    """Bind the given port. With none given, bind the usual one or else any that is free."""
    try:
        listener = socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        reason = os.strerror(error.errno or errno.EINVAL)
        raise UserError(f"Cannot listen on {HOST}:{port}: {reason}. Choose another with --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def _link(port: int, token: str) -> str:
    return f"http://{HOST}:{port}/?{urlencode({'token': token})}"
