"""Has Python name its functions for perf. PYTHONPERFSUPPORT would too, but it
turns Python's JIT off, which this call never does. Any Python must parse this
file, so its types are in comments."""

import os
import sys

_DUMPS = os.environ.get("PERFSPEW_DUMPS", "/tmp")

# Trampolines put each call on the C stack, which every release lets grow this deep.
_SAFE_DEPTH = 3000
_BYTES_PER_CALL = 1024


def _stop(reason):  # type: (str) -> None
    """Takes the trampolines away for good: starting them again can crash Python."""
    if sys.is_stack_trampoline_active():
        sys.deactivate_stack_trampoline()
        try:
            os.close(os.open(os.path.join(_DUMPS, "python-" + reason), os.O_CREAT | os.O_EXCL, 0o600))
        except OSError:
            pass


def _descend(depth):  # type: (int) -> None
    if depth:
        _descend(depth - 1)


def _start():  # type: () -> None
    import _thread
    import resource

    set_limit, set_stack = sys.setrecursionlimit, _thread.stack_size
    stacks = [resource.getrlimit(resource.RLIMIT_STACK)[0]]

    def check():  # type: () -> None
        limit = sys.getrecursionlimit()
        if limit > _SAFE_DEPTH or any(0 < size < limit * _BYTES_PER_CALL for size in stacks):
            _stop("recursion")

    def setrecursionlimit(limit):  # type: (int) -> None
        set_limit(limit)
        check()

    def stack_size(size=0):  # type: (int) -> int
        old = set_stack(size)
        stacks[1:] = [size]
        check()
        return old

    sys.activate_stack_trampoline("perf")
    sys.setrecursionlimit, _thread.stack_size = setrecursionlimit, stack_size
    if "threading" in sys.modules:
        sys.modules["threading"].stack_size = stack_size
    check()
    try:
        if sys.is_stack_trampoline_active():
            _descend(900)  # Early releases of 3.12 allow fewer C calls than the default limit.
    except RecursionError:
        _stop("recursion")
    # These free a child's trampolines while it runs them (CPython's gh-144766 and gh-149156).
    if (3, 13, 12) <= sys.version_info < (3, 13, 14) or (3, 14, 3) <= sys.version_info < (3, 14, 6):
        os.register_at_fork(before=lambda: _stop("fork"))


try:
    # The folder is gone once the recording has ended.
    if os.path.isdir(_DUMPS) and not sys.is_stack_trampoline_active():
        _start()
except (AttributeError, ImportError, ValueError):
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
