"""Computes a model's intermediate tensors on the tested setup and on the reference, and compares them."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.analysis.accuracy.mismatch import (
    changed_fusions,
    fusions,
    random_ops,
    tensors_between_launches,
    tensors_downstream_of,
)
from opblame.analysis.accuracy.tolerances import Tolerance, probabilities_in
from opblame.analysis.results.runs import OutputRow
from opblame.experiment.cutting.batching import batches
from opblame.experiment.cutting.slicer import Slicer
from opblame.experiment.sides import Side, record_alone
from opblame.model.graph import UNKNOWN
from opblame.runtime.inputs import Array

_MAX_BATCH_BYTES = 1 << 30
"""One run exposes tensors of at most this many bytes, unless a single tensor is larger."""


class Values(NamedTuple):
    """The same tensors from one run of each side, by their names."""

    expected: dict[str, Array]
    """These are the reference's."""
    actual: dict[str, Array]
    """These are the tested setup's."""

    def has_all(self, tensors: Sequence[str]) -> bool:
        """Says whether these runs exposed all of the tensors."""
        return all(tensor in self.actual for tensor in tensors)


class Probe:
    """Exposes tensors of one model by cutting it off behind them, so that they become outputs."""

    def __init__(self, tested: Side, reference: str, tolerance: Tolerance) -> None:
        self.tested = tested
        self.reference = reference
        """This is the reference's setup."""
        self.slicer = Slicer(tested.request, tested.session)
        self.graph = self.slicer.graph
        self.tolerance = tolerance._replace(probabilities=probabilities_in(self.graph))
        self.fusions = fusions(tested.capture)
        """This gives, for each node in a launch, all the nodes of that launch."""
        self.refused_nodes: list[str] = []
        """`compute_watching_fusions` found that these nodes were fused otherwise than in the whole model."""
        self.random_nodes = random_ops(self.graph)
        self._maybe_random_tensors = tensors_downstream_of(self.random_nodes, self.graph)
        self._planner = self.slicer.planner
        values = tensors_between_launches(self._planner.def_use, self._planner.computed_ops(), self.fusions)
        self.tensors_between_launches = [value for value in values if self.slicer.is_tensor(value)]

    def compute(self, tensors: Sequence[str]) -> Values:
        """Runs both sides once with these tensors exposed. The result has the model's inputs too."""
        expected = self._compute_on_reference(tensors)
        return Values(expected, self.slicer.compute_tensors(tensors, like=expected))

    def compute_watching_fusions(self, tensors: Sequence[str]) -> Values:
        """Does as `compute` does, and adds to `refused_nodes` if exposing the tensors changes a fusion."""
        piece = self._planner.up_to(tensors)
        if not piece.outputs:
            return self.compute(tensors)
        expected = self._compute_on_reference(tensors)
        with ExitStack() as stack:
            request = stack.enter_context(self.slicer.temporary_model(piece, expected))
            side = record_alone(request, stack, runs=1)
            piece_nodes = set(self._planner.names_of(piece.ops))
            self.refused_nodes += changed_fusions(self.fusions, fusions(side.capture), piece_nodes)
            outputs = self.slicer.name_outputs(piece, list(side.outputs.values()))
        return Values(expected, self.slicer.inputs | outputs)

    def batches(self, tensors: Sequence[str]) -> list[list[str]]:
        """Splits tensors, in their order, into lists that are small enough for one run each."""
        types = self.graph.tensors
        return list(batches(tensors, lambda name: types.get(name, UNKNOWN).bytes or 0, _MAX_BATCH_BYTES)) or [
            []
        ]

    def compare(self, tensor: str, values: Values) -> OutputRow:
        """Compares the two sides' values of one tensor."""
        return compare_arrays(tensor, values.expected[tensor], values.actual[tensor], self.tolerance)

    def first_mismatch(self, tensors: Sequence[str], values: Values) -> str | None:
        """Returns the first of the tensors that is beyond tolerance. Random ones cannot be judged."""
        random_tensors = None  # Finding them takes further runs, so it is put off.
        for tensor in tensors:
            if self.compare(tensor, values)["ok"]:
                continue
            if tensor not in self._maybe_random_tensors:
                return tensor
            if random_tensors is None:
                random_tensors = self.random_tensors(tensors, values)
            if tensor not in random_tensors:
                return tensor
        return None

    def random_tensors(self, tensors: Sequence[str], values: Values) -> set[str]:
        """Returns those of the tensors in which the reference differs from itself between runs."""
        piece = self._planner.up_to([tensor for tensor in tensors if tensor in self._maybe_random_tensors])
        return self.slicer.varying_outputs(piece, values.expected | self.slicer.inputs, self.reference)

    def producer_of(self, tensor: str) -> int:
        """Returns the position in `graph` of the op that produces a tensor."""
        op = self._planner.def_use.producer(tensor)
        assert op is not None, "only the results of ops are looked at"
        return op

    def node_of(self, tensor: str) -> str:
        """Returns the name of the node that produces a tensor."""
        return self._planner.def_use.ops[self.producer_of(tensor)].name

    def _compute_on_reference(self, tensors: Sequence[str]) -> dict[str, Array]:
        self.tested.request.progress(f"comparing {len(tensors)} tensors")
        return self.slicer.compute_tensors(tensors, self.reference)
