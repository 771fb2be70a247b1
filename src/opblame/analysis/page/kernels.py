"""What one side of a comparison runs for some nodes."""

from collections.abc import Sequence
from typing import Any

from opblame.analysis.time.blame import blame
from opblame.model.capture import Capture

_MOST_LAUNCHES, _MOST_INSTRUCTIONS = 8, 60


class Kernels:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._launches: dict[str, list[int]] = {}
        for index, launch in enumerate(capture.launches):
            for node in launch.nodes if capture.launch_times[index].calls else ():
                self._launches.setdefault(capture.nodes[node].name, []).append(index)

    def of(self, nodes: Sequence[str], with_loop: bool) -> dict[str, Any]:
        capture, times = self._capture, self._capture.launch_times
        own = sorted({i for name in nodes for i in self._launches.get(name, ())}, key=lambda i: -times[i].ms)
        loop = blame(capture, f"launch:{own[0]}")["hot_loop"] if with_loop and own and capture.code else None
        return {
            "nodes": list(nodes),
            "launches": [
                {"name": capture.launches[i].name, "kernel": capture.launches[i].kernel, "ms": times[i].ms}
                for i in own[:_MOST_LAUNCHES]
            ],
            "loop": loop
            and {
                **{key: value for key, value in loop.items() if key != "rows"},
                "count": len(loop["rows"]),
                "rows": [(row["ms"], row["text"]) for row in _hottest_stretch(loop["rows"])],
            },
        }


def _hottest_stretch(rows: Sequence[Any]) -> Sequence[Any]:
    hottest = max(range(len(rows)), key=lambda index: rows[index]["ms"], default=0)
    start = max(0, min(hottest - _MOST_INSTRUCTIONS // 2, len(rows) - _MOST_INSTRUCTIONS))
    return rows[start : start + _MOST_INSTRUCTIONS]
