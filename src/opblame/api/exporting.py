"""Writes a run for another tool."""

import shlex
from pathlib import Path

from opblame.analysis.results.exports import Exported
from opblame.analysis.totals import run_result
from opblame.api.destination import destination
from opblame.formats.files import write_whole
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError
from opblame.model.log import Log
from opblame.views.exports import FORMATS


def export(contents: Capture | Log, source: Path, to: str, output: Path) -> Exported:
    """In a folder, the files are named after `source`."""
    if to not in FORMATS:
        raise OpblameError(f"cannot export to '{to}'", f"use one of: {', '.join(FORMATS)}, benchdnn")
    form, head = FORMATS[to], run_result(contents)
    if form.needs_times and not head["total_ms"]:
        raise OpblameError(f"{source} has no times to export", "`opblame top` on it says why")
    first = output / f"{source.absolute().stem}{form.endings[0]}" if output.is_dir() else output
    paths = [
        first,
        *(
            first.with_name(first.name.removesuffix(form.endings[0]).removesuffix(".json") + end)
            for end in form.endings[1:]
        ),
    ]
    targets = [destination(path, source, what="export", may_be_pipe=True) for path in paths]
    for target, data in zip(targets, form.write(contents, head["notes"]), strict=True):
        write_whole(target, data)
    files = list(map(str, paths))
    return {**head, "format": to, "files": files, "how": form.how.format(*map(shlex.quote, files))}
