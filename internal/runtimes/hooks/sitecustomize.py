"""Has Python name its functions for perf. PYTHONPERFSUPPORT would too, but it
turns Python's JIT off, which this call never does. Any Python must parse this file."""

import os
import sys

try:
    sys.activate_stack_trampoline("perf")
except (AttributeError, ValueError):
    pass

# Step aside for the sitecustomize that this one hides.
_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != _here]
_self = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError as error:
    sys.modules["sitecustomize"] = _self
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
