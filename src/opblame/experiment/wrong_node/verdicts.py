"""Whether an op that differs from the reference is wrong, or only rounds in another way.

The tested side's inputs and result of each op come from one run. The reference then computes the op from
those very inputs, and again from inputs whose last digits are changed.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.analysis.accuracy.mismatch import (
    is_ill_conditioned,
    is_right_in,
    is_rounded_level,
    narrow_type,
    nudged,
)
from opblame.analysis.accuracy.tolerances import Array, Tolerance
from opblame.analysis.results.runs import OutputRow
from opblame.experiment.cutting.slicer import Slicer
from opblame.model.capture import Capture
from opblame.model.dtypes import is_sequence
from opblame.model.piece import Piece


class Verdict(NamedTuple):
    row: OutputRow
    """The tested side's result, against that of the reference on the same inputs."""
    rounding: str | None
    """Why rounding explains it. None if it is wrong."""


class Judge:
    def __init__(self, slicer: Slicer, capture: Capture, reference: str, tolerance: Tolerance) -> None:
        self._slicer, self._capture, self._reference, self._tolerance = slicer, capture, reference, tolerance

    def verdicts(
        self,
        piece: Piece,
        makers: Mapping[str, Collection[str]],
        actual: Mapping[str, Array],
        like: Mapping[str, Array],
    ) -> dict[str, Verdict]:
        """`makers` has the nodes behind each output of the piece. `like` gives the reference's types."""
        fed = {
            name: actual[name] if is_sequence(actual[name]) else _typed_like(actual[name], like[name])
            for name in (*piece.inputs, *piece.fixed)
        }
        redone = self._slicer.run(piece, fed, self._reference)
        narrow = {name: narrow_type(self._capture, makers[name], redone[name]) for name in piece.outputs}
        verdicts = {}
        for name in piece.outputs:
            row = compare_arrays(name, redone[name], actual[name], self._tolerance)
            why = self._plain_rounding(row, redone[name], actual[name], makers[name], narrow[name])
            verdicts[name] = Verdict(row, why)
        doubtful = [name for name, verdict in verdicts.items() if verdict.rounding is None]
        if doubtful:
            random, coarsest = np.random.default_rng(0), next(filter(None, map(narrow.get, doubtful)), None)
            shaken = fed | {name: nudged(fed[name], random, coarsest) for name in piece.inputs}
            moved = self._slicer.run(piece, shaken, self._reference)
            for name in doubtful:
                if is_ill_conditioned(verdicts[name].row, redone[name], moved[name], self._tolerance):
                    why = "the reference's own result moves as far if the inputs' last digits change"
                    verdicts[name] = verdicts[name]._replace(rounding=why)
        return verdicts

    def _plain_rounding(
        self, row: OutputRow, redone: Array, actual: Array, nodes: Collection[str], narrow: str | None
    ) -> str | None:
        if row["ok"]:
            return "the reference does the same with its inputs"
        if narrow and is_right_in(narrow, redone, actual):
            return f"the setup computes in {narrow}, and is right to that precision"
        if is_rounded_level(row, actual, [node.type for node in self._capture.nodes if node.name in nodes]):
            return "a few values lie so near the middle of two levels that they round to the other"
        return None


def _typed_like(array: Array, like: Array) -> Array:
    return array if array.dtype.kind == "U" else array.astype(like.dtype)
