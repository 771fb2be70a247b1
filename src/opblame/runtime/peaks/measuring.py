"""Runs the loops in a worker, and makes the machine's limits of their rates."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from opblame.model.machine_limits import Bandwidth, MachineLimits
from opblame.runtime.peaks.loops import arithmetic_loops, memory_loop
from opblame.runtime.processes import Processes
from opblame.runtime.worker import Worker

_SWEEPS = 2
"""Everything is measured this often, at different moments, since a shared machine's speed drifts."""
_ARITHMETIC_SECONDS = 0.03
_ARITHMETIC_REPEATS = 100_000
_MEMORY_SECONDS = 0.01
_BYTES_IN_A_BURST = 32 << 20
_WORKING_SETS = [1 << power for power in range(14, 29)]
"""These are from 16 KB to 256 MB, for all threads together."""
_PAGE_BYTES = 4096
_TIMEOUT_SECONDS = 60

_MATRIX_UNITS = {"amx_bf16": "bf16", "amx_fp16": "f16", "amx_int8": "i8"}
"""No loop drives AMX, so the rates of its precisions stay unknown."""
_INT8_FEATURES = ("avx_vnni", "avx512_vnni", "amx_int8")
_GIGA = 1e9


class _Measurer:
    """Keeps the best of each rate that it has seen."""

    def __init__(self, worker: Worker, features: Collection[str], threads: int) -> None:
        self._worker = worker
        self._features = features
        self._threads = threads
        self.gflop_s: dict[str, float] = {}
        self.bandwidths: dict[int, Bandwidth] = {}

    def _giga_repeats(self, code: bytes, size: int, repeats: int, seconds: float) -> float:
        options = {"size": size, "repeats": repeats, "threads": self._threads, "seconds": seconds}
        return float(self._worker.call("the probe", "rate", code=code.hex(), **options)) / _GIGA

    def measure_arithmetic(self, only: str | None = None) -> None:
        for precision, operations, code in arithmetic_loops(self._features):
            if only and precision != only:
                continue
            rate = operations * self._giga_repeats(code, 0, _ARITHMETIC_REPEATS, _ARITHMETIC_SECONDS)
            self.gflop_s[precision] = max(rate, self.gflop_s.get(precision, 0.0))

    def measure_memory(self) -> None:
        reading = memory_loop(self._features, writes=False)
        updating = memory_loop(self._features, writes=True)
        for total in _WORKING_SETS:
            size = total // self._threads // _PAGE_BYTES * _PAGE_BYTES
            if not size:
                continue
            repeats = max(1, _BYTES_IN_A_BURST // size)
            read = size * self._giga_repeats(reading, size, repeats, _MEMORY_SECONDS)
            updated = 2 * size * self._giga_repeats(updating, size, repeats, _MEMORY_SECONDS)
            entry = self.bandwidths.setdefault(total, {"bytes": total, "read_gb_s": 0.0, "mixed_gb_s": 0.0})
            entry["read_gb_s"] = max(entry["read_gb_s"], read)
            entry["mixed_gb_s"] = max(entry["mixed_gb_s"], read, updated)


@contextmanager
def _probe() -> Iterator[Worker]:
    with Processes({}, _TIMEOUT_SECONDS) as processes:
        yield Worker(processes, [sys.executable, "-I", str(Path(__file__).with_name("probe.py"))])


def present_speed(features: Collection[str], limits: MachineLimits) -> float:
    """Returns the machine's arithmetic rate at this moment, as a share of its limit."""
    with _probe() as worker:
        measurer = _Measurer(worker, features, limits["threads"] or 1)
        measurer.measure_arithmetic(only="f32")
    return measurer.gflop_s["f32"] / limits["gflop_s"]["f32"]


def measure_limits(features: Collection[str], threads: int, earlier: MachineLimits | None) -> MachineLimits:
    """Returns the limits of this many threads. No rate is lower than it was in an `earlier` measurement."""
    with _probe() as worker:
        worker.call("the probe", "allocate", size=max(_WORKING_SETS))
        measurer = _Measurer(worker, features, threads)
        if earlier:
            measurer.gflop_s = dict(earlier["gflop_s"])
            measurer.bandwidths = {entry["bytes"]: entry.copy() for entry in earlier["bandwidths"]}
        measurer.measure_arithmetic()
        for _ in range(_SWEEPS):
            measurer.measure_memory()
            measurer.measure_arithmetic()

    gflop_s = measurer.gflop_s
    for narrow in ("bf16", "f16", "i8"):  # They can always be computed in f32.
        gflop_s[narrow] = max(gflop_s.get(narrow, 0.0), gflop_s["f32"])
    for unit, precision in _MATRIX_UNITS.items():
        if unit in features:
            del gflop_s[precision]
    return {
        "source": "measured",
        "threads": threads,
        "gflop_s": gflop_s,
        "bandwidths": list(measurer.bandwidths.values()),
        "int8_instructions": any(feature in features for feature in _INT8_FEATURES),
    }
