"""Makes the capture of one workload: by replaying a typical call, or from the profiles made in place."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.experiment.finishing import finish_capture, measured_limits
from opblame.experiment.model_recording import record_model
from opblame.experiment.programs.logged import Logged
from opblame.experiment.recording import USUAL_BUDGET, Budget
from opblame.experiment.request import Request, prefixed_progress
from opblame.io.outputs import Guard
from opblame.model.capture import FROM_PROGRAM, About
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.program import Workload
from opblame.model.text import milliseconds, plural
from opblame.model.version import VERSION
from opblame.runtime.arrays import save_values
from opblame.runtime.machine import describe_machine
from opblame.runtime.program_log import ProgramLog
from opblame.store.writer import CaptureWriter
from opblame.tools.base.tool import Progress
from opblame.tools.registry import HOOKS

_MIN_REPLAYED_MS = 500.0
"""A workload is profiled for as long as it ran in the program, between this and a usual recording."""
_MAX_REPLAYED_SPANS = 150_000
"""A decoder can have 3,000 launches. The usual limit would leave it 15 runs, whose noise moves the shares."""
_SLOW_CALL_MS = 200.0
_RUNS_OF_SLOW_CALL = 3
"""A slower call is profiled only this often, which is the least that `diff` gives a verdict on."""


class CaptureOptions(NamedTuple):
    """The options of `record` that concern each capture."""

    runs: int | None
    passes: bool
    sampler: str
    progress: Progress


def _real_calls_text(workload: Workload) -> str:
    median = milliseconds(workload.latency_ms["p50"])
    return f"the program made {plural(workload.calls, 'call')} of this workload, with a median of {median} ms"


def _replay(logged: Logged, log: ProgramLog, path: Path, options: CaptureOptions) -> None:
    workload = logged.workload
    call = logged.typical_call(log)
    if call is None:
        raise OpblameError("the inputs of none of its calls could be kept")
    inputs = path.with_suffix(".npz")
    save_values(inputs, call.arrays())
    progress = prefixed_progress(options.progress, workload.id)
    request = Request(logged.files()[0], str(logged.setup(call)), inputs=inputs, progress=progress)
    request.about.model = workload.model
    request.about.inputs_from = FROM_PROGRAM
    request.about.input_options = []
    request.about.notes.append(f"this is a replay of one call; {_real_calls_text(workload)}")
    runs = options.runs
    if runs is None and workload.latency_ms["p50"] > _SLOW_CALL_MS:
        runs = _RUNS_OF_SLOW_CALL
    budget = Budget(min(max(workload.ms, _MIN_REPLAYED_MS), USUAL_BUDGET.ms), _MAX_REPLAYED_SPANS)
    record_model(
        request, path, Guard(), runs=runs, passes=options.passes, sampler=options.sampler, budget=budget
    )
    inputs.unlink()
    workload.method = "replayed"
    workload.setup = request.about.setup
    workload.captured_size = call.size


def _from_profiles(logged: Logged, profiles: list[Any], path: Path) -> None:
    workload = logged.workload
    traced = [profile for profile in profiles if "traced" in profile]
    if not traced:
        raise OpblameError("none of its calls could be profiled")
    typical = min(traced, key=lambda profile: abs(profile["size"] - workload.mean_size))
    workload.runtime = typical["backend"]
    about = About(
        model=workload.model,
        model_sha256="",
        backend=workload.runtime,
        setup=workload.runtime,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        machine=describe_machine(),
        versions={"opblame": VERSION},
        inputs_from=FROM_PROGRAM,
        notes=[f"these are real calls, profiled in place; {_real_calls_text(workload)}"],
    )
    read_profiles = HOOKS[workload.runtime].read_profiles
    assert read_profiles
    with CaptureWriter(path, about) as writer, collector_paused():
        builder = CaptureBuilder(writer)
        profile = read_profiles(typical, profiles, workload, builder)
        about.limits = measured_limits(about.threads)
        finish_capture(builder, profile)
        writer.finish(path)
    workload.method = "profiled"
    workload.captured_size = typical["size"]


def make_capture(logged: Logged, log: ProgramLog, path: Path, options: CaptureOptions) -> None:
    """Writes the capture, and sets the workload's `method`; or else its `problem`."""
    workload = logged.workload
    try:
        if problem := logged.model.description["problem"]:
            raise OpblameError(problem)
        if HOOKS[workload.runtime].read_profiles:
            _from_profiles(logged, log.profiles(logged.bins), path)
        else:
            _replay(logged, log, path, options)
    except OpblameError as error:
        workload.problem = error.message
    except Exception as error:  # The program's run may not be had again, so the other workloads go on.
        workload.problem = f"opblame has a bug, which is worth a report: {type(error).__name__}"
    else:
        workload.problem = None
