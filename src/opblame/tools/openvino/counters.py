"""Works out each inference's launch times from counters, which are running means in whole microseconds."""

import re

import numpy as np
from numpy.typing import NDArray

from opblame.model.graph import Graph
from opblame.model.timing import Inference, Span
from opblame.runtime.host import Timed

_MAX_ROUNDING_SHARE = 0.25
"""One inference's time of a launch is used only while its rounding error is at most this share of it."""
_SERIAL_NUMBER = re.compile(r"_\d+")


def _durations_ns(means: NDArray[np.int64], warm_up: int) -> NDArray[np.float64]:
    """Returns a row for each inference after the warm-up, with a column for each counter.

    Inference n took `n * mean(n) - (n-1) * mean(n-1)`, give or take n microseconds of rounding. That error
    cancels in a sum. So the inferences in which it is large beside a launch get their mean for that launch.
    """
    inference_number = np.arange(1, len(means) + 1)[:, None]
    totals = np.maximum.accumulate(means * inference_number, axis=0)
    microseconds = np.diff(totals, axis=0, prepend=0)[warm_up:].astype(float)
    is_coarse = inference_number[warm_up:] > _MAX_ROUNDING_SHARE * microseconds.mean(axis=0)
    coarse_sums = np.where(is_coarse, microseconds, 0).sum(axis=0)
    coarse_means = coarse_sums / np.maximum(is_coarse.sum(axis=0), 1)
    return np.asarray(np.where(is_coarse, coarse_means, microseconds) * 1e3)


def _spans_end_to_end(inference: Timed, launches: list[int], durations_ns: NDArray[np.float64]) -> list[Span]:
    """Lays the launches out from the inference's start, and shrinks them if they would last longer."""
    scale = min(1.0, inference.nanoseconds / max(durations_ns.sum(), 1.0))
    offsets = np.floor(durations_ns.cumsum() * scale).astype(np.int64)
    ends = (inference.start + offsets).tolist()
    starts = [inference.start, *ends]
    return list(map(Span, launches, starts, ends))


def inferences(timed: list[Timed], launches: list[int | None], warm_up: int) -> list[Inference]:
    """Returns the inferences after the warm-up. `launches` has each counter's, in the order of running."""
    means = np.array([inference.counters for inference in timed], np.int64).reshape(len(timed), len(launches))
    durations_ns = _durations_ns(means, warm_up)
    timed_columns = []
    timed_launches = []
    for column, launch in enumerate(launches):
        # A mean of 0 is what a view has, and also what an op has that takes less than a microsecond.
        if launch is not None and means[-1, column]:
            timed_columns.append(column)
            timed_launches.append(launch)
    return [
        Inference(inference.nanoseconds / 1e6, _spans_end_to_end(inference, timed_launches, durations))
        for inference, durations in zip(timed[warm_up:], durations_ns[:, timed_columns], strict=True)
    ]


def _structural_hashes(graph: Graph) -> list[int]:
    """Hashes each op by its type, its name without serial numbers, its results, and all that feeds it."""
    tensor_hashes = {name: hash(name) for name in graph.inputs}
    op_hashes = []
    for op in graph.ops:
        inputs = tuple(tensor_hashes.get(name, 0) for name in op.inputs)
        results = tuple(graph.tensors.get(name) for name in op.outputs)
        op_hash = hash((op.type, _SERIAL_NUMBER.sub("", op.name), inputs, results))
        op_hashes.append(op_hash)
        for port, name in enumerate(op.outputs):
            tensor_hashes[name] = hash((op_hash, port))
    return op_hashes


def match_ops(graph: Graph, recorded: Graph) -> list[int | None]:
    """Returns, for each op of one process's graph, its position in another's.

    The numbers in generated names differ between processes, and so can the order of running. So ops are
    matched by their structure. Among equal ones, that with the same name is preferred.
    """
    free_by_hash: dict[int, list[int]] = {}
    for position, op_hash in enumerate(_structural_hashes(recorded)):
        free_by_hash.setdefault(op_hash, []).append(position)
    positions: list[int | None] = []
    for op, op_hash in zip(graph.ops, _structural_hashes(graph), strict=True):
        free = free_by_hash.get(op_hash)
        if not free:
            positions.append(None)
            continue
        with_same_name = (position for position in free if recorded.ops[position].name == op.name)
        match = next(with_same_name, free[0])
        free.remove(match)
        positions.append(match)
    return positions
