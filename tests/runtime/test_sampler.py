"""Each sampler on real processes, and the fallbacks when seccomp blocks the calls, as in a container."""

import ctypes
import errno
import platform
import struct
import subprocess
import sys
import time
from collections import Counter

import pytest
from support import assert_conserved, cli_json, matmul_model

from opblame.runtime.processes import Processes
from opblame.runtime.sampler import choose_sampler

SYSCALLS = {"x86_64": {"perf": 298, "ptrace": 101}, "aarch64": {"perf": 241, "ptrace": 117}}

# zlib lets go of the interpreter's lock, so both threads run; they start after the sampler has attached.
BUSY = """\
import os, sys, threading, zlib
data = os.urandom(1 << 20)
threads = [threading.Thread(target=lambda: [zlib.compress(data) for _ in range(20)]) for _ in range(2)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(*(thread.native_id for thread in threads))
sys.exit(7)
"""


def available(name):
    sampler, obstacles = choose_sampler(name)
    if sampler is None:
        pytest.skip(f"this machine forbids it: {obstacles[0]}")
    return sampler


def blocking(*names):
    """For `preexec_fn`: makes those system calls fail with EPERM."""
    program = [(0x20, 0, 0, 0)]
    for name in names:
        program += [(0x15, 0, 1, SYSCALLS[platform.machine()][name]), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    program.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong

    def install():
        assert prctl(38, word(1), word(0), word(0), word(0)) == 0
        assert prctl(22, word(2), struct.pack("HP", len(program), ctypes.addressof(code))) == 0

    return install


@pytest.mark.slow
@pytest.mark.parametrize("name", ["perf", "ptrace"])
def test_every_thread_is_sampled_and_the_exit_status_survives(name):
    sampler = available(name)
    start = time.monotonic_ns()
    with Processes({}, 60) as processes:
        child = processes.start("a busy program", [sys.executable, "-c", BUSY], sampler=sampler)
        processes.wait(child, sampler)
        threads = [int(word) for word in child.output().split()]
    hits = list(sampler.hits())
    counts = Counter(hit.thread for hit in hits if hit.file)
    assert child.process.returncode == 7
    assert [counts[thread] > 10 for thread in threads] == [True, True]
    assert start < hits[0].time <= hits[-1].time < time.monotonic_ns()


@pytest.mark.runtime
def test_ptrace_takes_over_where_perf_event_open_is_blocked(tmp_path):
    available("ptrace")
    matmul_model(tmp_path / "m.onnx", 512)
    words = ("record", "m.onnx", "--no-passes", "--runs", 200, "--on", "iree,threads=2")
    top = cli_json(*words, cwd=tmp_path, preexec_fn=blocking("perf"))
    assert any("perf_event_open is refused" in note and "from ptrace" in note for note in top["notes"])
    assert cli_json("blame", tmp_path / "m.opb", "mm")["hot_loop"]["mix"]["multiply-add"] > 0


@pytest.mark.runtime
def test_with_no_sampler_launch_times_remain_and_a_note_says_what_to_do(tmp_path):
    matmul_model(tmp_path / "m.onnx")
    block = blocking("perf", "ptrace")
    top = cli_json(
        "record", "m.onnx", "--on", "iree", "--no-passes", "--runs", 20, cwd=tmp_path, preexec_fn=block
    )
    assert any("no samples" in note and "perf_event_paranoid" in note for note in top["notes"])
    [row] = cli_json("top", tmp_path / "m.opb", "--by", "node")["rows"]
    assert (row["nodes"], row["ms"]) == (["mm", "relu"], top["rows"][0]["ms"])
    shown = cli_json("show", tmp_path / "m.opb", "executable-targets", "--hot")
    assert [line["ms"] for line in shown["rows"] if line["ms"]] == [row["ms"]]
    assert_conserved(shown)
    # The trials of the backends take half a minute, and have a test of their own.
    doctor = "import opblame.api.doctor as d, runpy; d.BACKENDS = {}; runpy.run_module('opblame')"
    done = subprocess.run(
        [sys.executable, "-c", doctor, "doctor"], capture_output=True, text=True, preexec_fn=block
    )
    assert "NO  sampler perf: perf_event_open is refused" in done.stdout
