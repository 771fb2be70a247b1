"""Which lines of the passes fit into a page. A compiler may print millions."""

from collections import Counter, defaultdict
from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Edit, Stage

_Group = tuple[str | None, str]
"""One kernel in all passes; or one other function in the passes after one phase."""


class Selection(NamedTuple):
    edits: dict[str, list[Edit]]
    """By pass: the functions that are kept. A pass that is not listed is kept whole."""
    note: str


def _kernel_times(capture: Capture) -> dict[str, float]:
    """By a kernel's name, and by each start of it, which may be the name of what holds the kernel."""
    found = defaultdict[str, float](float)
    for launch, time in zip(capture.launches, capture.launch_times, strict=True):
        parts = (launch.kernel or "").split("_")
        for count in range(2, len(parts) + 1):
            found["_".join(parts[:count])] += time.ms
    return found


def select_lines(capture: Capture, budget: int) -> Selection:
    """Beyond `budget`, only what a pass changed; and of that, the functions with most time for their
    lines."""
    passes = [stage for stage in capture.stages.values() if stage.kind == "pass"]
    if sum(stage.ops for stage in passes) <= 0.8 * budget:
        return Selection({}, "")
    kernels, packing = _kernel_times(capture), capture.stages[ASM].base if ASM in capture.stages else ""

    def group(stage: Stage, edit: Edit) -> _Group:
        symbol = edit.unit.rpartition("@")[2]
        return (None, symbol) if symbol in kernels else (stage.base, edit.unit)

    def worth(key: _Group) -> float:
        """The host's code matters until the kernels are final, and code that runs once does not."""
        is_idle = key[0] == packing or "initializer" in key[1]
        return (kernels[key[1]] if key[0] is None else 0 if is_idle else capture.about.total_ms or 1) / lines[
            key
        ]

    edits = {
        stage.name: [(group(stage, edit), edit) for edit in capture.edits(stage.name)] for stage in passes
    }
    lines = Counter[_Group]()
    for key, edit in (each for own in edits.values() for each in own):
        lines[key] += max(1, sum(last - first + 1 for first, last in edit.lines))
    kept, left = set(), budget
    for key in sorted(lines, key=lambda key: (-worth(key), lines[key])):
        if lines[key] <= left:
            kept.add(key)
            left -= lines[key]
    note = "Passes show only the functions that they changed."
    if dropped := lines.keys() - kept:
        timed = zip(capture.launches, capture.launch_times, strict=True)
        cold = [(launch.kernel, time.ms) for launch, time in timed if (None, launch.kernel) in dropped]
        note += f" {lines.total() - (budget - left):,} of those {lines.total():,} lines are left out"
        if cold and capture.about.total_ms:
            share = sum(ms for _, ms in cold) / capture.about.total_ms
            note += f", among them the passes of {len(dict(cold))} kernels with {share:.0%} of the time"
        note += ". The phases and the instructions are whole."
    return Selection({name: [edit for key, edit in own if key in kept] for name, own in edits.items()}, note)
