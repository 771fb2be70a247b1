"""Each inference's launch times, from counters that are running means in whole microseconds."""

import re

import numpy as np
from numpy.typing import NDArray

from opblame.model.graph import Graph
from opblame.model.timing import Inference, Span
from opblame.runtime.host import Timed

_TOLERATED = 0.25
_SERIAL = re.compile(r"_\d+")


def _nanoseconds(means: NDArray[np.int64], warm_up: int) -> NDArray[np.float64]:
    """Inference n took `n * mean(n) - (n-1) * mean(n-1)`, give or take n microseconds of rounding.

    That error cancels in a sum. So where it is large beside a launch, the launch gets its overall mean.
    """
    number = np.arange(1, len(means) + 1)[:, None]
    totals = np.maximum.accumulate(means * number, axis=0)
    steps = np.diff(totals, axis=0, prepend=0)[warm_up:].astype(float)
    coarse = number[warm_up:] > _TOLERATED * steps.mean(0)
    rest = (steps * coarse).sum(0) / np.maximum(coarse.sum(0), 1)
    return np.asarray(np.where(coarse, rest, steps) * 1e3)


def inferences(timed: list[Timed], launches: list[int | None], warm_up: int) -> list[Inference]:
    """`launches` has each counter's launch, in the order of running. Spans are end to end from the start."""
    means = np.array([row.counters for row in timed], np.int64).reshape(len(timed), len(launches))
    lengths = _nanoseconds(means, warm_up)
    # A mean of 0 is what a view has, and also what an op has that takes less than a microsecond.
    ran = [column for column, launch in enumerate(launches) if launch is not None and means[-1, column]]
    ids = [launch for column in ran if (launch := launches[column]) is not None]
    found = []
    for row, own in zip(timed[warm_up:], lengths[:, ran], strict=True):
        scale = min(1.0, row.nanoseconds / max(own.sum(), 1.0))
        edges = [row.start, *(row.start + np.floor(own.cumsum() * scale).astype(np.int64)).tolist()]
        found.append(Inference(row.nanoseconds / 1e6, list(map(Span, ids, edges, edges[1:]))))
    return found


def same_ops(graph: Graph, recorded: Graph) -> list[int | None]:
    """For each op of one process's graph, its position in another's.

    The numbers in generated names differ between processes, and so can the order of running. So an op is
    known by its name less those numbers, and by all that feeds it.
    """

    def keys(graph: Graph) -> list[int]:
        made: dict[str, int] = {name: hash(name) for name in graph.inputs}
        found = []
        for op in graph.ops:
            feeds = tuple(made.get(name, 0) for name in op.inputs)
            results = tuple(graph.tensors.get(name) for name in op.outputs)
            found.append(hash((op.type, _SERIAL.sub("", op.name), feeds, results)))
            made |= {name: hash((found[-1], port)) for port, name in enumerate(op.outputs)}
        return found

    alike: dict[int, list[int]] = {}
    for index, key in enumerate(keys(recorded)):
        alike.setdefault(key, []).append(index)
    found: list[int | None] = []
    for op, key in zip(graph.ops, keys(graph), strict=True):
        choices = alike.get(key, [])
        found.append(min(choices, key=lambda index: recorded.ops[index].name != op.name, default=None))
        alike[key] = [index for index in choices if index != found[-1]]
    return found
