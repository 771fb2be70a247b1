"""Gives this machine's limits, which are measured once for each number of threads and kept in the cache."""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from opblame.io.files import write_whole
from opblame.model.errors import OpblameError
from opblame.model.machine_limits import MachineLimits
from opblame.runtime.environments import cache_folder
from opblame.runtime.machine import describe_machine, processor_features, usable_cpus
from opblame.runtime.peaks.measuring import measure_limits

_NEEDED_FEATURES = {"avx2", "fma"}
_MAX_MEASUREMENTS = 4
"""If launches still beat the limits after so many, the cause is no disturbed measurement."""


class _Kept(msgspec.Struct):
    limits: MachineLimits
    measurements: int


_in_this_process: dict[Path, _Kept] = {}
"""This has them even if the cache cannot be written."""


def _file(threads: int) -> Path:
    """Machines may share a home folder, so the name says which machine the limits are of."""
    machine = repr((describe_machine(), sorted(processor_features())))
    return cache_folder() / "limits" / f"{hashlib.sha256(machine.encode()).hexdigest()[:16]}-{threads}.json"


def _read(file: Path) -> _Kept | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Kept)
    except (OSError, msgspec.DecodeError):
        return _in_this_process.get(file)


def limits_here(threads: int | None, *, again: bool = False) -> MachineLimits:
    """Returns the limits of this many threads, by default of all. It raises if they cannot be measured.

    With `again`, it measures once more, and keeps the higher of each rate.
    """
    features = processor_features()
    if not features >= _NEEDED_FEATURES:
        raise OpblameError(
            "this machine's limits cannot be measured: that needs Linux on x86-64 with AVX2",
            "give them, as in --limits f32=85,memory=20",
        )
    threads = min(threads or usable_cpus(), usable_cpus())
    file = _file(threads)
    kept = _read(file)
    if kept and not (again and kept.measurements < _MAX_MEASUREMENTS):
        return kept.limits

    limits = measure_limits(features, threads, kept.limits if kept else None)
    kept = _in_this_process[file] = _Kept(limits, kept.measurements + 1 if kept else 1)
    with suppress(OSError, OpblameError):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, msgspec.json.encode(kept))
    return limits
