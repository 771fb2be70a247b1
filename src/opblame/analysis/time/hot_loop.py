"""The loop that holds most of some time, with its instructions and their width."""

from bisect import bisect_right

from opblame.analysis.results.stages import HotLoop
from opblame.analysis.stages.show import RowMaker
from opblame.analysis.time.loop_detection import hottest_loop, instruction_mix, vector_width
from opblame.analysis.totals import ms_by_line
from opblame.formats.machine_code.instructions import ARCHITECTURES
from opblame.model.capture import Capture
from opblame.model.compilation import ASM
from opblame.model.sums import largest
from opblame.model.timing import LineTime


def hot_loop(
    capture: Capture, times: list[LineTime], nodes: set[int], in_asm: list[LineTime]
) -> HotLoop | None:
    """The loop that holds most of `times`, shown with all that their launches spend in it by `in_asm`."""
    code, own_ms = capture.code, ms_by_line(times)
    if code is None or not own_ms or code.architecture not in ARCHITECTURES:
        return None
    listing = capture.listing(ASM)
    firsts = [kernel.first for kernel in code.kernels]
    kernel = code.kernels[largest((bisect_right(firsts, line) - 1, ms) for line, ms in own_ms.items()) or 0]
    texts = [line.text for line in listing.lines[kernel.first - 1 : kernel.last]]
    addresses = code.addresses[kernel.first - 1 : kernel.last]
    by_position = {line - kernel.first: held for line, held in own_ms.items()}
    positions, is_loop = hottest_loop(code.architecture, addresses, texts, by_position)
    lines = {kernel.first + position for position in positions}

    launches = {time.launch for time in times if time.line in lines}
    inside = [time for time in in_asm if time.launch in launches and time.line in lines]
    ms = ms_by_line(inside)
    # An epilogue shares its loop with other nodes' code, whose width says nothing about this node's.
    own = [
        listing[line].text for line in lines if line in own_ms or not nodes.isdisjoint(listing[line].nodes)
    ]
    bits = vector_width(code.architecture, own)
    maker = RowMaker(
        capture, ASM, nodes={node for index in launches for node in capture.launches[index].nodes}
    )
    return {
        "kernel": kernel.name,
        "is_loop": is_loop,
        "ms": sum(ms.values()),
        "launch_ms": sum(capture.launch_times[index].ms for index in launches),
        "samples": sum(time.samples for time in inside),
        "scalar": bits == 0,
        "vector_bits": bits,
        "mix": instruction_mix(code.architecture, [texts[position] for position in positions]),
        "rows": [maker.row(line, ms.get(line, 0.0)) for line in sorted(lines)],
    }
