"""Sampling through `perf_event_open`: the software CPU clock, user space only.

That needs neither root nor hardware counters. The kernel lets new threads inherit an event that has
a ring buffer only if it is tied to one CPU, so there is an event for each thread and CPU, and a ring
for each CPU. Where so many descriptors are not allowed, each thread gets one event and one ring, and
new threads are looked for at each collection.
"""

import ctypes
import mmap
import os
import platform
import struct
import time
from pathlib import Path

from opblame.runtime.sampler.base import Mapping, Sampler, Unavailable, threads_of

_SYSCALL = {"x86_64": 298, "aarch64": 241}
_TYPE_SOFTWARE, _CPU_CLOCK = 1, 0
_SAMPLE_IP_TID_TIME = 0b111
_INHERIT, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 1, 1 << 5, 1 << 6
_MMAP, _SAMPLE_ID_ALL, _USE_CLOCK = 1 << 8, 1 << 18, 1 << 25
_CLOSE_ON_EXEC, _SET_OUTPUT = 8, 0x2405
_RECORD_MMAP, _RECORD_LOST, _RECORD_SAMPLE = 1, 2, 9
_ATTR_SIZE, _CLOCK_OFFSET, _HEAD_OFFSET, _TAIL_OFFSET = 112, 92, 1024, 1032
_RING_BYTES = 128 << 10
"""Four seconds of one CPU's samples, and well under what a user may lock by default."""
_THREAD_RING_BYTES = max(32 << 10, mmap.PAGESIZE)
_ANY_CPU = -1
_SPARE_DESCRIPTORS = 16


def _make_room_for(count: int) -> bool:
    """Raises the soft limit on open files, often 1,024, and says whether `count` more fit."""
    import resource  # Windows has no such module.

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = len(list(Path("/proc/self/fd").iterdir())) + count + _SPARE_DESCRIPTORS
    if needed > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed, hard), hard))
    return needed <= hard


def _open(thread: int, cpu: int, rate: int) -> int:
    flags = _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR | _MMAP | _SAMPLE_ID_ALL | _USE_CLOCK
    if cpu != _ANY_CPU:
        flags |= _INHERIT
    attr = ctypes.create_string_buffer(_ATTR_SIZE)
    fields = (_TYPE_SOFTWARE, _ATTR_SIZE, _CPU_CLOCK, 10**9 // rate, _SAMPLE_IP_TID_TIME, 0, flags)
    struct.pack_into("IIQQQQQ", attr, 0, *fields)
    struct.pack_into("i", attr, _CLOCK_OFFSET, time.CLOCK_MONOTONIC)
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    arguments = map(ctypes.c_long, (thread, cpu, -1, _CLOSE_ON_EXEC))
    descriptor: int = syscall(ctypes.c_long(_SYSCALL[platform.machine()]), attr, *arguments)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class PerfSampler(Sampler):
    name = "perf_event_open"
    rate = 997
    pause = 0.05

    def __init__(self) -> None:
        super().__init__()
        self._descriptors: list[int] = []
        self._rings: list[mmap.mmap] = []
        self._watched = 0
        """The process whose new threads we must look for, since they inherit no event; or 0."""
        self._seen: set[int] = set()

    @classmethod
    def probe(cls) -> None:
        try:
            descriptor = _open(0, min(os.sched_getaffinity(0)), cls.rate)
            try:
                mmap.mmap(descriptor, mmap.PAGESIZE + _RING_BYTES).close()
            finally:
                os.close(descriptor)
        except OSError as error:
            raise Unavailable(f"perf_event_open is refused ({error.strerror})") from error

    def attach(self, pid: int) -> None:
        self._read_maps(pid, 0)
        threads = threads_of(pid)
        # Not only the CPUs that we may use: a runtime can pin its threads to others.
        cpus = sorted(os.sched_getaffinity(0) | set(range(os.cpu_count() or 1)))
        # Python's mmap holds a descriptor of its own for each ring.
        if _make_room_for((len(threads) + 1) * len(cpus)):
            for cpu in cpus:
                self._open_ring(threads, cpu)
        else:
            self._watched, self._seen = pid, set()
            self._open_new_threads()

    def _open_ring(self, threads: list[int], cpu: int) -> None:
        """Opens an event for each thread, all of which write into one ring."""
        import fcntl  # Windows has no such module, and must be able to import this one.

        ring_bytes = _THREAD_RING_BYTES if cpu == _ANY_CPU else _RING_BYTES
        first = len(self._descriptors)
        for thread in threads:
            try:
                self._descriptors.append(_open(thread, cpu, self.rate))
                if len(self._descriptors) == first + 1:
                    self._rings.append(mmap.mmap(self._descriptors[first], mmap.PAGESIZE + ring_bytes))
                else:
                    fcntl.ioctl(self._descriptors[-1], _SET_OUTPUT, self._descriptors[first])
            except ProcessLookupError:
                continue  # The thread has ended.
            except OSError as error:
                if cpu == _ANY_CPU or cpu in os.sched_getaffinity(0):
                    self.failure = f"perf_event_open failed for a thread ({error.strerror})"
                return

    def _open_new_threads(self) -> None:
        for thread in set(threads_of(self._watched)) - self._seen:
            self._seen.add(thread)
            self._open_ring([thread], _ANY_CPU)

    def collect(self) -> None:
        if self._watched:
            self._open_new_threads()
        for ring in self._rings:
            head, tail = struct.unpack_from("QQ", ring, _HEAD_OFFSET)
            start = mmap.PAGESIZE + tail % (len(ring) - mmap.PAGESIZE)
            data = ring[start : start + head - tail]
            data += ring[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(data)]
            struct.pack_into("Q", ring, _TAIL_OFFSET, head)
            self._parse(data)

    def detach(self) -> None:
        self._watched = 0
        self.collect()
        while self._rings:
            self._rings.pop().close()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _parse(self, data: bytes) -> None:
        position = 0
        while position < len(data):
            kind, _, size = struct.unpack_from("IHH", data, position)
            body = data[position + 8 : position + size]
            position += size
            if kind == _RECORD_SAMPLE:
                address, _, thread, when = struct.unpack("QIIQ", body)
                self._raw.append((when, thread, address))
            elif kind == _RECORD_MMAP:
                start, length, offset = struct.unpack_from("QQQ", body, 8)
                file = os.fsdecode(body[32:].partition(b"\0")[0]).removesuffix(" (deleted)")
                (when,) = struct.unpack("Q", body[-8:])
                self._mappings.append((when, Mapping(start, start + length, offset, file)))
            elif kind == _RECORD_LOST:
                self.lost += struct.unpack_from("Q", body, 8)[0]
