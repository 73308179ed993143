"""Tell what `prune` will do, and what it did."""

import shlex

from agenteye._base.inert import printable
from agenteye._base.wording import plural, size_text
from agenteye._store.database import Store
from agenteye._store.retention.pruning import Pruned
from agenteye._store.retention.spool_search import files_with_pruned_events


def question(plan: Pruned, *, is_a_guess: bool) -> str:
    parts = [f"{plural(plan.sessions, 'session')} with {plural(plan.events, 'event')}"] * bool(plan.sessions)
    return f"Delete {'about ' * (is_a_guess and bool(parts))}{', and '.join(parts + _old_steps(plan))}?"


def report(store: Store, done: Pruned, size_before: int, max_size: int | None) -> None:
    if done.sessions or done.trimmed:
        parts = [plural(done.sessions, "session")] * bool(done.sessions) + _old_steps(done)
        sizes = f"from {size_text(size_before)} to {size_text(store.size())}"
        print(f"Deleted {' and '.join(parts)} with {plural(done.events, 'event')}. The store went {sizes}.")
    else:
        print("Nothing to delete.")
    for spared, reason in (done.waiting, "an open wait"), (done.undelivered, "undelivered events"):
        if spared:
            print(f"Spared {plural(len(spared), 'session')} with {reason}; --force deletes those too.")
    for loss in done.losses:
        print(printable(loss))
    if done.is_log_in_use:
        print(
            "Another program is still reading the store, so what was deleted is on the disk until that ends."
        )
    elif max_size is not None and store.size() > max_size and not (done.waiting or done.undelivered):
        print(
            f"The store stays over {size_text(max_size)}. Beside the newest events it holds its own tables,"
            " and a list of the spool's files."
        )
    files = files_with_pruned_events(store) if done.sessions or done.trimmed else 0
    if files:
        home = printable(shlex.quote(str(store.base_dir)))
        print(
            f"Copies are still in {plural(files, 'spool file')}, which will not be indexed again."
            " To clear the spool, run your collector or, if you ship nothing,"
            f" `agenteye collect --local --once --home {home}`."
        )


def _old_steps(pruned: Pruned) -> list[str]:
    return [f"the old steps of {plural(len(pruned.trimmed), 'long session')}"] if pruned.trimmed else []
