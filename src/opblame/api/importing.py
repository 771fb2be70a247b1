"""Defines `opblame.import_files`."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from opblame.api.run import Run
from opblame.api.run_file import as_paths
from opblame.experiment.destination import CAPTURE
from opblame.experiment.import_capture import import_guard, write_capture
from opblame.io.files import STDIN, StrPath
from opblame.io.folders import scratch_folder
from opblame.io.limits import within_limits
from opblame.model.machine_limits import MachineLimits, given_limits
from opblame.tools.sorting import sort_files


def import_files(
    files: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    limits: str | None = None,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Run:
    """Makes one capture of other tools' files, each of which is known by its content.

    `output` is by default `<the first file's name>.opb` in this folder. `limits` are those of the machine
    that ran the model: `here`, `here,threads=N`, or rates such as `f32=85,memory=20`.
    """
    paths = as_paths(files)
    machine_limits = None if limits is None else _machine_limits(limits)
    name_in_errors = paths[0] if len(paths) == 1 else "one of the files"
    with scratch_folder() as folder, within_limits(name_in_errors):
        sorted_files = sort_files(paths, folder)
        output_path = Path(output or f"{_default_stem(paths[0])}.opb")
        target = import_guard(sorted_files, force).check(output_path, CAPTURE)
        write_capture(sorted_files, target, progress or (lambda step: None), limits=machine_limits)
    return Run(target)


def _machine_limits(text: str) -> MachineLimits:
    here = re.fullmatch(r"here(,threads=(?P<threads>[1-9][0-9]{0,5}))?", text)
    if not here:
        return given_limits(text)
    from opblame.runtime.peaks.kept import limits_here  # Other imports do not wait for the assembler.

    return limits_here(int(here["threads"]) if here["threads"] else None)


def _default_stem(first: Path) -> str:
    if first == STDIN:
        return "log"
    name = first.absolute().name.removesuffix(".gz").removesuffix(".zst")
    return name if first.is_dir() else Path(name).stem
