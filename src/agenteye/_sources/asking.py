"""What makes a reader's method a query."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from agenteye._sources.folder import Folder
from agenteye._store.database import Store

_P = ParamSpec("_P")
_Answer = TypeVar("_Answer")
_Subject = TypeVar("_Subject", bound="Subject")


class Subject:
    """Some queries that belong together."""

    def __init__(self, source: Folder) -> None:
        self._source = source

    @property
    def _store(self) -> Store:
        """Only for use inside a query."""
        return self._source.store


def query(
    method: Callable[Concatenate[_Subject, _P], _Answer],
) -> Callable[Concatenate[_Subject, _P], _Answer]:
    """Give a method the store to itself, up to date, and with its faults explained.

    It takes plain values, and returns those, dataclasses or named tuples, as its annotation says.
    If it returns an iterator, that must keep no cursor open between two rows.
    """

    @functools.wraps(method)
    def ask(subject: _Subject, /, *arguments: _P.args, **keywords: _P.kwargs) -> _Answer:
        answer: _Answer = subject._source.answer(lambda: method(subject, *arguments, **keywords))
        return answer

    return ask


def query_of(
    function: Callable[Concatenate[Store, _P], _Answer],
) -> Callable[Concatenate[Subject, _P], _Answer]:
    """The query that only hands the store to a function."""

    @functools.wraps(function)
    def method(subject: Subject, /, *arguments: _P.args, **keywords: _P.kwargs) -> _Answer:
        return function(subject._store, *arguments, **keywords)

    return query(method)
