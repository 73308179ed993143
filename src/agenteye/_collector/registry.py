"""Which destinations a folder has, and how each stands."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agenteye._base.errors import UserError
from agenteye._base.wording import plural
from agenteye._collector.destination import Destination
from agenteye._store.database import Store
from agenteye._store.destinations import cursors
from agenteye._store.folder_lock import folder_lock

LOCK_NAME = "collector.lock"

log = logging.getLogger("agenteye")


def choose(
    otlp: Sequence[str],
    forward: Sequence[str],
    clickhouse: Sequence[str],
    *,
    cluster: str | None,
    local: bool,
    content: bool,
) -> list[Destination]:
    """The destinations that the command line asks for. Each kind is slow to import."""
    chosen: list[Destination] = []
    if otlp:
        from agenteye._collector.otlp import Otlp

        chosen += [Otlp(url, content=content) for url in dict.fromkeys(otlp)]
    if forward:
        from agenteye._collector.forward import Forward

        chosen += map(Forward, dict.fromkeys(forward))
    if clickhouse:
        from agenteye._collector.clickhouse.destination import ClickHouse

        chosen += [ClickHouse(url, cluster=cluster, content=content) for url in dict.fromkeys(clickhouse)]
    if cluster is not None and not clickhouse:
        raise UserError("--clickhouse-cluster needs --clickhouse URL.")
    if local and chosen:
        raise UserError("--local sends nothing, so it cannot go with --otlp, --forward or --clickhouse.")
    seen = set()
    for kind, fingerprint, name in map(_entry, chosen):
        if (kind, fingerprint) in seen:
            raise UserError(
                f"{name} is given twice. If those are two accounts, end the URLs with #one and #two."
            )
        seen.add((kind, fingerprint))
    _refuse_shared_keys(chosen)
    return chosen


def _refuse_shared_keys(destinations: Sequence[Destination]) -> None:
    """A variable without a label was meant for one host, and nothing says which."""
    hosts: dict[str, str | None] = {}
    for destination in destinations:
        variable, url = destination.key_variable, destination.endpoint.address.url
        if variable and not url.fragment and hosts.setdefault(variable, url.host) != url.host:
            raise UserError(
                f"{variable} would go to both {hosts[variable]} and {url.host}. End the URL that is not to"
                f" get it with a label, such as #other. That one then reads only {variable}_OTHER."
            )


def from_environment() -> Destination:
    """Where events go if the command line does not say."""
    from agenteye._collector.forward import Forward

    url = os.environ.get("AGENTEYE_URL", "").strip()
    if not url:
        raise UserError(
            "Say where events should go: --otlp URL, --forward URL, --clickhouse URL,"
            " or --local for the store alone."
        )
    return Forward(url, "$AGENTEYE_URL")


def register(store: Store, destinations: Sequence[Destination]) -> list[int]:
    """Return the destinations' ids, and log where each begins."""
    before = {row["id"] for row in cursors.known(store)}
    ids = cursors.register(store, [_entry(destination) for destination in destinations])
    for row in cursors.known(store):
        name, state = row["name"], cursors.progress(store, row)
        due = plural(state["behind"], cursors.FEEDS[row["kind"]].unit)
        if not row["in_use"]:
            message = "%s is no longer a destination. What it has yet to get (%s) is kept until --forget %s"
            log.warning(message, name, due, name)
        elif row["id"] in before:
            log.info("Sending to %s, which is %s behind.", name, due)
        else:
            log.info("Sending to %s, which is new and starts at the oldest of %s in the store.", name, due)
    return ids


def forget(base_dir: Path, name: str) -> list[str]:
    """Retire the destinations that have this name or URL, and say what each goes without."""
    from agenteye._collector.address import RemoteAddress
    from agenteye._collector.otel_variables import traces_address

    fingerprints = set()
    with suppress(UserError):
        fingerprints = {RemoteAddress.parse(name, "--forget").fingerprint, traces_address(name).fingerprint}
    with folder_lock(base_dir, LOCK_NAME) as alone, Store(base_dir) as store:
        known = cursors.known(store)
        rows = [row for row in known if row["name"] == name or row["fingerprint"] in fingerprints]
        if not rows:
            names = ", ".join(row["name"] for row in known) or "none"
            raise UserError(f"That is not a destination of {base_dir}. It has: {names}.")
        # A key in a path may have changed, which leaves two of one name.
        rows = [row for row in rows if not row["in_use"]] or rows
        if rows[0]["in_use"] and not alone:
            raise UserError(f"A collector is sending to {rows[0]['name']}. Restart it without that first.")
        done = []
        for row in rows:
            state = cursors.progress(store, row)
            cursors.forget(store, row["id"])
            missed = plural(state["behind"] + state["set_aside"], cursors.FEEDS[row["kind"]].unit)
            done.append(f"Forgot {row['name']}, which had yet to get {missed}.")
            if state["pending_erasures"]:
                done.append(f"It was not seen to carry out {plural(state['pending_erasures'], 'erasure')}.")
        return done


def undelivered(store: Store) -> Iterator[str]:
    """A phrase for each destination in use that is short of something."""
    for row in cursors.known(store):
        if row["in_use"]:
            state, unit = cursors.progress(store, row), cursors.FEEDS[row["kind"]].unit
            counts = {"behind": state["behind"], "set aside": state["set_aside"]}
            short = [f"{plural(count, unit)} {how}" for how, count in counts.items() if count]
            if state["pending_erasures"]:
                short.append(f"{plural(state['pending_erasures'], 'erasure')} pending")
            if short or row["last_error"]:
                why = f" ({state['last_error']})" if state["last_error"] else ""
                yield f"{row['name']} has {' and '.join(short) or 'something left'}{why}"


def _entry(destination: Destination) -> tuple[str, str, str]:
    address = destination.endpoint.address
    return destination.kind, address.fingerprint, address.name
