"""The command that erases sessions for good."""

from typing import Annotated

import typer
from typer import Option

from agenteye._base.clock import format_timestamp
from agenteye._base.errors import UserError
from agenteye._base.inert import printable
from agenteye._base.wording import one_line, plural
from agenteye._cli.commands.maintenance import Yes, confirm
from agenteye._cli.options import Home
from agenteye._cli.reading import store_to_delete_from
from agenteye._store.database import Store
from agenteye._store.destinations import changes, cursors
from agenteye._store.retention.erasure import erasing, selecting
from agenteye._store.retention.erasure.erasing import StoredSession
from agenteye._store.retention.erasure.selecting import Selection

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
            # Pruning may have left something. Broken lines that hold the value go only with consent.
            for sentence in erasing.erase(store, selection if yes else Selection({})).left:
                _say(f"Not cleaned: {sentence}.")
            raise UserError(
                f"No session in {store.base_dir} matches. Only what earlier deletions had left was cleaned."
            )

        if selection.sessions:
            _name_destinations(
                store, [each.key for each in stored.values()], are_all=len(stored) == len(selection.sessions)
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


def _show(selection: Selection, stored: dict[str, StoredSession]) -> None:
    if selection.sessions:
        events = plural(sum(session.events for session in stored.values()), "stored event")
        _say(f"Selected {plural(len(selection.sessions), 'session')} with {events}:")
    for id_ in selection.sessions[:_MOST_SHOWN]:
        _say(f"  {one_line(id_)}  ({_description(stored.get(id_))})")
    if len(selection.sessions) > _MOST_SHOWN:
        _say(f"  and {len(selection.sessions) - _MOST_SHOWN:,} more")
    if selection.of_others:
        _say(
            f"Left out {plural(len(selection.of_others), 'session')} where only some steps have that value."
            f" To erase those too, pass them to --session: {','.join(selection.of_others)}"
        )
    if selection.scorers:
        _say(
            f"Left out {plural(len(selection.scorers), 'session')} that scored these, and so may quote them."
            f" To erase those too, pass them to --session: {','.join(selection.scorers)}"
        )
    for id_ in selection.erased:
        _say(f"The session {id_!r} has been erased already.")
    for id_ in selection.unknown:
        _say(f"There is no session {id_!r}.")


def _description(session: StoredSession | None) -> str:
    if session is None:
        return "not in the store"
    if not session.events:
        return "only scores"
    parts = [
        session.status,
        plural(session.events, "event"),
        f"until {format_timestamp(session.last_at)[:19]}Z",
    ]
    if session.user_ids:
        parts.append(f"user_id {one_line(' and '.join(session.user_ids), 80)}")
    return ", ".join(parts)


def _name_destinations(store: Store, keys: list[int], *, are_all: bool) -> None:
    """Name the destinations that may hold a copy. That is known only for the stored sessions, in `keys`."""
    recipients = cursors.recipients(store, keys)
    for destination in cursors.known(store):
        name = destination["name"]
        if destination["kind"] == changes.KIND:
            _say(f"Queued the deletion from {name}, which the collector carries out. See `agenteye status`.")
        elif name in recipients:
            _say(f"Already sent to {name}, which keeps its own copy.")
        elif not are_all:
            _say(f"What is no longer stored may have been sent to {name}.")


def _say(text: str) -> None:
    print(printable(text), flush=True)
