"""The workload for numba, if the first argument says so, or else for Python's JIT."""

import sys
import time


def hot(s: int) -> int:
    for i in range(1000000):
        s = (s * 31 + i) ^ (s >> 7)
        s &= 0xFFFF
    return s


if sys.argv[1] == "numba":
    import numba

    hot = numba.njit(hot)

hot(0)
print("ready", flush=True)
end = time.process_time() + int(sys.argv[-1]) / 1000
while time.process_time() < end:
    hot(1)
