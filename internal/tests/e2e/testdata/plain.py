"""A tiny x86-64 JIT that speaks to perfspewd over the plain socket, with no ring.

It is written from docs/protocol.md alone, so it tests that page too.
Each line on stdin is a command, answered with one line on stdout:

    open                   connect to $PERFSPEW_SOCKET and allocate code memory
    load SLOT NAME SOURCE  write a spin loop into a slot and announce it
    run SLOT MS            call it for MS milliseconds; answers ADDRESS START END
    move FROM TO           copy it to another slot and announce that
    flush                  wait until the daemon has written everything
    pid                    answers the process id

The other commands answer 0. START and END are CLOCK_MONOTONIC nanoseconds.
"""

import ctypes
import mmap
import os
import socket
import struct
import sys
import time

VERSION, X86_64 = 1, 62
HELLO, LOAD, MOVE, FLUSH = 1, 2, 3, 5
WELCOME, FLUSHED, ERROR = 64, 66, 67
NAME, CODE, FILE, LINES = 1, 2, 3, 4
HEADER = struct.Struct("<IHH")

SLOT_SIZE = 4096
# 80 nops; loop: dec rdi; jnz loop; ret; then int3 padding.
SPIN = (b"\x90" * 80 + b"\x48\xff\xcf\x75\xfb\xc3").ljust(128, b"\xcc")
SPIN_LINES = ((0, 1), (80, 7), (85, 9))

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_ssize_t
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]


def map_private(size: int, prot: int, fd: int = -1) -> int:
    """Map fd, or anonymous memory, for the life of the process; return the address."""
    flags = mmap.MAP_PRIVATE | (mmap.MAP_ANONYMOUS if fd < 0 else 0)
    address: int = libc.mmap(None, size, prot, flags, fd, 0)
    if address == -1:
        errno = ctypes.get_errno()
        raise OSError(errno, f"mmap: {os.strerror(errno)}")
    return address


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def frame(kind: int, body: bytes = b"") -> bytes:
    """Encode a frame or a section; they have the same header."""
    return HEADER.pack(HEADER.size + len(body), kind, 0) + body


class Jit:
    def __init__(self, path: str) -> None:
        self.sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self.sock.connect(path)
        self.sock.sendall(frame(HELLO, struct.pack("<II", VERSION, X86_64)))
        for fd in self.wait_for(WELCOME):
            # perf finds the dump through this mapping, which must precede the code's.
            map_private(mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC, fd)
            os.close(fd)
        self.base = map_private(1 << 20, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)

    def read(self, size: int, fds: list[int]) -> bytes:
        """Read exactly size bytes, adding the descriptors that come with them to fds."""
        data = b""
        while len(data) < size:
            chunk, received, _, _ = socket.recv_fds(self.sock, size - len(data), 2)
            if not chunk:
                raise ConnectionError("the daemon closed the connection")
            data += chunk
            fds += received
        return data

    def wait_for(self, wanted: int) -> list[int]:
        """Skip to the next frame of the wanted type and return its descriptors."""
        while True:
            fds: list[int] = []
            size, kind, _ = HEADER.unpack(self.read(HEADER.size, fds))
            body = self.read(size - HEADER.size, fds)
            if kind == wanted:
                return fds
            if kind == ERROR:
                raise RuntimeError(f"perfspewd: {body.decode(errors='replace')}")

    def address(self, slot: int) -> int:
        return self.base + slot * SLOT_SIZE

    def load(self, slot: int, name: str, source: str) -> None:
        address = self.address(slot)
        ctypes.memmove(address, SPIN, len(SPIN))
        lines = b"".join(struct.pack("<III", offset, line, 0) for offset, line in SPIN_LINES)
        body = (
            struct.pack("<QQI", now(), address, len(SPIN))
            + frame(NAME, name.encode())
            + frame(CODE, SPIN)
            + frame(FILE, source.encode())
            + frame(LINES, lines)
        )
        self.sock.sendall(frame(LOAD, body))

    def run(self, slot: int, ms: int) -> str:
        address = self.address(slot)
        spin = ctypes.CFUNCTYPE(None, ctypes.c_uint64)(address)
        start = now()
        end = time.process_time() + ms / 1000
        while time.process_time() < end:
            spin(1_000_000)
        return f"{address} {start} {now()}"

    def move(self, old_slot: int, new_slot: int) -> None:
        old, new = self.address(old_slot), self.address(new_slot)
        ctypes.memmove(new, old, len(SPIN))
        self.sock.sendall(frame(MOVE, struct.pack("<QQQ", now(), old, new)))

    def flush(self) -> None:
        self.sock.sendall(frame(FLUSH))
        self.wait_for(FLUSHED)


def main() -> None:
    jit: Jit | None = None
    for line in sys.stdin:
        answer = "0"
        match line.split():
            case ["open"]:
                jit = Jit(os.environ["PERFSPEW_SOCKET"])
            case ["load", slot, name, source] if jit:
                jit.load(int(slot), name, source)
            case ["run", slot, ms] if jit:
                answer = jit.run(int(slot), int(ms))
            case ["move", old, new] if jit:
                jit.move(int(old), int(new))
            case ["flush"] if jit:
                jit.flush()
            case ["pid"]:
                answer = str(os.getpid())
            case _:
                sys.exit(f"unknown command, or one before open: {line.strip()!r}")
        print(answer, flush=True)


if __name__ == "__main__":
    main()
