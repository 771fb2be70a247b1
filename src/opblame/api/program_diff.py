"""Sets the runs of two programs against each other, for `opblame.diff` and `opblame.report`."""

from collections.abc import Callable, Sequence

from opblame.analysis.changes.gate import Gate
from opblame.analysis.programs.diff import WorkloadDiff, diff_programs, diff_workloads
from opblame.analysis.programs.workload_pairs import Matched
from opblame.analysis.results.changes import Diff
from opblame.api.run_file import ProgramFile
from opblame.store.reader import CaptureFile

DiffRuns = Callable[[list[CaptureFile], list[CaptureFile]], Diff]


def captures_of(files: Sequence[ProgramFile], matched: Matched) -> list[CaptureFile | None]:
    """Returns the capture of one workload in each run, where that has one."""
    return [
        file.captures.get(workload.id) if workload else None
        for file, workload in zip(files, matched, strict=True)
    ]


def diff_program_files(
    a: Sequence[ProgramFile], b: Sequence[ProgramFile], diff_runs: DiffRuns, gate: Gate
) -> tuple[Diff, list[WorkloadDiff]]:
    """Returns the answer for the whole, and that for each workload. `diff_runs` compares captures."""
    files = [*a, *b]

    def diff_captures(matched: Matched) -> Diff | None:
        scaled = (capture and capture.per_inference() for capture in captures_of(files, matched))
        captures = list(filter(None, scaled))
        if len(captures) < len(files):
            return None
        return diff_runs(captures[: len(a)], captures[len(a) :])

    programs = [file.program for file in files]
    workloads = diff_workloads(programs, diff_captures)
    return diff_programs(programs[: len(a)], programs[len(a) :], workloads, gate), workloads
