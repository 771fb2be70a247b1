"""Samples through `perf_event_open`, with the software CPU clock and in user space only.

That needs neither root nor hardware counters. The kernel lets new threads inherit an event that has
a ring buffer only if it is bound to one CPU, so there is an event for each thread and CPU, and a ring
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

from opblame.runtime.sampler.hits import (
    STACK_BYTES,
    Mapping,
    RawSample,
    Sampler,
    TimedMapping,
    Unavailable,
    threads_of,
)

_SYSCALL_NUMBERS = {"x86_64": 298, "aarch64": 241}

# These constants and layouts are those of <linux/perf_event.h>.
_PERF_TYPE_SOFTWARE = 1
_PERF_COUNT_SW_CPU_CLOCK = 0
_PERF_SAMPLE_IP_TID_TIME = 0b111
_PERF_SAMPLE_STACK_USER = 1 << 13
_PERF_FLAG_FD_CLOEXEC = 8
_PERF_EVENT_IOC_SET_OUTPUT = 0x2405
_PERF_RECORD_MMAP = 1
_PERF_RECORD_LOST = 2
_PERF_RECORD_SAMPLE = 9
_ANY_CPU = -1
_NO_GROUP = -1
_THIS_THREAD = 0

# `perf_event_attr` starts with type, size, config, sample_period, sample_type, read_format and flags.
_ATTR_START = struct.Struct("IIQQQQQ")
_ATTR_BYTES = 112
_ATTR_STACK_BYTES_OFFSET = 88
_ATTR_CLOCK_ID_OFFSET = 92
_FLAG_INHERIT = 1 << 1
_FLAG_EXCLUDE_KERNEL = 1 << 5
_FLAG_EXCLUDE_HYPERVISOR = 1 << 6
_FLAG_MMAP = 1 << 8
_FLAG_SAMPLE_ID_ALL = 1 << 18
_FLAG_USE_CLOCK_ID = 1 << 25

# A ring's first page is a `perf_event_mmap_page`. The records follow it.
_DATA_HEAD_OFFSET = 1024
_DATA_TAIL_OFFSET = 1032

_U64 = struct.Struct("Q")
_RECORD_HEADER = struct.Struct("IHH")  # type, misc, size
_SAMPLE_BODY = struct.Struct("QIIQ")  # ip, pid, tid, time. A stack may follow, between two sizes.
_MMAP_BODY_START = struct.Struct("IIQQQ")  # pid, tid, addr, len, pgoff. The file follows; the time is last.
_LOST_BODY_START = struct.Struct("QQ")  # id, lost

_CPU_RING_BYTES = 128 << 10
"""This holds four seconds of one CPU's samples, and is well under what a user may lock by default."""
_STACK_RING_BYTES = 256 << 10
"""This holds a quarter of a second of samples with stacks."""
_THREAD_RING_BYTES = max(32 << 10, mmap.PAGESIZE)
_SPARE_DESCRIPTORS = 16
"""This many descriptors are left for other files."""


class PerfSampler(Sampler):
    """Has the kernel take the samples, and reads them from its ring buffers."""

    name = "perf_event_open"
    rate = 997
    pause = 0.05

    def __init__(self) -> None:
        super().__init__()
        self._descriptors: list[int] = []
        self._rings: list[mmap.mmap] = []
        self._polled_pid: int | None = None
        """If this is set, that process's new threads inherit no event, and we must look for them."""
        self._known_threads: set[int] = set()

    @classmethod
    def probe(cls) -> None:
        try:
            descriptor = _open_event(_THIS_THREAD, min(os.sched_getaffinity(0)), cls.rate)
            try:
                mmap.mmap(descriptor, mmap.PAGESIZE + _CPU_RING_BYTES).close()
            finally:
                os.close(descriptor)
        except OSError as error:
            raise Unavailable(f"perf_event_open is refused ({error.strerror})") from error

    def attach(self, pid: int) -> None:
        self._note_current_mappings(pid, time=0)
        threads = threads_of(pid)
        # These are not only the CPUs that we may use: a runtime can pin its threads to others.
        cpus = sorted(os.sched_getaffinity(0) | set(range(os.cpu_count() or 1)))
        descriptors_per_cpu = len(threads) + 1  # Python's mmap holds one of its own for each ring.
        if _allow_descriptors(descriptors_per_cpu * len(cpus)):
            for cpu in cpus:
                self._open_ring(threads, cpu)
        else:
            self._polled_pid = pid
            self._known_threads = set()
            self._open_new_threads(pid)

    def collect(self) -> None:
        if self._polled_pid is not None:
            self._open_new_threads(self._polled_pid)
        for ring in self._rings:
            self._parse_records(_drain(ring))

    def detach(self) -> None:
        self._polled_pid = None
        self.collect()
        while self._rings:
            self._rings.pop().close()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _open_ring(self, threads: list[int], cpu: int) -> None:
        """Opens an event for each thread, all of which write into one ring."""
        import fcntl  # Windows has no such module, and must be able to import this one.

        ring_bytes = _THREAD_RING_BYTES if cpu == _ANY_CPU else _CPU_RING_BYTES
        with_stack = bool(self.calling_files) and cpu != _ANY_CPU  # A ring for each thread must be small.
        if with_stack:
            ring_bytes = _STACK_RING_BYTES
        ring_descriptor = None
        for thread in threads:
            try:
                descriptor = _open_event(thread, cpu, self.rate, with_stack)
                self._descriptors.append(descriptor)
                if ring_descriptor is None:
                    ring_descriptor = descriptor
                    self._rings.append(mmap.mmap(descriptor, mmap.PAGESIZE + ring_bytes))
                else:
                    fcntl.ioctl(descriptor, _PERF_EVENT_IOC_SET_OUTPUT, ring_descriptor)
            except ProcessLookupError:
                continue  # The thread has ended.
            except OSError as error:
                if cpu == _ANY_CPU or cpu in os.sched_getaffinity(0):
                    self.failure = f"perf_event_open failed for a thread ({error.strerror})"
                return

    def _open_new_threads(self, pid: int) -> None:
        for thread in set(threads_of(pid)) - self._known_threads:
            self._known_threads.add(thread)
            self._open_ring([thread], _ANY_CPU)

    def _parse_records(self, data: bytes) -> None:
        position = 0
        while position < len(data):
            record_type, _misc, size = _RECORD_HEADER.unpack_from(data, position)
            body = data[position + _RECORD_HEADER.size : position + size]
            position += size
            if record_type == _PERF_RECORD_SAMPLE:
                address, _pid, thread, when = _SAMPLE_BODY.unpack_from(body)
                self._samples.append(
                    RawSample(when, thread, address, _parse_stack(body[_SAMPLE_BODY.size :]))
                )
            elif record_type == _PERF_RECORD_MMAP:
                self._mappings.append(_parse_mapping(body))
            elif record_type == _PERF_RECORD_LOST:
                _event, lost = _LOST_BODY_START.unpack_from(body)
                self.lost += lost


def _allow_descriptors(count: int) -> bool:
    """Raises the soft limit on open files, often 1,024, and says whether `count` more fit."""
    import resource  # Windows has no such module.

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    already_open = len(list(Path("/proc/self/fd").iterdir()))
    needed = already_open + count + _SPARE_DESCRIPTORS
    if needed > soft_limit:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed, hard_limit), hard_limit))
    return needed <= hard_limit


def _open_event(thread: int, cpu: int, rate: int, with_stack: bool = False) -> int:
    """Calls `perf_event_open`, and returns the event's descriptor."""
    flags = _FLAG_EXCLUDE_KERNEL | _FLAG_EXCLUDE_HYPERVISOR
    flags |= _FLAG_MMAP | _FLAG_SAMPLE_ID_ALL | _FLAG_USE_CLOCK_ID
    if cpu != _ANY_CPU:
        flags |= _FLAG_INHERIT
    period_ns = 10**9 // rate
    read_format = 0
    attr = ctypes.create_string_buffer(_ATTR_BYTES)
    _ATTR_START.pack_into(
        attr,
        0,
        _PERF_TYPE_SOFTWARE,
        _ATTR_BYTES,
        _PERF_COUNT_SW_CPU_CLOCK,
        period_ns,
        _PERF_SAMPLE_IP_TID_TIME | (_PERF_SAMPLE_STACK_USER if with_stack else 0),
        read_format,
        flags,
    )
    if with_stack:
        struct.pack_into("I", attr, _ATTR_STACK_BYTES_OFFSET, STACK_BYTES)
    struct.pack_into("i", attr, _ATTR_CLOCK_ID_OFFSET, time.CLOCK_MONOTONIC)

    syscall = ctypes.CDLL(None, use_errno=True).syscall
    number = ctypes.c_long(_SYSCALL_NUMBERS[platform.machine()])
    arguments = map(ctypes.c_long, (thread, cpu, _NO_GROUP, _PERF_FLAG_FD_CLOEXEC))
    descriptor: int = syscall(number, attr, *arguments)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _drain(ring: mmap.mmap) -> bytes:
    """Returns the unread records of a ring, and tells the kernel that it may overwrite them."""
    head, tail = struct.unpack_from("QQ", ring, _DATA_HEAD_OFFSET)
    unread_bytes = head - tail
    data_start = mmap.PAGESIZE
    start = data_start + tail % (len(ring) - data_start)
    before_wrap = ring[start : start + unread_bytes]
    after_wrap = ring[data_start : data_start + unread_bytes - len(before_wrap)]
    _U64.pack_into(ring, _DATA_TAIL_OFFSET, head)
    return before_wrap + after_wrap


def _parse_stack(data: bytes) -> bytes:
    """Returns the part of a stack's copy that the kernel filled. Its size comes last."""
    if len(data) <= _U64.size:
        return b""
    (filled,) = _U64.unpack(data[-_U64.size :])
    return data[_U64.size : _U64.size + filled - filled % _U64.size]


def _parse_mapping(body: bytes) -> TimedMapping:
    _pid, _thread, start, length, offset = _MMAP_BODY_START.unpack_from(body)
    name = body[_MMAP_BODY_START.size :].partition(b"\0")[0]
    file = os.fsdecode(name).removesuffix(" (deleted)")
    (when,) = _U64.unpack(body[-_U64.size :])
    return TimedMapping(when, Mapping(start, start + length, offset, file))
