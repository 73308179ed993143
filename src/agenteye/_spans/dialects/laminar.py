"""Laminar's SDKs, where the outermost observed function is the run."""

from collections.abc import Collection

from agenteye._spans.dialects.dialect import Dialect


class Laminar(Dialect):
    outermost_is_run = True

    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "lmnr.tracer"
