"""Defines `opblame.diff`, which sets two existing runs or logs against each other."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from opblame.analysis.changes.gate import NO_GATE, Gate
from opblame.analysis.changes.groups import BY_NODE, Grouping
from opblame.analysis.changes.launch_pairs import alarms_of_captures, pair_launches
from opblame.analysis.changes.pairs import Sides
from opblame.analysis.changes.table import cut_rows, merged_by_type, tabulate
from opblame.analysis.memory.peak import peak_change
from opblame.analysis.onednn.batches import batch_files
from opblame.analysis.onednn.operation_pairs import OperationPair, pair_operations
from opblame.analysis.results.changes import Diff
from opblame.api.program_diff import DiffRuns, diff_program_files
from opblame.api.rank_diff import diff_ranks, runs_by_rank
from opblame.api.run import Run, file_of
from opblame.api.run_file import RunFile, guard_of, run_paths
from opblame.io.files import StrPath
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.library_log import Log, Operation
from opblame.model.privacy import told_apart
from opblame.store.reader import CaptureFile
from opblame.views.onednn.batch_files import write_batches

Side = Run | StrPath | Sequence[Run | StrPath]


def diff(
    a: Side,
    b: Side,
    *,
    any_type: bool = False,
    by: str | None = None,
    depth: int | None = None,
    fail_above: float | None = None,
    gate: str | None = None,
    fail_inconclusive: bool = False,
    limit: int | None = None,
    timeline: str | None = None,
    benchdnn: StrPath | None = None,
    onednn_version: str | None = None,
    force: bool = False,
) -> Diff:
    """Finds what takes longer in `b` than in `a`, and why. Each is a run or a log, or several of them.

    The keywords are the options of `opblame diff`. A gate that fails fills `failures`, and raises nothing.
    """
    chosen_gate = Gate.of(fail_above, gate, fail_inconclusive)
    grouping = Grouping.of(by or "node", depth)
    diff_runs = partial(diff_captures, gate=chosen_gate, grouping=grouping)
    with ExitStack() as stack, collector_paused():
        files_a = _open_side(a, stack, timeline)
        files_b = _open_side(b, stack, timeline)
        programs_a = [file.program for file in files_a if file.program]
        programs_b = [file.program for file in files_b if file.program]
        are_programs = len(programs_a + programs_b) == len(files_a + files_b)
        logs_a, captures_a = _logs_and_captures([] if are_programs else files_a)
        logs_b, captures_b = _logs_and_captures([] if are_programs else files_b)
        if logs_a or logs_b:
            if captures_a or captures_b:
                raise OpblameError(
                    "a log has no nodes, and cannot be compared with the recording of a model",
                    "give two logs, or two recordings of models",
                )
            sides = _pair_logs(logs_a, logs_b, any_type, grouping, writes_batches=bool(benchdnn))
            result = tabulate(
                sides, [log.about for log in logs_a], [log.about for log in logs_b], chosen_gate
            )
            result["peak"] = None
            if benchdnn:
                batches = batch_files(logs_b[0], _slower_or_added_operations(sides), onednn_version)
                guard = guard_of([*files_a, *files_b], force)
                result["benchdnn"] = write_batches(batches, Path(benchdnn), guard)
        elif benchdnn or any_type:
            raise OpblameError("--benchdnn and --any-type are for oneDNN logs", "leave them out")
        elif are_programs:
            result, _ = diff_program_files(programs_a, programs_b, diff_runs, chosen_gate)
        elif max(len(ranks_a := runs_by_rank(files_a)), len(ranks_b := runs_by_rank(files_b))) > 1:
            result = diff_ranks(ranks_a, ranks_b, partial(_diff_unscaled, diff_runs=diff_runs))
        else:
            result = diff_runs(captures_a, captures_b)
        _tell_sides_apart(result, files_a[0].path, files_b[0].path)
    cut_rows(result["rows"], result["notes"], limit)
    return result


def _pair_logs(a: list[Log], b: list[Log], any_type: bool, grouping: Grouping, writes_batches: bool) -> Sides:
    sides = pair_operations(a, b, any_type)
    if grouping == BY_NODE:
        return sides
    if grouping.by != "type":
        raise OpblameError(f"a log has no {grouping.by}s", "use --by type, or leave --by out")
    if writes_batches:
        raise OpblameError("--benchdnn writes single operations", "leave --by out")
    return sides._replace(pairs=merged_by_type(sides.pairs, len(a), len(b)), by=grouping.by)


def _tell_sides_apart(result: Diff, path_a: Path, path_b: Path) -> None:
    if result["a"]["names"] == result["b"]["names"]:
        result["a"]["label"] = told_apart(path_a, path_b)
        result["b"]["label"] = told_apart(path_b, path_a)


def _open_side(side: Side, stack: ExitStack, timeline: str | None) -> list[RunFile]:
    """Returns the runs of a side. Those that it opens itself last as long as `stack`."""
    members = side if isinstance(side, Sequence) and not isinstance(side, str) else [side]
    if not members:
        raise OpblameError("a side of the comparison is empty", "give one run or log, or more, for each")
    runs = []
    for member in members:
        if isinstance(member, Run):
            runs.append(member.timeline(timeline))
        else:
            runs += [stack.enter_context(Run(path, timeline=timeline)) for path in run_paths(member)]
    return [file_of(run) for run in runs]


def _logs_and_captures(files: Sequence[RunFile]) -> tuple[list[Log], list[CaptureFile]]:
    """Sorts runs by their kind, and scales each capture to one inference. A run without times raises."""
    logs = []
    captures = []
    for file in files:
        contents = file.contents
        if isinstance(contents, Log) and contents.lines.get("exec"):
            logs.append(contents)
        elif isinstance(contents, CaptureFile) and contents.about.total_ms:
            captures.append(_scaled_to_one_inference(contents, file.path))
        elif isinstance(contents, CaptureFile) and contents.plan:  # Its memory can still be compared.
            captures.append(contents)
        else:
            raise OpblameError(f"{file.path} has no times to compare", "`opblame top` on it says why")
    return logs, captures


def _scaled_to_one_inference(capture: CaptureFile, path: Path) -> CaptureFile:
    if capture.about.timeline == "device":  # It is measured step by step.
        return capture
    if scaled := capture.per_inference():
        return scaled
    if capture.about.device:
        raise OpblameError(
            f"{path} marks no steps, so the host's times cannot be compared", "leave --timeline out"
        )
    raise OpblameError(
        f"{path} has samples of an unknown number of inferences, so its times cannot be compared",
        "use `opblame compare`, or logs with PERF-REPORT times",
    )


def _diff_unscaled(a: list[CaptureFile], b: list[CaptureFile], diff_runs: DiffRuns) -> Diff:
    scaled = [_scaled_to_one_inference(capture, capture.path) for capture in (*a, *b)]
    return diff_runs(scaled[: len(a)], scaled[len(a) :])


def _diff_devices(a: list[CaptureFile], b: list[CaptureFile], gate: Gate, grouping: Grouping) -> Diff:
    from opblame.analysis.device.diff import diff_on_device  # Other runs do not wait for numpy.

    on_device = [capture for capture in (*a, *b) if capture.about.timeline == "device"]
    for capture in (*a, *b):
        if capture not in on_device:
            raise OpblameError(
                f"{on_device[0].path} has the times of a device, and {capture.path} those of the host",
                "give two profiles of a device; or add --timeline host, to compare what the host did",
            )
    return diff_on_device(a, b, gate, grouping)


def diff_captures(
    a: list[CaptureFile], b: list[CaptureFile], gate: Gate = NO_GATE, grouping: Grouping = BY_NODE
) -> Diff:
    """Compares times and the peak of memory. Without times and without a gate, the peak alone will do."""
    if any(capture.about.timeline == "device" for capture in (*a, *b)):
        return _diff_devices(a, b, gate, grouping)
    peak = peak_change(a[0], b[0])
    untimed = [capture for capture in (*a, *b) if not capture.about.total_ms]
    if not untimed:
        sides = pair_launches(a, b, grouping)
    elif peak and gate.max_percent is None:
        sides = Sides([], [], alarms_of_captures([*a, *b]))
    else:
        raise OpblameError(f"{untimed[0].path} has no times to compare", "import a profile along with it")
    result = tabulate(sides, [capture.about for capture in a], [capture.about for capture in b], gate)
    result["peak"] = peak
    return result


def _slower_or_added_operations(sides: Sides) -> list[Operation]:
    """Returns such operations of side B, with the one that takes longest first."""
    operations: list[Operation] = []
    for pair in sides.pairs:
        if isinstance(pair, OperationPair) and pair.verdict in ("slower", "added"):
            _, operations_b = pair.operations
            operations += operations_b
    return sorted(operations, key=lambda operation: -operation.ms)
