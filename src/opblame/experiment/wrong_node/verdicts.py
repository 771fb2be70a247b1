"""Says whether an op that differs from the reference is wrong, or only rounds in another way.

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
from opblame.experiment.cutting.slicer import Slicer, tensors_fed_to
from opblame.experiment.wrong_node.probe import Values
from opblame.model.capture import Capture
from opblame.model.dtypes import is_sequence
from opblame.model.piece import Piece


class Verdict(NamedTuple):
    """What was found out about one tensor."""

    row: OutputRow
    """This compares the tested side's result with the reference's on the same inputs."""
    rounding: str | None
    """This says how rounding explains the tensor. It is None if the tensor is wrong."""
    recomputed: Array
    """This is the reference's result on the same inputs."""


class Judge:
    """Gives verdicts on pieces of one model."""

    def __init__(self, slicer: Slicer, capture: Capture, reference: str, tolerance: Tolerance) -> None:
        self._slicer = slicer
        self._capture = capture
        self._reference = reference
        self._tolerance = tolerance

    def verdicts(
        self, piece: Piece, producers: Mapping[str, Collection[str]], values: Values
    ) -> dict[str, Verdict]:
        """Returns a verdict for each output of the piece. `producers` has the nodes that compute each."""
        inputs = {
            tensor: _in_dtype_of(values.actual[tensor], values.expected[tensor])
            for tensor in tensors_fed_to(piece)
        }
        recomputed = self._slicer.run(piece, inputs, self._reference)

        verdicts = {}
        narrow_types = {}
        for tensor in piece.outputs:
            actual = values.actual[tensor]
            narrow_types[tensor] = narrow_type(self._capture, producers[tensor], recomputed[tensor])
            row = compare_arrays(tensor, recomputed[tensor], actual, self._tolerance)
            why = self._evident_rounding(
                row, recomputed[tensor], actual, producers[tensor], narrow_types[tensor]
            )
            verdicts[tensor] = Verdict(row, why, recomputed[tensor])

        unexplained = [tensor for tensor, verdict in verdicts.items() if verdict.rounding is None]
        if unexplained:
            precision = next((narrow_types[tensor] for tensor in unexplained if narrow_types[tensor]), None)
            perturbed = self._run_on_perturbed_inputs(piece, inputs, precision)
            for tensor in unexplained:
                row = verdicts[tensor].row
                if is_ill_conditioned(row, recomputed[tensor], perturbed[tensor], self._tolerance):
                    why = "the reference's own result moves as far if the inputs' last digits change"
                    verdicts[tensor] = verdicts[tensor]._replace(rounding=why)
        return verdicts

    def _evident_rounding(
        self, row: OutputRow, recomputed: Array, actual: Array, nodes: Collection[str], narrow: str | None
    ) -> str | None:
        """Says how rounding explains a result, if that shows without another run.

        `narrow` names the narrow float in which the tested setup computes the nodes, if it uses one.
        """
        if row["ok"]:
            return "the reference does the same with its inputs"
        if narrow and is_right_in(narrow, recomputed, actual):
            return f"the setup computes in {narrow}, and is right to that precision"
        op_types = [node.type for node in self._capture.nodes if node.name in nodes]
        if is_rounded_level(row, actual, op_types):
            return "a few values lie so near the middle of two levels that they round to the other"
        return None

    def _run_on_perturbed_inputs(
        self, piece: Piece, inputs: Mapping[str, Array], precision: str | None
    ) -> dict[str, Array]:
        """Runs the reference with the inputs' last digits changed: in `precision`, or in their own dtype."""
        random = np.random.default_rng(0)
        perturbed = dict(inputs)
        for tensor in piece.inputs:
            perturbed[tensor] = nudged(inputs[tensor], random, precision)
        return self._slicer.run(piece, perturbed, self._reference)


def _in_dtype_of(array: Array, other: Array) -> Array:
    """Casts a tensor of numbers to another's dtype. Sequences and text stay as they are."""
    if is_sequence(array) or array.dtype.kind == "U":
        return array
    return array.astype(other.dtype)
