"""What makes a reader's method a query, which a folder or a server answers alike."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from agenteye._record import settings
from agenteye._sources.address import default_server
from agenteye._sources.folder import Folder
from agenteye._store.database import Store

if TYPE_CHECKING:
    from agenteye._sources.server import Server

_P = ParamSpec("_P")
_Answer = TypeVar("_Answer")
_Subject = TypeVar("_Subject", bound="Subject")

# Those of the modules that have been imported, by their names in the server's API.
QUERIES: dict[str, Callable[..., Any]] = {}


def source_at(location: str | os.PathLike[str] | None, key: str | None, *, live: bool) -> "Folder | Server":
    """Without a location: the folder that was configured, or $AGENTEYE_SERVER, or the usual folder."""
    if location is None:
        location = settings.named.get("base_dir") or default_server() or None
    if isinstance(location, str) and "://" in location:
        from agenteye._sources.server import Server  # HTTP and TLS are slow to import.

        return Server(location, key)
    if key is not None:
        raise ValueError("A key is for a server. Give its URL, like https://eye.example.com.")
    return Folder(settings.resolve_base_dir(location), live=live)


class Subject:
    """Some queries that belong together."""

    def __init__(self, source: "Folder | Server") -> None:
        self._source = source

    @property
    def _store(self) -> Store:
        """Only for use inside a query."""
        assert isinstance(self._source, Folder)
        return self._source.store


def query(
    method: Callable[Concatenate[_Subject, _P], _Answer],
) -> Callable[Concatenate[_Subject, _P], _Answer]:
    """Run a method, or a function of a reader, where the store is. Any holder of a read key may call it.

    It has the store to itself, up to date. It takes plain values, and returns those, dataclasses or named
    tuples, as its annotation says. If it returns an iterator, that keeps no cursor open between two rows.
    """
    owner, _, name = method.__qualname__.rpartition(".")
    name = name.removeprefix("iter_")
    if owner != "Reader":
        name = f"{(owner or method.__module__.rpartition('.')[2]).lower()}.{name}"

    @functools.wraps(method)
    def ask(subject: _Subject, /, *arguments: _P.args, **keywords: _P.kwargs) -> Any:
        source = subject._source
        if isinstance(source, Folder):
            return source.answer(lambda: method(subject, *arguments, **keywords))
        return source.ask(name, method, arguments, keywords)

    QUERIES[name] = ask
    return ask


def query_of(
    function: Callable[Concatenate[Store, _P], _Answer],
) -> Callable[Concatenate[Subject, _P], _Answer]:
    """The query that only hands the store to a function."""

    @functools.wraps(function)
    def method(subject: Subject, /, *arguments: _P.args, **keywords: _P.kwargs) -> _Answer:
        return function(subject._store, *arguments, **keywords)

    return query(method)
