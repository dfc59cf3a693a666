"""Recurses as deep as Python allows: on the main thread, or on one with a small stack."""

import sys
import threading


def depth(n: int) -> int:
    return 1 + depth(n - 1) if n else 0


if sys.argv[1:] == ["thread"]:
    threading.stack_size(128 << 10)
    thread = threading.Thread(target=lambda: print(depth(900)))
    thread.start()
    thread.join()
else:
    print(depth(900))
    sys.setrecursionlimit(10**6)
    print(depth(50_000))
