"""Says which launches and nodes of one side a row of a comparison stands for."""

from collections.abc import Mapping
from typing import Any, Literal

from opblame.analysis.totals import launches_by_node
from opblame.model.capture import Capture
from opblame.model.library_log import Log


class RowsOfSide:
    """Reads the rows for side `a` or `b`. The other side may have other names for the same work."""

    def __init__(self, contents: Capture | Log, side: Literal["a", "b"]) -> None:
        self._side = side
        self._launches = [] if isinstance(contents, Log) else contents.launches
        nodes = [] if isinstance(contents, Log) else contents.nodes
        self._index_of = {node.name: index for index, node in enumerate(nodes)}
        self._launches_of_node = launches_by_node(self._launches)

    def describe(self, row: Mapping[str, Any]) -> dict[str, list[int]]:
        """A row of `diff` has only its launches, and one that an earlier release stored only its nodes."""
        names = row.get(f"{self._side}_nodes", ())
        nodes = [self._index_of[name] for name in names if name in self._index_of]
        launches = row.get(f"{self._side}_launches")
        if launches is None:
            launches = [index for node in nodes for index in self._launches_of_node.get(node, ())]
        if self._launches:
            computing_first = sorted(launches, key=lambda index: self._launches[index].inserted)
            nodes += [node for index in computing_first for node in self._launches[index].nodes]
        return {"launches": list(dict.fromkeys(launches)), "nodes": list(dict.fromkeys(nodes))}
