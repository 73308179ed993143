"""The list of turns, with a panel in which to read one and rate it."""

from starlette.responses import RedirectResponse, Response

from agenteye._dashboard.address import Address, session_link
from agenteye._dashboard.pages.columns import extra_columns
from agenteye._dashboard.pages.page import NotFound, Page, filter_choices, ordering, window
from agenteye._explorer import Explorer


def turns(reader: Explorer, address: Address) -> Page | Response:
    rows = reader.turns(whole_text=False, **ordering(address), **window(address), **address.filters)
    if address.get("open"):  # A link that means one turn, and shows the list only if there are several.
        only = session_link(rows[0].session_id, rows[0].id) if len(rows) == 1 else None
        return RedirectResponse(only or address.but(open=None), 303)
    return Page(
        "turns.html",
        turns=rows,
        columns=extra_columns(reader, address, rows),
        choices=filter_choices(reader, address),
    )


def panel(reader: Explorer, address: Address) -> Page | None:
    turn_id = address.number("turn")
    if turn_id is None:
        return None
    turn = reader.find.turn(turn_id)
    if turn is None:
        raise NotFound(f"There is no turn {turn_id}. It may have been pruned.")
    scores = [score for score in reader.iter_scores(session=turn.session_id) if score.turn_id == turn_id]
    return Page("parts/turn.html", turn=turn, scores=scores)
