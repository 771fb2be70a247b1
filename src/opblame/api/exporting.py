"""Writes a run for another tool."""

import shlex
from pathlib import Path

from opblame.analysis.results.exports import Exported
from opblame.analysis.totals import run_result
from opblame.io.files import write_whole
from opblame.io.outputs import Guard
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.views.exports import FORMATS


def export(contents: Capture | Log, source: Path, to: str, output: Path, guard: Guard) -> Exported:
    """In a folder, the files are named after `source`."""
    if to not in FORMATS:
        raise OpblameError(f"cannot export to '{to}'", f"use one of: {', '.join(FORMATS)}, benchdnn")
    form, head = FORMATS[to], run_result(contents)
    if form.needs_times and not head["total_ms"]:
        raise OpblameError(f"{source} has no times to export", "`opblame top` on it says why")
    main, *others = form.files
    is_named = not output.is_dir()
    first = output if is_named else output / f"{source.absolute().stem}{main.endings[0]}"
    stem = first.name.removesuffix(main.endings[0]).removesuffix(".json")
    paths = [first, *(first.with_name(stem + kind.endings[0]) for kind in others)]
    targets = [
        guard.check(path, kind, is_named=is_named) for path, kind in zip(paths, form.files, strict=True)
    ]
    for target, data in zip(targets, form.write(contents, head["notes"]), strict=True):
        write_whole(target, data)
    files = list(map(str, paths))
    return {**head, "format": to, "files": files, "how": form.how.format(*map(shlex.quote, files))}
