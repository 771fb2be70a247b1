"""Writes a run for another tool, for `Run.export`."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from opblame.analysis.onednn.batches import batch_files
from opblame.analysis.results.exports import Batches, Exported
from opblame.analysis.totals import run_result
from opblame.api.run_file import RunFile, guard_of
from opblame.io.files import write_whole
from opblame.io.outputs import Guard
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.views.exports import FORMATS, Format
from opblame.views.onednn.batch_files import write_batches


def export_run(
    file: RunFile, to: str, output: Path, onednn_version: str | None, force: bool
) -> Exported | Batches:
    """Writes a run in the format `to`. If `output` is a folder, the files in it are named after the run."""
    guard = guard_of([file], force)
    if to == "benchdnn":
        log = file.require_log("benchdnn")
        slowest_first = sorted(log.operations, key=lambda operation: -operation.ms)
        return write_batches(batch_files(log, slowest_first, onednn_version), output, guard)
    if onednn_version:
        raise OpblameError("--onednn-version goes with benchdnn", "leave it out")
    if to not in FORMATS:
        raise OpblameError(f"cannot export to '{to}'", f"use one of: {', '.join(FORMATS)}, benchdnn")
    return _write_format(file, to, output, guard)


def _write_format(file: RunFile, to: str, output: Path, guard: Guard) -> Exported:
    export_format = FORMATS[to]
    summary = run_result(file.contents)
    if export_format.needs_times and not summary["total_ms"]:
        raise OpblameError(f"{file.path} has no times to export", "`opblame top` on it says why")
    paths = _output_paths(export_format, output, run_name=file.path.absolute().stem)
    targets = [
        guard.check(path, kind, is_named=not output.is_dir())
        for path, kind in zip(paths, export_format.files, strict=True)
    ]
    runs: Iterable[Capture | Log] = [file.contents]
    ranks = []
    is_host_trace = to == "chrome" and file.contents.about.timeline == "host"  # It has no common clock.
    if file.ranks and export_format.keeps_ranks_apart and not is_host_trace:
        runs = file.ranks.each_in_turn()
        ranks = list(file.ranks.stored.summaries)
        del summary["notes"][0]  # It says that only one rank is shown.
    for target, data in zip(targets, export_format.write(runs, summary["notes"]), strict=True):
        write_whole(target, data)
    names = [str(path) for path in paths]
    how_to_read = export_format.how.format(*map(shlex.quote, names))
    return {**summary, "format": to, "files": names, "how": how_to_read, "ranks": ranks}


def _output_paths(export_format: Format, output: Path, run_name: str) -> list[Path]:
    """Returns a path for each file of a format. Further files lie beside the first, and share its stem."""
    first_ending, *other_endings = (kind.endings[0] for kind in export_format.files)
    first = output / f"{run_name}{first_ending}" if output.is_dir() else output
    stem = first.name.removesuffix(first_ending).removesuffix(".json")
    return [first, *(first.with_name(stem + ending) for ending in other_endings)]
