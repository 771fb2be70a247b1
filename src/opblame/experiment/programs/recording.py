"""Runs a program with the hook, sorts its calls into workloads, and writes the program's file."""

import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from opblame.experiment.destination import CAPTURE
from opblame.experiment.programs.captures import CaptureOptions, make_capture
from opblame.experiment.programs.kept_inputs import INPUTS, KeptInputs, save_inputs
from opblame.experiment.programs.logged import Logged, logged_workloads
from opblame.experiment.programs.notes import nothing_logged_error, program_name, program_notes
from opblame.experiment.watching import files_named_in
from opblame.io.output_folder import check_folder
from opblame.io.outputs import Guard
from opblame.model.program import Program
from opblame.model.version import VERSION
from opblame.runtime.hook import log_layout as layout
from opblame.runtime.machine import describe_machine
from opblame.runtime.program_log import ProgramLog, prepare_hook
from opblame.runtime.sampler import choose_sampler
from opblame.runtime.user_program import Ending, guarded_scratch_folder, run_program
from opblame.store.program_file import write_program
from opblame.store.writer import CaptureWriter
from opblame.tools.registry import HOOKS

_MAX_CAPTURES = 32
"""Only this many workloads get a capture, since each takes seconds."""
_NS_PER_MS = 1e6


class Recorded(NamedTuple):
    """What the recording of a program has written."""

    path: Path
    kept_inputs: list[KeptInputs]


def _new_program(command: Sequence[str], ending: Ending, log: ProgramLog, logged: list[Logged]) -> Program:
    return Program(
        name=program_name(command),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        wall_ms=ending.wall_ns / _NS_PER_MS,
        outside_ms=max(0, ending.wall_ns - log.busy_ns()) / _NS_PER_MS,
        loading_ms=log.counters[layout.LOADING_NS] / _NS_PER_MS,
        profiler_ms=log.counters[layout.HOOK_NS] / _NS_PER_MS,
        exit_status=ending.exit_status,
        machine=describe_machine(),
        versions={"opblame": VERSION, "python": platform.python_version()},
        workloads=[each.workload for each in logged],
        notes=program_notes(ending, log),
    )


def _make_captures(
    logged: list[Logged], log: ProgramLog, folder: Path, options: CaptureOptions, captures: dict[str, Path]
) -> None:
    """Fills in `captures`. Only a model's first workload gets the passes, which shapes seldom change."""
    for position, each in enumerate(logged):
        each.workload.problem = "the recording was interrupted before it was replayed"
        if position >= _MAX_CAPTURES:
            each.workload.problem = f"only the {_MAX_CAPTURES} workloads with most time get one"
    for position, each in enumerate(logged[:_MAX_CAPTURES]):
        is_first = all(earlier.model is not each.model for earlier in logged[:position])
        path = folder / f"{position}.opb"
        make_capture(each, log, path, options._replace(passes=options.passes and is_first))
        if each.workload.method:
            captures[each.workload.id] = path


def record_command(
    command: Sequence[str],
    output: Path | None,
    options: CaptureOptions,
    *,
    keep_inputs: Path | None,
    timeout: float | None,
    force: bool,
) -> Recorded:
    """Records a program. All that could stop it from being written is checked before the program runs."""
    guard = Guard(files_named_in(command), force=force)
    path = guard.check(output or Path(f"{Path(program_name(command)).stem}.opb"), CAPTURE)
    with CaptureWriter(path):
        choose_sampler(options.sampler)
    if keep_inputs:
        check_folder(keep_inputs, INPUTS, guard)

    with guarded_scratch_folder() as folder:
        hook_files = {hook.module: hook.file for hook in HOOKS.values() if hook.file}
        environment = prepare_hook(
            folder, hook_files, keeps_inputs=keep_inputs is not None, with_passes=options.passes
        )
        ending = run_program(command, environment, timeout)
        log = ProgramLog(folder)
        if not log.models:
            raise nothing_logged_error(command, ending, log, list(hook_files))
        logged = logged_workloads(log)
        program = _new_program(command, ending, log, logged)
        captures: dict[str, Path] = {}
        try:
            _make_captures(logged, log, folder, options, captures)
        finally:  # The program's calls may not be had again, so they are kept after a Ctrl-C too.
            write_program(guard.check(path, CAPTURE), program, captures)
        kept = save_inputs(logged, log, captures, folder, keep_inputs, guard) if keep_inputs else []
    return Recorded(path, kept)
