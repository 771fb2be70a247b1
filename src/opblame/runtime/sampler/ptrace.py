"""Samples through `ptrace`, which a parent may use on its child where `perf_event_open` is blocked.

Each sample seizes a running thread, stops it, reads its registers and lets go again. So nothing stays
traced between samples, and the child's signals and its exit status reach their usual owners.
"""

import ctypes
import os
import platform
import subprocess
import time
from pathlib import Path

from opblame.runtime.sampler.hits import (
    STACK_BYTES,
    Mapping,
    RawSample,
    Sampler,
    Unavailable,
    mapping_at,
    threads_of,
)

_PTRACE_DETACH = 17
_PTRACE_GETREGSET = 0x4204
_PTRACE_SEIZE = 0x4206
_PTRACE_INTERRUPT = 0x4207
_NT_PRSTATUS = 1
"""This register set holds the general registers."""
_MAX_REGISTERS = 64
_PROGRAM_COUNTER_INDEX = {"x86_64": 16, "aarch64": 32}
_STACK_POINTER_INDEX = {"x86_64": 19, "aarch64": 31}
_WAIT_FOR_THREADS = 0x40000000
"""This is Linux's `__WALL`."""


class PtraceSampler(Sampler):
    """Takes one sample of each running thread at each call of `collect`."""

    name = "ptrace"
    rate = 251
    pause = 1 / rate

    def __init__(self) -> None:
        super().__init__()
        self._pid = 0
        self._seized_thread: int | None = None
        self._current_mappings: list[Mapping] = []
        self._ptrace = ctypes.CDLL(None, use_errno=True).ptrace
        self._ptrace.argtypes = [ctypes.c_long] * 4
        self._ptrace.restype = ctypes.c_long

    @classmethod
    def probe(cls) -> None:
        with subprocess.Popen(["/bin/sh", "-c", "read stop"], stdin=subprocess.PIPE) as child:
            sampler = cls()
            sampler.attach(child.pid)
            if sampler._take_sample(child.pid) is None:
                raise Unavailable(f"ptrace is refused ({os.strerror(ctypes.get_errno())})")

    def attach(self, pid: int) -> None:
        self._pid = pid

    def collect(self) -> None:
        for thread in threads_of(self._pid):
            if not _is_running(self._pid, thread):
                continue
            sample = self._take_sample(thread)
            if sample is None:
                continue
            self._samples.append(sample)
            if mapping_at(sample.address, self._current_mappings) is None:
                self._current_mappings = self._note_current_mappings(self._pid, sample.time)

    def detach(self) -> None:
        if self._seized_thread is not None:  # Ctrl-C came in the middle of a sample.
            self._sample_and_release(self._seized_thread)
        self._current_mappings = []

    def _take_sample(self, thread: int) -> RawSample | None:
        """Returns None if the thread may not be traced, or has ended."""
        sample = None
        self._seized_thread = thread
        if self._ptrace(_PTRACE_SEIZE, thread, 0, 0) == 0:
            sample = self._sample_and_release(thread)
        self._seized_thread = None
        return sample

    def _sample_and_release(self, thread: int) -> RawSample | None:
        """Stops a seized thread, reads where it is, and lets it go on."""
        is_main_thread = thread == self._pid
        if self._ptrace(_PTRACE_INTERRUPT, thread, 0, 0) < 0 and is_main_thread:
            return None
        try:
            event = os.waitid(os.P_PID, thread, os.WEXITED | os.WSTOPPED | os.WNOWAIT | _WAIT_FOR_THREADS)
        except ChildProcessError:
            return None
        stop_time = time.monotonic_ns()
        if event and event.si_code == os.CLD_TRAPPED:
            sample = self._read_thread(thread, stop_time)
            # Our own stop has an event number in its high byte. Any other is a signal on its way in.
            is_our_stop = event.si_status >> 8 != 0
            signal_to_deliver = 0 if is_our_stop else event.si_status
            if self._ptrace(_PTRACE_DETACH, thread, 0, signal_to_deliver) == 0:
                return sample
        if not is_main_thread:
            # It died while traced, and the process cannot end until its tracer has seen that.
            os.waitpid(thread, _WAIT_FOR_THREADS)
        return None

    def _read_thread(self, thread: int, stop_time: int) -> RawSample | None:
        registers = (ctypes.c_uint64 * _MAX_REGISTERS)()
        iovec = (ctypes.c_size_t * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
        if self._ptrace(_PTRACE_GETREGSET, thread, _NT_PRSTATUS, ctypes.addressof(iovec)) != 0:
            return None
        address = registers[_PROGRAM_COUNTER_INDEX[platform.machine()]]
        stack_pointer = registers[_STACK_POINTER_INDEX[platform.machine()]]
        stack = _read_stack(self._pid, stack_pointer) if self.calling_files else b""
        return RawSample(stop_time, thread, address, stack)


def _read_stack(pid: int, stack_pointer: int) -> bytes:
    try:
        with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
            stack = os.pread(memory.fileno(), STACK_BYTES, stack_pointer)
    except OSError:
        return b""
    return stack if len(stack) == STACK_BYTES else b""


def _is_running(pid: int, thread: int) -> bool:
    try:
        status = Path(f"/proc/{pid}/task/{thread}/stat").read_bytes()
    except OSError:
        return False
    # The line is `ID (NAME) STATE ...`, and the name may hold parentheses.
    after_name = status.rpartition(b") ")[2]
    return after_name.startswith(b"R")
