"""The `demo` command."""

import signal
import sys

from agenteye._base.platforms import system
from agenteye._cli.commands.ui import PACKAGES, NoBrowser, Port
from agenteye._cli.packages import require


def demo(port: Port = None, no_browser: NoBrowser = False) -> None:
    """Record example runs into a scratch folder, keep some running, and open the dashboard on them."""
    require("agenteye demo", PACKAGES)
    from agenteye._dashboard.server import listen, serve
    from agenteye._demo import scratch_folder

    listener = listen(port)
    for ending in signal.SIGTERM, system.HANG_UP:  # Leave by way of the clean-up.
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with scratch_folder() as base_dir:
        serve(base_dir, listener, browser=not no_browser)
