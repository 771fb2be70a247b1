"""Sets the ranks of two jobs against each other, rank by rank, for `opblame.diff`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from opblame.analysis.results.changes import Diff
from opblame.analysis.results.common_keys import add_notes
from opblame.api.run_file import RunFile
from opblame.model.errors import OpblameError
from opblame.model.notes import Unmeasured, prefixed
from opblame.model.text import list_some, plural
from opblame.store.reader import CaptureFile

RunsByRank = dict[int | None, list[RunFile]]


def rank_capture(file: RunFile, rank: int, stack: ExitStack) -> CaptureFile:
    """Returns a file's capture of that rank, which lasts as long as the stack."""
    if file.ranks:
        return stack.enter_context(closing(file.ranks.open(rank)))
    return file.require_capture()


def runs_by_rank(files: Sequence[RunFile]) -> RunsByRank:
    """Sorts the runs of a side. The traces of several ranks in a folder are no repeats of one run."""
    runs: RunsByRank = {}
    for file in files:
        if file.ranks:
            for rank in file.ranks.stored.summaries:
                runs.setdefault(rank, []).append(file)
        else:
            device = file.capture and file.capture.about.device
            runs.setdefault(device["rank"] if device else None, []).append(file)
    return runs


def _badness(result: Diff) -> tuple[bool, float]:
    return bool(result["failures"]), result["confirmed_ms"]


def diff_ranks(
    a: RunsByRank, b: RunsByRank, diff_runs: Callable[[list[CaptureFile], list[CaptureFile]], Diff]
) -> Diff:
    """Returns the answer for the rank that loses most, with the gate's failures on all."""
    common = sorted(rank for rank in a.keys() & b.keys() if rank is not None)
    if not common:
        raise OpblameError("the sides have no rank in common", "name one rank of each, as in job.opb:rank0")
    worst: Diff | None = None
    failures = []
    unmeasured: list[str] = []
    for rank in common:
        with ExitStack() as stack:
            result = diff_runs(
                [rank_capture(file, rank, stack) for file in a[rank]],
                [rank_capture(file, rank, stack) for file in b[rank]],
            )
        failures += prefixed(f"rank {rank}", result["failures"])
        unmeasured += map(Unmeasured, result["unmeasured"])
        if worst is None or _badness(result) > _badness(worst):
            worst, shown = result, rank
    assert worst
    if worst["device"]:
        worst["device"]["rank"] = shown
    worst["failures"] = failures
    worst["unmeasured"] = list(dict.fromkeys(unmeasured))
    notes = [f"{plural(len(common), 'rank')} compared; the rows are those of rank {shown}, which loses most"]
    if alone := [str(rank) for rank in (*a, *b) if rank not in common]:
        notes.append(f"these ranks are on one side only, and are not compared: {list_some(alone)}")
    add_notes(worst, [*notes, *unmeasured])
    return worst
