"""Finds the outputs that a runner does not repeat."""

import time
from collections.abc import Iterator, Mapping

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.runtime.inputs import Array
from opblame.runtime.runner import Runner

_MIN_RUNS = 3
_MAX_RUNS = 40
_MAX_SECONDS = 1.0
"""No run starts after this long, once the minimum is reached."""


def further_outputs(runner: Runner) -> Iterator[list[Array]]:
    """Yields the outputs of enough plain runs to show whether they vary.

    One is not enough. A small tensor can draw the same by chance, and ONNX Runtime's Dropout with the seed 0
    always does so in its first two runs.
    """
    deadline = time.monotonic() + _MAX_SECONDS
    for done in range(_MAX_RUNS):
        if done >= _MIN_RUNS and time.monotonic() > deadline:
            return
        runner.run(1)
        yield runner.outputs()


def varying_outputs(runner: Runner, earlier: Mapping[str, Array]) -> set[str]:
    """Returns the names of the outputs in which further runs differ from `earlier`, which is in order."""
    varying: set[str] = set()
    for arrays in further_outputs(runner):
        for name, array in zip(earlier, arrays, strict=False):
            if name not in varying and not compare_arrays(name, earlier[name], array)["ok"]:
                varying.add(name)
        if len(varying) == len(earlier):
            break
    return varying
