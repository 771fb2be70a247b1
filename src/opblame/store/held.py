"""Has the parts of a capture that stay in memory, for a writer or between two open captures."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakValueDictionary

from opblame.model.compilation import Launch, Listing
from opblame.model.def_use import DefUse
from opblame.model.gc_pause import collector_paused
from opblame.model.graph import Graph
from opblame.model.timing import LineTime
from opblame.store.packing import decompress, unpack_graph


class Dataflow:
    """Holds a graph, and its index once that has been asked for."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def def_use(self) -> DefUse:
        return DefUse(self.graph)


_DATAFLOWS: WeakValueDictionary[bytes, Dataflow] = WeakValueDictionary()


def shared_dataflow(blob: bytes) -> Dataflow:
    """Unpacks a graph, unless an open capture has it already. Two runs of one model have the same."""
    dataflow = _DATAFLOWS.get(blob)
    if dataflow is None:
        with collector_paused():
            dataflow = _DATAFLOWS[blob] = Dataflow(unpack_graph(json.loads(decompress(blob))))
    return dataflow


@dataclass
class Held:
    """A writer holds these parts in memory, so that what it has been given need not be read back."""

    dataflows: dict[str, Dataflow] = field(default_factory=dict)
    """These are not in its database until it finishes, since they may still be replaced."""
    listings: dict[str, Listing] = field(default_factory=dict)
    line_times: dict[str, list[LineTime]] = field(default_factory=dict)
    launches: list[Launch] | None = None
