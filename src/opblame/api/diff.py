"""Two existing runs or logs, set against each other."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from opblame.analysis.changes.launch_pairs import alarms, pair_launches
from opblame.analysis.changes.pairs import Sides
from opblame.analysis.changes.table import check_percentage, cut_rows, tabulate
from opblame.analysis.memory.peak import peak_change
from opblame.analysis.onednn.batches import batch_files
from opblame.analysis.onednn.operation_pairs import OperationPair, pair_operations
from opblame.analysis.results.changes import Diff
from opblame.api.run import Run, as_paths, contents, guard_of
from opblame.io.files import StrPath
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.library_log import Log
from opblame.store.reader import CaptureFile
from opblame.views.onednn.batch_files import write_batches

Side = Run | StrPath | Sequence[Run | StrPath]


def _opened(side: Side, stack: ExitStack) -> list[Run]:
    given = side if isinstance(side, Sequence) and not isinstance(side, str) else [side]
    if not given:
        raise OpblameError("a side of the comparison is empty", "give one run or log, or more, for each")
    runs: list[Run] = []
    for each in given:
        runs += (
            [each] if isinstance(each, Run) else [stack.enter_context(Run(path)) for path in as_paths(each)]
        )
    return runs


def _timed(run: Run) -> Log | CaptureFile:
    found = contents(run)
    if isinstance(found, CaptureFile) and found.plan and not found.about.total_ms:
        return found
    if not (found.lines.get("exec") if isinstance(found, Log) else found.about.total_ms):
        raise OpblameError(f"{run.path} has no times to compare", "`opblame top` on it says why")
    if scaled := found if isinstance(found, Log) else found.per_inference():
        return scaled
    raise OpblameError(
        f"{run.path} has the samples of an unknown number of inferences, which compare with no others",
        "use `opblame compare`, or logs with PERF-REPORT times",
    )


def diff(
    a: Side,
    b: Side,
    *,
    any_type: bool = False,
    fail_above: float | None = None,
    limit: int | None = None,
    benchdnn: StrPath | None = None,
    onednn_version: str | None = None,
    force: bool = False,
) -> Diff:
    """What takes longer in `b` than in `a`, and why. Each is a capture, a log, or several runs.

    The keywords are the options of `opblame diff`. A gate that fails fills `failures`, and raises nothing.
    """
    check_percentage(fail_above)
    with ExitStack() as stack, collector_paused():
        first, second = _opened(a, stack), _opened(b, stack)
        found = [_timed(run) for run in (*first, *second)]
        logs = [each for each in found if isinstance(each, Log)]
        captures = [each for each in found if isinstance(each, CaptureFile)]
        if logs and captures:
            raise OpblameError(
                "a log has no nodes, and cannot be compared with the recording of a model",
                "give two of one kind",
            )
        if captures and (benchdnn or any_type):
            raise OpblameError("--benchdnn and --any-type are for oneDNN logs", "leave them out")
        cut = len(first)
        abouts, peak = (
            [each.about for each in found],
            peak_change(captures[0], captures[cut]) if captures else None,
        )
        if logs:
            sides = pair_operations(logs[:cut], logs[cut:], any_type)
        elif all(about.total_ms for about in abouts):
            sides = pair_launches(captures[:cut], captures[cut:])
        elif peak and fail_above is None:
            sides = Sides([], [], alarms(captures))
        else:
            untimed = next(each for each in captures if not each.about.total_ms)
            raise OpblameError(f"{untimed.path} has no times to compare", "import a profile along with it")
        result = tabulate(sides, abouts[:cut], abouts[cut:], fail_above)
        result["peak"] = peak
    if benchdnn:
        worse = [p for p in sides.pairs if p.verdict in ("slower", "added") and isinstance(p, OperationPair)]
        operations = sorted(
            (each for pair in worse for each in pair.operations[1]), key=lambda each: -each.ms
        )
        result["benchdnn"] = write_batches(
            batch_files(logs[cut], operations, onednn_version),
            Path(benchdnn),
            guard_of([*first, *second], force),
        )
    cut_rows(result["rows"], result["notes"], limit)
    return result
