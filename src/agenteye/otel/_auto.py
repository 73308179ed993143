"""The entry point for `opentelemetry-instrument`."""

import os

from agenteye._base.log import warn
from agenteye.otel._install import install


class Instrumentor:
    """It is run for everyone who has the package, so it acts only on `AGENTEYE_OTEL=1`."""

    def instrument(self, **_: object) -> None:
        if os.environ.get("AGENTEYE_OTEL", "").strip().lower() not in ("1", "true", "yes", "on"):
            return
        try:
            install()
        except RuntimeError:
            warn("auto", "AGENTEYE_OTEL is set, but nothing set the SDK up: install opentelemetry-distro")
