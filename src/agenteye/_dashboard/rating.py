"""Record a reader's rating of a turn, which is the only thing that the dashboard writes."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from agenteye._base.clock import format_timestamp, now
from agenteye._base.errors import UserError
from agenteye._dashboard.captions import RATING
from agenteye._explorer import Explorer
from agenteye._record.line import encode_line
from agenteye._record.spool.folder import Folder, new_stem

MAX_BODY_BYTES = 64 * 1024


class Rating(NamedTuple):
    session_id: str
    span_id: str  # Of the turn.
    is_good: bool | None  # None takes the rating back.
    note: str


async def rate(base_dir: Path, request: Request) -> Response:
    """Answers 204 once the rating is on disk, and otherwise with the reason in plain text."""
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
        return PlainTextResponse(f"A rating may have up to {MAX_BODY_BYTES:,} bytes.", 413)
    try:
        rating = _parse(await request.body())
        await run_in_threadpool(_record, base_dir, rating, request.state.key.name)
    except UserError as error:
        return PlainTextResponse(str(error), 400)
    except OSError as error:
        return PlainTextResponse(f"The rating could not be saved: {error.strerror}.", 503)
    return Response(status_code=204)


def _parse(body: bytes) -> Rating:
    with suppress(orjson.JSONDecodeError):
        match orjson.loads(body):
            case {"session_id": str(session), "span_id": str(turn), "value": value, "note": str(note)}:
                if isinstance(value, bool | None):
                    return Rating(session, turn, value, "" if value is None else note.strip())
    raise UserError("A rating is JSON with session_id, span_id, value (true, false or null) and note.")


def _record(base_dir: Path, rating: Rating, source: str) -> None:
    """As a file in the spool. This process's recorder may be off, or may write to another folder."""
    with Explorer(base_dir, live=False) as reader:
        step = reader.find.step(rating.session_id, rating.span_id)
        if step is None:
            raise UserError("That turn is no longer stored.")
        event = {
            "timestamp": format_timestamp(now()),
            "session_id": step.session_id,
            "agent_id": step.agent_id,
            "type": "score",
            "environment": step.environment,
            "name": RATING,
            "value": rating.is_good,
            "better": "higher",
            "source": source,
            "span_id": reader.find.score_target(step.session_id, step.id),
        }
        if rating.note:
            event["comment"] = rating.note
        Folder(str(base_dir / "events"), 0o600).publish(new_stem(None), [encode_line(event)])
        with suppress(UserError):  # It is safe already, and the watcher will take it in when it can.
            reader.refresh()
