"""What differs between Unix and Windows. Both modules have the same names, which `unix.py` explains."""

import sys

if sys.platform == "win32":
    from agenteye._base.platforms import windows as system
else:
    from agenteye._base.platforms import unix as system

__all__ = ["system"]
