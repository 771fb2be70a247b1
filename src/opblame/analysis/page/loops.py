"""Finds the hot loop of each launch and of each node, as `blame` would."""

from collections.abc import Iterable
from typing import NamedTuple

from opblame.analysis.time.hot_loop import FoundLoop, LoopFinder, is_listed_enough
from opblame.analysis.totals import charged_nodes, launches_by_node
from opblame.model.capture import Capture
from opblame.model.compilation import ASM
from opblame.model.timing import LineTime


class Loops(NamedTuple):
    """Holds the distinct loops, and which of them each launch and each node has."""

    found: list[FoundLoop]
    of_launch: dict[int, int]
    of_node: dict[int, int]


def all_loops(capture: Capture) -> Loops:
    """Returns the loops of those launches and nodes that have one."""
    all_times = capture.line_times(ASM)
    finder = LoopFinder(capture, all_times)
    by_node: dict[int, list[LineTime]] = {}
    for time in all_times:
        for node in charged_nodes(capture, time):
            by_node.setdefault(node, []).append(time)
    launches_of_node = launches_by_node(capture.launches)

    loops = Loops([], {}, {})

    def number(times: list[LineTime], nodes: Iterable[int], launches: list[int]) -> int | None:
        working_ms = sum(capture.launch_times[at].ms - capture.launch_times[at].waiting_ms for at in launches)
        loop = finder.find(times, set(nodes)) if is_listed_enough(capture, times, working_ms) else None
        if loop is None:
            return None
        loops.found.append(loop)
        return len(loops.found) - 1

    for index, times in finder.by_launch.items():
        if (loop := number(times, capture.launches[index].nodes, [index])) is not None:
            loops.of_launch[index] = loop
    for node, times in by_node.items():
        launches = launches_of_node.get(node, [])
        is_whole_launch = len(launches) == 1 and len(times) == len(finder.by_launch.get(launches[0], ()))
        loop = loops.of_launch.get(launches[0]) if is_whole_launch else number(times, [node], launches)
        if loop is not None:
            loops.of_node[node] = loop
    return loops
