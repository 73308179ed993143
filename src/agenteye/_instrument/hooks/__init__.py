"""One file for each private place in a library that we patch. Each has `install(module, patch)`."""

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
Patch = Callable[[type, str, Callable[[Function], Function]], None]  # A class, a method's name, its wrapper.
