"""Finds the outputs that a session does not repeat."""

import time
from collections.abc import Iterator, Mapping

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.runtime.inputs import Array
from opblame.tools.base.session import Session

_FEWEST_RUNS, _MOST_RUNS, _SECONDS = 3, 40, 1.0


def further_outputs(session: Session) -> Iterator[list[Array]]:
    """Of enough plain runs to show whether they vary.

    One is not enough. A small tensor can draw the same by chance, and ONNX Runtime's Dropout with the seed 0
    always does so in its first two runs.
    """
    end = time.monotonic() + _SECONDS
    for done in range(_MOST_RUNS):
        if done >= _FEWEST_RUNS and time.monotonic() > end:
            return
        session.run(1)
        yield session.outputs()


def varying_outputs(session: Session, first: Mapping[str, Array]) -> set[str]:
    """`first` has the outputs of an earlier run, in order."""
    varying: set[str] = set()
    for arrays in further_outputs(session):
        for name, array in zip(first, arrays, strict=False):
            if name not in varying and not compare_arrays(name, first[name], array)["ok"]:
                varying.add(name)
        if len(varying) == len(first):
            break
    return varying
