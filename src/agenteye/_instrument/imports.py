"""Act on a module once the app has imported it, without importing it ourselves."""

import sys
from collections.abc import Callable, Collection
from importlib import import_module
from importlib.machinery import ModuleSpec
from itertools import dropwhile
from types import ModuleType
from typing import Any

Action = Callable[[str, ModuleType], object]


class ImportWatcher:
    """A finder that finds nothing itself. It lets the others find a module, and stands by as it loads."""

    def __init__(self, names: Collection[str], action: Action) -> None:
        self._names = names
        self._action = action

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name in self._names:
            if sys.modules.get(name) is not None:
                self._action(name, import_module(name))  # This waits, if another thread is still loading it.

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        # Only those after us: one that is before us may be another watcher, which has asked us in turn.
        for finder in list(dropwhile(lambda finder: finder is not self, sys.meta_path))[1:]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec, self._action)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, spec: ModuleSpec, action: Action) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._action = action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader  # Leave no trace on the module.
        self._loader.exec_module(module)
        self._action(self._spec.name, module)
