"""Sampling through `ptrace`, which a parent may do to its child where `perf_event_open` is blocked.

Each sample seizes a running thread, stops it, reads its registers and lets go again. So nothing stays
traced between samples, and the child's signals and its exit status reach their usual owners.
"""

import ctypes
import os
import platform
import subprocess
import time
from pathlib import Path

from opblame.runtime.sampler.base import Mapping, Sampler, Unavailable, threads_of

_DETACH, _GETREGSET, _SEIZE, _INTERRUPT = 17, 0x4204, 0x4206, 0x4207
_GENERAL_REGISTERS = 1
_WAIT_FOR_THREADS = 0x40000000
_PROGRAM_COUNTER = {"x86_64": 16, "aarch64": 32}


def _is_running(pid: int, thread: int) -> bool:
    try:
        return Path(f"/proc/{pid}/task/{thread}/stat").read_bytes().rpartition(b") ")[2][:1] == b"R"
    except OSError:
        return False


class PtraceSampler(Sampler):
    name = "ptrace"
    rate = 251
    pause = 1 / rate

    def __init__(self) -> None:
        super().__init__()
        self._pid = self._held = 0
        self._code: list[Mapping] = []
        self._ptrace = ctypes.CDLL(None, use_errno=True).ptrace
        self._ptrace.argtypes = [ctypes.c_long] * 4
        self._ptrace.restype = ctypes.c_long

    @classmethod
    def probe(cls) -> None:
        with subprocess.Popen(["/bin/sh", "-c", "read stop"], stdin=subprocess.PIPE) as child:
            sampler = cls()
            sampler.attach(child.pid)
            if sampler._peek(child.pid) is None:
                raise Unavailable(f"ptrace is refused ({os.strerror(ctypes.get_errno())})")

    def attach(self, pid: int) -> None:
        self._pid = pid

    def collect(self) -> None:
        for thread in threads_of(self._pid):
            if _is_running(self._pid, thread) and (seen := self._peek(thread)):
                when, address = seen
                self._raw.append((when, thread, address))
                if not any(mapping.start <= address < mapping.end for mapping in self._code):
                    self._code = self._read_maps(self._pid, when)

    def detach(self) -> None:
        if self._held:  # Ctrl-C came in the middle of a sample.
            self._read_and_release(self._held)
        self._code = []

    def _peek(self, thread: int) -> tuple[int, int] | None:
        """When the thread stopped, and at which address."""
        self._held = thread
        seen = self._read_and_release(thread) if self._ptrace(_SEIZE, thread, 0, 0) == 0 else None
        self._held = 0
        return seen

    def _read_and_release(self, thread: int) -> tuple[int, int] | None:
        if self._ptrace(_INTERRUPT, thread, 0, 0) < 0 and thread == self._pid:
            return None
        try:
            event = os.waitid(os.P_PID, thread, os.WEXITED | os.WSTOPPED | os.WNOWAIT | _WAIT_FOR_THREADS)
        except ChildProcessError:
            return None
        when = time.monotonic_ns()
        if event and event.si_code == os.CLD_TRAPPED:
            registers = (ctypes.c_uint64 * 64)()
            vector = (ctypes.c_size_t * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
            read = self._ptrace(_GETREGSET, thread, _GENERAL_REGISTERS, ctypes.addressof(vector)) == 0
            # Our own stop has an event number in its high byte. Any other is a signal on its way in.
            signal = 0 if event.si_status >> 8 else event.si_status
            if self._ptrace(_DETACH, thread, 0, signal) == 0:
                return (when, registers[_PROGRAM_COUNTER[platform.machine()]]) if read else None
        if thread != self._pid:
            # It died while traced, and the process cannot end until its tracer has seen that.
            os.waitpid(thread, _WAIT_FOR_THREADS)
        return None
