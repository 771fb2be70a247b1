"""Describes the loop in which a target spends most time: its instructions, and their vector width."""

from bisect import bisect_right
from typing import NamedTuple

from opblame.analysis.results.stages import HotLoop, LoopFigures
from opblame.analysis.stages.listing_rows import RowBuilder
from opblame.analysis.time.loop_detection import (
    Stretch,
    hottest_loop,
    instruction_mix,
    loops_of,
    vector_width,
)
from opblame.analysis.totals import ms_by_line, sum_ms, times_by_launch, total_ms
from opblame.build.attribution import has_origins
from opblame.formats.machine_code.instructions import ARCHITECTURES, is_call
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Code, Kernel
from opblame.model.sums import largest
from opblame.model.timing import LineTime

_MIN_HOT_SAMPLES = 10
"""With fewer samples, it is chance which code has most, and none is called hot."""
_MIN_LISTED_SHARE = 0.2
"""A hot loop in a runtime's own code is shown only if the listed code has this share of the time."""


def loop_noun(is_loop: bool, samples: int) -> str:
    """Returns what the code that has most of a target's samples may be called."""
    return f"{'hot' if samples >= _MIN_HOT_SAMPLES else 'barely sampled'} {'loop' if is_loop else 'code'}"


def _hottest_kernel(code: Code, line_ms: dict[int, float]) -> Kernel:
    starts = [kernel.first for kernel in code.kernels]
    index = largest((bisect_right(starts, line) - 1, ms) for line, ms in line_ms.items())
    return code.kernels[index or 0]


def is_listed_enough(capture: Capture, times: list[LineTime], working_ms: float) -> bool:
    """In a runtime's code, a few samples that were listed say nothing of a launch whose own code was not."""
    return has_origins(capture) or sum_ms(times) >= _MIN_LISTED_SHARE * working_ms


class FoundLoop(NamedTuple):
    """Holds a hot loop without the text of its instructions."""

    figures: LoopFigures
    ms_by_line: dict[int, float]
    """This has each of its lines in `asm`, in order."""
    launches: set[int]


class LoopFinder:
    """Finds the hot loops of any number of targets. `all_times` are in `asm`, and include the targets'."""

    def __init__(self, capture: Capture, all_times: list[LineTime]) -> None:
        self._capture = capture
        self._loops_by_kernel: dict[Kernel, list[Stretch]] = {}
        self.by_launch = times_by_launch(all_times)

    def _loops(self, code: Code, kernel: Kernel) -> list[Stretch]:
        if kernel not in self._loops_by_kernel:
            part = slice(kernel.first - 1, kernel.last)
            texts = [line.text for line in self._capture.listing(ASM).lines[part]]
            self._loops_by_kernel[kernel] = loops_of(code.architecture, code.addresses[part], texts)
        return self._loops_by_kernel[kernel]

    def find(self, times: list[LineTime], nodes: set[int]) -> FoundLoop | None:
        """Returns the loop that has most of `times`, or None if there is no machine code that can be read.

        `times` and `nodes` are the target's. The loop has all that the target's launches spend in it, which
        may include the time of other nodes.
        """
        capture = self._capture
        code = capture.code
        target_ms = ms_by_line(times)
        if code is None or not target_ms or code.architecture not in ARCHITECTURES:
            return None
        listing = capture.listing(ASM)
        kernel = _hottest_kernel(code, target_ms)
        ms_by_position = {line - kernel.first: ms for line, ms in target_ms.items()}
        positions, is_loop = hottest_loop(self._loops(code, kernel), ms_by_position)
        lines = {kernel.first + position for position in positions}

        launches = {time.launch for time in times if time.line in lines}
        launch_times = (time for launch in sorted(launches) for time in self.by_launch[launch])
        loop_times = [time for time in launch_times if time.line in lines]
        loop_ms = ms_by_line(loop_times)
        # An epilogue shares its loop with other nodes' code, whose width says nothing about this node's.
        own_lines = [line for line in lines if line in target_ms or not nodes.isdisjoint(listing[line].nodes)]
        bits = vector_width(code.architecture, [listing[line].text for line in own_lines])
        called_ms = sum(target_ms.get(line, 0.0) for line in lines if is_call(listing[line].text))
        figures: LoopFigures = {
            "kernel": kernel.name,
            "is_loop": is_loop,
            "ms": sum(loop_ms.values()),
            "launch_ms": total_ms(capture, launches),
            "samples": sum(time.samples for time in loop_times),
            "in_calls": called_ms > sum(target_ms.get(line, 0.0) for line in lines) / 2,
            "scalar": bits == 0,
            "vector_bits": bits,
        }
        return FoundLoop(figures, {line: loop_ms.get(line, 0.0) for line in sorted(lines)}, launches)


def hot_loop(
    capture: Capture, times: list[LineTime], nodes: set[int], all_times: list[LineTime]
) -> HotLoop | None:
    """Returns the loop that `LoopFinder` finds, with its instructions."""
    found = LoopFinder(capture, all_times).find(times, nodes)
    if found is None or capture.code is None:
        return None
    listing = capture.listing(ASM)
    launched_nodes = {node for index in found.launches for node in capture.launches[index].nodes}
    builder = RowBuilder(capture, ASM, nodes=launched_nodes)
    return {
        **found.figures,
        "mix": instruction_mix(capture.code.architecture, [listing[line].text for line in found.ms_by_line]),
        "rows": [builder.row(line, ms) for line, ms in found.ms_by_line.items()],
    }
