"""Finds the outputs that a runner does not repeat."""

import time
from collections.abc import Iterator, Mapping

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.runtime.inputs import Array
from opblame.runtime.runner import Runner

_FEWEST_RUNS, _MOST_RUNS, _SECONDS = 3, 40, 1.0


def further_outputs(runner: Runner) -> Iterator[list[Array]]:
    """Of enough plain runs to show whether they vary.

    One is not enough. A small tensor can draw the same by chance, and ONNX Runtime's Dropout with the seed 0
    always does so in its first two runs.
    """
    end = time.monotonic() + _SECONDS
    for done in range(_MOST_RUNS):
        if done >= _FEWEST_RUNS and time.monotonic() > end:
            return
        runner.run(1)
        yield runner.outputs()


def varying_outputs(runner: Runner, first: Mapping[str, Array]) -> set[str]:
    """`first` has the outputs of an earlier run, in order."""
    varying: set[str] = set()
    for arrays in further_outputs(runner):
        for name, array in zip(first, arrays, strict=False):
            if name not in varying and not compare_arrays(name, first[name], array)["ok"]:
                varying.add(name)
        if len(varying) == len(first):
            break
    return varying
