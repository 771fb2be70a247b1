"""Defines `opblame.doctor`, which tries what opblame needs and says how to get what is missing."""

import platform
import shutil
import tempfile
from pathlib import Path

from opblame.analysis.results.common_keys import new_result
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

_MIN_FREE_BYTES = 1 << 30
"""The temporary folder should have this much room, for weights and pass dumps."""
_TRIAL_TIMEOUT_SECONDS = 120


def doctor() -> Doctor:
    """Says what works on this machine. Each installed backend really compiles and runs a tiny model."""
    rows = [
        _describe_installation(),
        *(_check_backend(backend) for backend in BACKENDS.values() if backend.timed),
        _check_sampler("perf"),
        _check_sampler("ptrace"),
        _check_temporary_folder(),
    ]
    return {**new_result(), "rows": rows}


def _row(name: str, detail: str, *, ok: bool, fix: str = "") -> Check:
    return {"name": name, "ok": ok, "detail": detail, "fix": None if ok else fix}


def _describe_installation() -> Check:
    machine = "{system} {architecture}, {cpus} CPUs".format(**describe_machine())
    return _row("opblame", f"{VERSION} on Python {platform.python_version()}, {machine}", ok=True)


def _check_backend(backend: Backend) -> Check:
    if missing := backend.missing():
        return _row(backend.name, f"not installed: {', '.join(missing)}", ok=False, fix=backend.install_hint)
    packages = [f"{package} {version}" for package, version in backend.versions().items()]
    installed = ", ".join(packages) or "on PATH"
    try:
        _record_trial_model(backend)
    except (OpblameError, OSError) as error:
        why = error.message if isinstance(error, OpblameError) else error
        return _row(backend.name, f"{installed}; a trial failed: {why}", ok=False, fix=backend.install_hint)
    return _row(backend.name, f"{installed}; compiled and ran a trial model", ok=True)


def _record_trial_model(backend: Backend) -> None:
    with scratch_folder() as folder:
        model = Path(folder, "trial")
        model.write_bytes(backend.trial_model or one_node().SerializeToString())
        if "pytorch" in backend.formats:
            model = Path(f"{model.rename(model.with_suffix('.py'))}:build")
        output = Path(folder, "trial.opb")
        record(model, backend.name, output, runs=1, passes=False, timeout=_TRIAL_TIMEOUT_SECONDS).close()


def _check_sampler(name: str) -> Check:
    sampler, obstacles = choose_sampler(name)
    detail = f"{sampler.name} at {sampler.rate} Hz" if sampler else "; ".join(obstacles)
    return _row(f"sampler {name}", detail, ok=sampler is not None, fix=HOW_TO_SAMPLE)


def _check_temporary_folder() -> Check:
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    fix = "set TMPDIR to a folder with a gigabyte or more, for the weights and the pass dumps"
    return _row(
        "temporary folder", f"{free / 1e9:.1f} GB free in {folder}", ok=free >= _MIN_FREE_BYTES, fix=fix
    )
