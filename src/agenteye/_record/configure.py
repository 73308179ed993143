"""The public way to change settings."""

import os
from collections.abc import Mapping
from typing import Any

from agenteye._record import settings, workers
from agenteye._record.settings import BufferKind, Redactor
from agenteye._record.spool.writer import writer


class _Keep:
    def __repr__(self) -> str:
        return "<unchanged>"


_KEEP: Any = _Keep()


def configure(
    *,
    base_dir: str | os.PathLike[str] | None = _KEEP,
    flush_interval: float | None = _KEEP,
    environment: str | None = _KEEP,
    enabled: bool | None = _KEEP,
    spool: bool | None = _KEEP,
    buffer: BufferKind | None = _KEEP,
    file_mode: int | None = _KEEP,
    fields: Mapping[str, Any] | None = _KEEP,
    sample_rate: float | None = _KEEP,
    record_content: bool | None = _KEEP,
    redact: Redactor | None = _KEEP,
) -> None:
    """Change the settings that are named, and keep the others. `None` resets one to its default.

    Args:
        base_dir: Where events go. Default: `$AGENTEYE_HOME`, else `~/.agenteye`.
        flush_interval: Seconds between published files. Default: 0.5.
        environment: A label on every event, with no comma. Default: `$AGENTEYE_ENVIRONMENT`, else "dev".
        enabled: False records nothing. Default: `$AGENTEYE_ENABLED`, else True.
        spool: False writes no files, which leaves the OpenTelemetry bridge as the only pipeline.
        buffer: "file" (default) survives any death of the process; "memory" never waits for the disk.
        file_mode: Permissions of new files, and with them of new folders. Default: 0o600.
        fields: Custom fields to put on every event.
        sample_rate: The share of sessions to record, from 0 to 1. Default: 1.
        record_content: False keeps only ids, names, times, counts and labels.
        redact: A function from event to event, such as `agenteye.mask_secrets`. It is given a copy.

    Raises:
        TypeError, ValueError: A value is wrong. No setting has changed.
    """
    changes = {name: value for name, value in locals().items() if value is not _KEEP}
    settings.update(changes)
    writer.settings_changed()
    workers.hand_down_settings(configure)
