"""Tries what opblame needs on this machine, and says how to get what is missing."""

import platform
import shutil
import tempfile
from pathlib import Path

from opblame.analysis.results.base import new_result
from opblame.analysis.results.runs import Check, Doctor
from opblame.api.record import record
from opblame.formats.onnx.demo_models import one_node
from opblame.io.folders import scratch_folder
from opblame.model.errors import OpblameError
from opblame.model.version import VERSION
from opblame.runtime.machine import describe_machine
from opblame.runtime.sampler import HOW_TO_SAMPLE, choose_sampler
from opblame.tools.base.backend import Backend
from opblame.tools.registry import BACKENDS

_ROOM_WANTED = 1 << 30
_TRIAL_SECONDS = 120


def _check(name: str, ok: bool, detail: str, fix: str = "") -> Check:
    return {"name": name, "ok": ok, "detail": detail, "fix": None if ok else fix}


def _backend(backend: Backend) -> Check:
    if missing := backend.missing():
        return _check(backend.name, False, f"not installed: {', '.join(missing)}", backend.install_hint)
    versions = ", ".join(f"{package} {version}" for package, version in backend.versions().items())
    versions = versions or "on PATH"
    try:
        with scratch_folder() as folder:
            model, output = Path(folder, "trial"), Path(folder, "trial.opb")
            model.write_bytes(backend.trial_model or one_node().SerializeToString())
            record(model, backend.name, output, runs=1, passes=False, timeout=_TRIAL_SECONDS).close()
    except (OpblameError, OSError) as error:
        why = error.message if isinstance(error, OpblameError) else error
        return _check(backend.name, False, f"{versions}; a trial failed: {why}", backend.install_hint)
    return _check(backend.name, True, f"{versions}; compiled and ran a trial model")


def _sampler(name: str) -> Check:
    sampler, obstacles = choose_sampler(name)
    detail = f"{sampler.name} at {sampler.rate} Hz" if sampler else "; ".join(obstacles)
    return _check(f"sampler {name}", sampler is not None, detail, HOW_TO_SAMPLE)


def _room() -> Check:
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    fix = "set TMPDIR to a folder with a gigabyte or more, for the weights and the pass dumps"
    return _check("temporary folder", free >= _ROOM_WANTED, f"{free / 1e9:.1f} GB free in {folder}", fix)


def doctor() -> Doctor:
    """What works on this machine. Each installed backend really compiles and runs a tiny model."""
    machine = describe_machine()
    about = f"{VERSION} on Python {platform.python_version()}, "
    about += f"{machine['system']} {machine['architecture']}, {machine['cpus']} CPUs"
    rows = [_check("opblame", True, about), *(_backend(each) for each in BACKENDS.values() if each.timed)]
    rows += [_sampler("perf"), _sampler("ptrace"), _room()]
    return {**new_result(), "rows": rows}
