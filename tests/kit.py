"""Write events by hand, and read them back through the store."""

import itertools
import json
import time

from agenteye._base.clock import format_timestamp
from agenteye._model.filters import Filters
from agenteye._model.rows import as_dict
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.queries.sessions import list_sessions
from agenteye._store.queries.spans import session_tree

MINUTE, HOUR, DAY = 60, 3600, 86400
START = int(time.time()) - 3 * DAY
NOW = 3 * DAY  # In seconds after START, like every time here.

_numbers = itertools.count()


def event(at, type_, *, session="s", agent="a", environment="dev", **fields):
    timestamp = format_timestamp(START * 10**6 + round(at * 10**6))
    envelope = {"timestamp": timestamp, "session_id": session, "agent_id": agent, "type": type_}
    return envelope | {"environment": environment} | fields


def turn(start, end, outcome="success", goal=None, parent_id=None, **fields):
    given = {name: value for name, value in {"goal": goal, "parent_id": parent_id}.items() if value}
    return [
        event(start, "agent_start", **given, **fields),
        event(end, "agent_end", outcome=outcome, **fields),
    ]


def tool(start, end, name="search", call="call_1", result=None, **fields):
    ids = {"tool_name": name, "tool_call_id": call}
    return [
        event(start, "tool_use", **ids, **fields),
        event(end, "tool_result", **ids, **(result or {}), **fields),
    ]


def model(start, end, name="gpt-4o", usage=None, **fields):
    usage = {"input_tokens": 1000, "output_tokens": 100} if usage is None else usage
    return [
        event(start, "model_request", model=name, **fields),
        event(end, "model_response", **usage, **fields),
    ]


def jsonl(events):
    return "".join(json.dumps(each) + "\n" for each in events).encode()


def spool(home, events):
    """Publish one file of events, or of raw bytes."""
    path = home / "events" / f"event-{next(_numbers):08}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".tmp").write_bytes(events if isinstance(events, bytes) else jsonl(events))
    return path.with_suffix(".tmp").rename(path)


def indexed(home, *files):
    """The open store, after indexing each list of events as a file of its own."""
    store = Store(home)
    indexer = Indexer(store)
    indexer.refresh()
    for events in files:
        spool(home, events)
        indexer.refresh()
    return store


def session(home, *files):
    with indexed(home, *files) as store:
        (only,) = list_sessions(store, Filters())
        return as_dict(only)


def tree(home, *files, session_id="s"):
    with indexed(home, *files) as store:
        return [
            as_dict(span) | {"start": span.start, "end": span.end} for span in session_tree(store, session_id)
        ]


def has(row, **expected):
    row = row if isinstance(row, dict) else as_dict(row)
    assert {name: row[name] for name in expected} == expected
