"""Forks by hand, and through multiprocessing in each of its ways."""

import multiprocessing
import os


def square(n: int) -> int:
    return n * n


def fork() -> None:
    pid = os.fork()
    if pid:
        print("the child's status is", os.waitpid(pid, 0)[1], flush=True)
        for method in multiprocessing.get_all_start_methods():
            with multiprocessing.get_context(method).Pool(2) as pool:
                print(method, pool.map(square, range(5)), sorted(os.listdir()), flush=True)
    else:
        square(2)


if __name__ == "__main__":
    fork()
