"""Chooses the lines of the passes that fit into a page. A compiler may print millions."""

from collections import Counter, defaultdict
from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Edit, Stage

_MAX_OPS_PER_BUDGETED_LINE = 0.8
"""The passes are kept whole if their ops come to this share of the budget. Not every line is an op."""


class _Group(NamedTuple):
    """Names edits that are kept or dropped together.

    They are those of one kernel in all passes, or those of one other function in the passes after one phase.
    """

    phase: str | None
    """It is None for a kernel."""
    function: str


class Selection(NamedTuple):
    """Says what the page keeps of the passes."""

    edits: dict[str, list[Edit]]
    """Lists, for each pass, the functions that are kept. A pass that is not listed is kept whole."""
    note: str
    """Tells the reader what was left out."""


def _kernel_times(capture: Capture) -> dict[str, float]:
    """Returns the ms under each kernel's name, and under each prefix of two or more of its words.

    Such a prefix may be the name of the unit that contains the kernel.
    """
    ms_by_name = defaultdict[str, float](float)
    for launch, time in zip(capture.launches, capture.launch_times, strict=True):
        words = (launch.kernel or "").split("_")
        for count in range(2, len(words) + 1):
            ms_by_name["_".join(words[:count])] += time.ms
    return ms_by_name


def _group_of(stage: Stage, edit: Edit, kernel_ms: dict[str, float]) -> _Group:
    symbol = edit.unit.rpartition("@")[2]
    return _Group(None, symbol) if symbol in kernel_ms else _Group(stage.base, edit.unit)


def _choose_groups(
    capture: Capture, line_counts: Counter[_Group], kernel_ms: dict[str, float], budget: int
) -> set[_Group]:
    """Fills the budget with the groups that have most time per line."""
    last_phase = capture.stages[ASM].base if ASM in capture.stages else ""

    def ms_per_line(group: _Group) -> float:
        if group.phase is None:
            return kernel_ms[group.function] / line_counts[group]
        # The host's code matters until the kernels are final, and code that runs once does not matter.
        if group.phase == last_phase or "initializer" in group.function:
            return 0.0
        return (capture.about.total_ms or 1) / line_counts[group]

    kept = set()
    for group in sorted(line_counts, key=lambda group: (-ms_per_line(group), line_counts[group])):
        if line_counts[group] <= budget:
            kept.add(group)
            budget -= line_counts[group]
    return kept


def _describe_omissions(capture: Capture, line_counts: Counter[_Group], dropped: set[_Group]) -> str:
    note = "Passes show only the functions that they changed."
    if not dropped:
        return note
    dropped_lines = sum(line_counts[group] for group in dropped)
    note += f" {dropped_lines:,} of those {line_counts.total():,} lines are left out"

    kernels = set()
    ms = 0.0
    for launch, time in zip(capture.launches, capture.launch_times, strict=True):
        if launch.kernel and _Group(None, launch.kernel) in dropped:
            kernels.add(launch.kernel)
            ms += time.ms
    if kernels and capture.about.total_ms:
        share = ms / capture.about.total_ms
        note += f", among them the passes of {len(kernels)} kernels with {share:.0%} of the time"
    return f"{note}. The phases and the instructions are complete."


def select_lines(capture: Capture, budget: int) -> Selection:
    """Selects at most `budget` lines of the passes.

    If the passes do not fit whole, each keeps only functions that it changed. Of those, the ones with most
    time per line come first.
    """
    passes = [stage for stage in capture.stages.values() if stage.kind == "pass"]
    if sum(stage.ops for stage in passes) <= _MAX_OPS_PER_BUDGETED_LINE * budget:
        return Selection({}, "")

    kernel_ms = _kernel_times(capture)
    grouped_edits: dict[str, list[tuple[_Group, Edit]]] = {stage.name: [] for stage in passes}
    line_counts = Counter[_Group]()
    for stage in passes:
        for edit in capture.edits(stage.name):
            group = _group_of(stage, edit, kernel_ms)
            grouped_edits[stage.name].append((group, edit))
            line_counts[group] += max(1, sum(last - first + 1 for first, last in edit.lines))

    kept = _choose_groups(capture, line_counts, kernel_ms, budget)
    kept_edits = {}
    for name, pairs in grouped_edits.items():
        kept_edits[name] = [edit for group, edit in pairs if group in kept]
    return Selection(kept_edits, _describe_omissions(capture, line_counts, line_counts.keys() - kept))
