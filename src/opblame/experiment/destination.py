"""Says where a capture or a comparison is written, also one that stopped early."""

import itertools
import os
from dataclasses import replace
from pathlib import Path

from opblame.io.outputs import Guard, OutputKind
from opblame.model.errors import RunError
from opblame.store.comparison_file import is_comparison
from opblame.store.program_file import is_program
from opblame.store.ranks_file import is_ranks
from opblame.store.schema import APPLICATION_ID, has_application_id
from opblame.store.writer import CaptureWriter


def _holds_captures(path: Path) -> bool:
    return has_application_id(path, APPLICATION_ID) or is_program(path) or is_ranks(path)


CAPTURE = OutputKind("capture", _holds_captures, may_be_pipe=False)
COMPARISON = OutputKind("comparison", is_comparison, may_be_pipe=False)


def failed_path(path: Path, kind: OutputKind, guard: Guard) -> Path:
    """Returns the place for an output that stopped early: `path` if that is free, else `NAME.failed.opb`.

    Such an output replaces no file but an earlier one that stopped too, even with `--force`.
    """
    if not os.path.exists(path):  # noqa: PTH110
        return path
    unforced = replace(guard, force=False)
    for number in itertools.count(1):
        serial = f"-{number}" if number > 1 else ""
        candidate = path.with_name(f"{path.stem}.failed{serial}{path.suffix}")
        if not os.path.exists(candidate) or unforced.allows(candidate, kind):  # noqa: PTH110
            break
    return candidate


def keep_failed_capture(writer: CaptureWriter, path: Path, guard: Guard, error: RunError) -> None:
    """Finishes a capture with what it has so far, and names its file in the error."""
    error.capture = failed_path(path, CAPTURE, guard)
    writer.about.failure = error.message
    writer.finish(error.capture)
