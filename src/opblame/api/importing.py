"""Makes a capture of other tools' files."""

from collections.abc import Callable, Sequence
from pathlib import Path

from opblame.api.destination import destination
from opblame.api.logs import is_capture, is_model, read_logs
from opblame.api.run import Run, StrPath, as_paths
from opblame.formats.streams import STDIN
from opblame.model.errors import OpblameError
from opblame.store.writer import CaptureWriter


def import_files(
    files: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    progress: Callable[[str], None] | None = None,
) -> Run:
    """Reads oneDNN verbose logs into `output`, by default `<the first one's name>.opb` in this folder."""
    paths = as_paths(files)
    for path in paths:
        if is_capture(path):
            raise OpblameError(f"{path} is a capture already", "read it: opblame top FILE")
        if is_model(path):
            raise OpblameError(f"{path} is a model, and no log", "run it: opblame record MODEL")
    name = "log" if paths[0] == STDIN else Path(paths[0].name.removesuffix(".gz").removesuffix(".zst")).stem
    target = destination(Path(output or f"{name}.opb"), *paths)
    log = read_logs(paths, progress)
    with CaptureWriter(target, log.about) as writer:
        writer.add_log(log)
        writer.finish(target)
    return Run(target)
