"""The command that erases sessions for good."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from agenteye._base.errors import UserError
from agenteye._base.wording import one_line, plural
from agenteye._cli.maintenance import Yes, confirm
from agenteye._cli.options import Home
from agenteye._cli.text import printable

if TYPE_CHECKING:
    from agenteye._store.database import Store
    from agenteye._store.erasure.selecting import Selection

_MOST_SHOWN = 20


def erase(
    session: Annotated[list[str] | None, Option(metavar="LIST", help="These sessions, by whole ids.")] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="FIELD=VALUE", help="The sessions whose own field has a value, like user_id=u-17."),
    ] = None,
    yes: Yes = False,
    home: Home = None,
) -> None:
    """Remove sessions from the store and the spool for good, and refuse them if they come again."""
    from agenteye._cli.reading import store_to_delete_from
    from agenteye._store.erasure import erasing, selecting

    if not (session or where):
        raise UserError("Say what to erase: --session ID, or --where user_id=VALUE.")
    wanted = selecting.parse_wanted(where or [])
    with store_to_delete_from(home) as store:
        erasing.show_held_spans(store)
        selection = selecting.select(store, session or [], wanted)
        stored = erasing.stored_sessions(store, selection)
        _show(selection, stored)
        if selection.sessions and not yes:
            confirm(f"Erase {plural(len(selection.sessions), 'session')} for good?", "erased")
        elif not (selection.sessions or erasing.is_unfinished(store)):
            raise UserError(f"No session in {store.base_dir} matches, so nothing was erased.")

        if selection.sessions:
            _name_destinations(
                store, [row["key"] for row in stored], are_all=len(stored) == len(selection.sessions)
            )
        erased = erasing.erase(store, selection)

        what = plural(len(selection.sessions), "session") if selection.sessions else "what was left earlier"
        files, lines = (
            plural(erased.spool_files, "spool file"),
            plural(erased.rejected_lines, "rejected line"),
        )
        _say(f"Erased {what}, cleaned {files} and deleted {lines}.")
        for sentence in erased.left:
            _say(f"Not cleaned: {sentence}.")
        if erased.left:
            _say("Run this command again once that has changed.")
    if erased.left or selection.unknown:
        raise typer.Exit(1)


def _show(selection: Selection, stored: list[dict[str, Any]]) -> None:
    described = {
        row[
            "session_id"
        ]: f"{row['status']}, {plural(row['events'], 'event')}, until {row['last_event_at'][:19]}Z"
        for row in stored
        if row["events"]
    }
    scored = {row["session_id"] for row in stored}
    if selection.sessions:
        events = plural(sum(row["events"] for row in stored), "stored event")
        _say(f"Selected {plural(len(selection.sessions), 'session')} with {events}:")
    for id_ in selection.sessions[:_MOST_SHOWN]:
        state = described.get(id_) or ("only scores" if id_ in scored else "not in the store")
        _say(f"  {one_line(id_)}  ({state})")
    if len(selection.sessions) > _MOST_SHOWN:
        _say(f"  and {len(selection.sessions) - _MOST_SHOWN:,} more")
    if selection.of_others:
        _say(
            f"Left out {plural(len(selection.of_others), 'session')} where only some steps have that value."
            f" To erase those too, pass them to --session: {','.join(selection.of_others)}"
        )
    for id_ in selection.erased:
        _say(f"The session {id_!r} has been erased already.")
    for id_ in selection.unknown:
        _say(f"There is no session {id_!r}.")


def _name_destinations(store: Store, keys: list[int], *, are_all: bool) -> None:
    """Who has had a session is known only if it is still stored. `keys` are those that are."""
    from agenteye._store import changes, delivery

    recipients = delivery.recipients(store, keys)
    for destination in delivery.known(store):
        name = destination["name"]
        if destination["kind"] == changes.KIND:
            _say(f"Queued the deletion from {name}, which the collector carries out.")
        elif name in recipients:
            _say(f"Already sent to {name}, which keeps its own copy.")
        elif not are_all:
            _say(f"What is no longer stored may have been sent to {name}.")


def _say(text: str) -> None:
    print(printable(text), flush=True)
