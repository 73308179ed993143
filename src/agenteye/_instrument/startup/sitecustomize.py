"""`agenteye run` puts this folder first on PYTHONPATH, so every Python below it starts by running this.

That may be any Python, of any version and environment.
"""

import os
import sys
from importlib import import_module

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _here]

try:
    import_module("agenteye").instrument()
except Exception as error:
    print(f"agenteye: nothing is recorded in {sys.executable}: {error!r}", file=sys.stderr)

# Run the sitecustomize that this one has hidden, if there is one.
_ours = sys.modules.pop(__name__)
try:
    import_module(__name__)
except ImportError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _ours)
