"""Describes what one side of a comparison runs for some nodes."""

from collections.abc import Sequence
from typing import Any

from opblame.analysis.results.stages import HotLoop, ShowRow
from opblame.analysis.time.blame import blame
from opblame.model.capture import Capture

_MAX_LAUNCHES = 8
_MAX_INSTRUCTIONS = 60


class Kernels:
    """Looks up the launches that ran for a node of one capture, by the node's name."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._launches_by_node: dict[str, list[int]] = {}
        for index, launch in enumerate(capture.launches):
            if capture.launch_times[index].calls:
                for node in launch.nodes:
                    self._launches_by_node.setdefault(capture.nodes[node].name, []).append(index)

    def describe(self, nodes: Sequence[str], with_loop: bool) -> dict[str, Any]:
        """Returns the slowest launches of the nodes and, if asked, the hot loop of the very slowest."""
        capture = self._capture
        launches = {index for name in nodes for index in self._launches_by_node.get(name, ())}
        slowest_first = sorted(launches, key=lambda index: -capture.launch_times[index].ms)
        loop = None
        if with_loop and slowest_first and capture.code:
            loop = blame(capture, f"launch:{slowest_first[0]}")["hot_loop"]
        return {
            "nodes": list(nodes),
            "launches": [self._launch_row(index) for index in slowest_first[:_MAX_LAUNCHES]],
            "loop": _shortened_loop(loop) if loop else None,
        }

    def _launch_row(self, index: int) -> dict[str, Any]:
        launch = self._capture.launches[index]
        return {"name": launch.name, "kernel": launch.kernel, "ms": self._capture.launch_times[index].ms}


def _shortened_loop(loop: HotLoop) -> dict[str, Any]:
    """Returns the loop with only the time and the text of the instructions around its hottest one."""
    return {
        **{key: value for key, value in loop.items() if key != "rows"},
        "count": len(loop["rows"]),
        "rows": [(row["ms"], row["text"]) for row in _around_hottest(loop["rows"])],
    }


def _around_hottest(rows: Sequence[ShowRow]) -> Sequence[ShowRow]:
    hottest = max(range(len(rows)), key=lambda index: rows[index]["ms"], default=0)
    start = max(0, min(hottest - _MAX_INSTRUCTIONS // 2, len(rows) - _MAX_INSTRUCTIONS))
    return rows[start : start + _MAX_INSTRUCTIONS]
