"""The public function."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from opblame.api.destination import CAPTURE
from opblame.api.import_capture import import_guard, write_capture
from opblame.api.run import Run
from opblame.io.files import STDIN, StrPath
from opblame.io.folders import scratch_folder
from opblame.io.limits import within_limits
from opblame.model.errors import OpblameError
from opblame.tools.sorting import sort_files


def _default_name(first: Path) -> str:
    name = first.absolute().name.removesuffix(".gz").removesuffix(".zst")
    return "log" if first == STDIN else name if first.is_dir() else Path(name).stem


def import_files(
    files: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Run:
    """Joins the files, known by their content, in `output`: by default `<the first one's name>.opb` here."""
    paths = [Path(each) for each in ([files] if isinstance(files, str | os.PathLike) else files)]
    if not paths:
        raise OpblameError("no file is given", "name one or more")
    with scratch_folder() as folder, within_limits(paths[0] if len(paths) == 1 else "one of the files"):
        found = sort_files(paths, folder)
        target = import_guard(found, force).check(Path(output or f"{_default_name(paths[0])}.opb"), CAPTURE)
        write_capture(found, target, progress or (lambda step: None))
    return Run(target)
