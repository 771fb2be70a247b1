"""Times loops of machine code on several threads. It runs as a worker, where a fault does no harm."""

import ctypes
import mmap
import runpy
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_LOOP = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
_MIN_BURSTS = 3


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Probe:
    """Holds the memory that the loops go through."""

    def __init__(self) -> None:
        self._data = mmap.mmap(-1, mmap.PAGESIZE)

    def allocate(self, size: int) -> None:
        """Makes room for the largest working set. Pages that were never written would all be one."""
        self._data = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        if Path("/sys/kernel/mm/transparent_hugepage").exists():
            self._data.madvise(mmap.MADV_HUGEPAGE)
        ctypes.memset(_address(self._data), 1, size)

    def rate(self, code: str, size: int, repeats: int, threads: int, seconds: float) -> float:
        """Returns the repeats per second of all threads, each of which has `size` bytes of its own.

        Each thread counts with its best burst, since a busy machine still leaves a short one undisturbed.
        """
        executable = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        executable.write(bytes.fromhex(code))
        loop = _LOOP(_address(executable))
        all_started = threading.Barrier(threads)
        bursts: list[list[float]] = [[] for _ in range(threads)]
        has_ended = threading.Event()

        def run_bursts(thread: int) -> None:
            address = _address(self._data) + thread * size
            all_started.wait()
            end = time.perf_counter() + seconds
            while not has_ended.is_set():
                start = time.perf_counter()
                loop(address, size, repeats)
                now = time.perf_counter()
                if not has_ended.is_set():  # Otherwise it had a part of the machine to itself.
                    bursts[thread].append(now - start)
                if now > end and min(map(len, bursts)) >= _MIN_BURSTS:
                    has_ended.set()

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run_bursts, range(threads)))
        return sum(repeats / min(times) for times in bursts)


if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).parents[1] / "host" / "server.py"))["serve"](Probe())
