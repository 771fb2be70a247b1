"""Describes the loop in which a target spends most time: its instructions, and their vector width."""

from bisect import bisect_right

from opblame.analysis.results.stages import HotLoop
from opblame.analysis.stages.listing_rows import RowBuilder
from opblame.analysis.time.loop_detection import hottest_loop, instruction_mix, vector_width
from opblame.analysis.totals import ms_by_line
from opblame.formats.machine_code.instructions import ARCHITECTURES, is_call
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Code, Kernel
from opblame.model.sums import largest
from opblame.model.timing import LineTime


def _hottest_kernel(code: Code, line_ms: dict[int, float]) -> Kernel:
    starts = [kernel.first for kernel in code.kernels]
    index = largest((bisect_right(starts, line) - 1, ms) for line, ms in line_ms.items())
    return code.kernels[index or 0]


def hot_loop(
    capture: Capture, times: list[LineTime], nodes: set[int], all_times: list[LineTime]
) -> HotLoop | None:
    """Returns the loop that has most of `times`, or None if there is no machine code that can be read.

    `times` and `nodes` are the target's, in `asm`. The rows show all that the target's launches spend in
    the loop according to `all_times`, which may include the time of other nodes.
    """
    code = capture.code
    target_ms = ms_by_line(times)
    if code is None or not target_ms or code.architecture not in ARCHITECTURES:
        return None
    listing = capture.listing(ASM)
    kernel = _hottest_kernel(code, target_ms)
    kernel_part = slice(kernel.first - 1, kernel.last)
    texts = [line.text for line in listing.lines[kernel_part]]
    ms_by_position = {line - kernel.first: ms for line, ms in target_ms.items()}
    positions, is_loop = hottest_loop(code.architecture, code.addresses[kernel_part], texts, ms_by_position)
    lines = {kernel.first + position for position in positions}

    launches = {time.launch for time in times if time.line in lines}
    loop_times = [time for time in all_times if time.launch in launches and time.line in lines]
    loop_ms = ms_by_line(loop_times)
    # An epilogue shares its loop with other nodes' code, whose width says nothing about this node's.
    target_lines = [line for line in lines if line in target_ms or not nodes.isdisjoint(listing[line].nodes)]
    bits = vector_width(code.architecture, [listing[line].text for line in target_lines])
    called_ms = sum(target_ms.get(line, 0.0) for line in lines if is_call(listing[line].text))
    launched_nodes = {node for index in launches for node in capture.launches[index].nodes}
    builder = RowBuilder(capture, ASM, nodes=launched_nodes)
    return {
        "kernel": kernel.name,
        "is_loop": is_loop,
        "ms": sum(loop_ms.values()),
        "launch_ms": sum(capture.launch_times[index].ms for index in launches),
        "samples": sum(time.samples for time in loop_times),
        "in_calls": called_ms > sum(target_ms.get(line, 0.0) for line in lines) / 2,
        "scalar": bits == 0,
        "vector_bits": bits,
        "mix": instruction_mix(code.architecture, [texts[position] for position in positions]),
        "rows": [builder.row(line, loop_ms.get(line, 0.0)) for line in sorted(lines)],
    }
