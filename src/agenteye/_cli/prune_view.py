"""Tell what `prune` did."""

import shlex

from agenteye._base.wording import plural, size_text
from agenteye._cli.text import printable
from agenteye._store.database import Store
from agenteye._store.pruning import Selection, files_holding


def amount(selection: Selection) -> str:
    return f"{plural(len(selection.sessions), 'session')} with {plural(selection.events, 'event')}"


def report(store: Store, done: Selection, size_before: int) -> None:
    if done.sessions:
        sizes = f"from {size_text(size_before)} to {size_text(store.size())}"
        print(f"Deleted {amount(done)}. The store went {sizes}.")
    else:
        print("Nothing to delete.")
    for count, reason in (done.waiting, "an open wait"), (done.undelivered, "undelivered events"):
        if count:
            print(f"Spared {plural(count, 'session')} with {reason}; --force deletes those too.")
    if done.sessions and (files := files_holding(store, set(done.sessions.values()))):
        home = printable(shlex.quote(str(store.base_dir)))
        print(
            f"Copies are still in {plural(files, 'spool file')}, which will not be indexed again."
            " To clear the spool, run your collector or, if you ship nothing,"
            f" `agenteye collect --local --once --home {home}`."
        )
