"""Says whether a tensor's wrong values have any effect on the model's wrong outputs.

A model may compute values that it then throws away. T5 casts log(0) to an integer, for which each runtime
gives another number, and a Where drops it. Such a node differs from the reference, and is not to blame.
"""

from collections.abc import Mapping, Sequence

from opblame.analysis.accuracy.agreement import compare_arrays, with_only_wrong_values
from opblame.analysis.accuracy.tolerances import Array, Tolerance
from opblame.experiment.cutting.slicer import tensors_fed_to
from opblame.experiment.wrong_node.probe import Probe, Values
from opblame.model.errors import OpblameError
from opblame.model.piece import Piece

_EXACT = Tolerance(rtol=0.0, atol=0.0)


class Effects:
    """Runs the rest of the model on the reference, with a tensor's right values and with its wrong ones."""

    def __init__(self, probe: Probe, wrong_outputs: Sequence[str]) -> None:
        self._probe = probe
        self._planner = probe.slicer.planner
        self._outputs = wrong_outputs
        self.discarded: list[str] = []
        """These tensors were found to have no effect."""
        self.explained: set[str] = set()
        """These are the same tensors, and those that inherit their wrong values."""

    def is_carried_on(self, tensor: str, values: Values) -> bool:
        """Says whether a run shows the tensors after this one, and all of them are beyond tolerance too."""
        shown = [later for later in self._results(self._ops_after(tensor)) if later in values.actual]
        return bool(shown) and not any(self._probe.compare(later, values)["ok"] for later in shown)

    def is_discarded(self, tensor: str, right: Array, wrong: Array) -> bool:
        """Says whether the outputs are the very same with either value."""
        if tensor in self._outputs:
            return False
        ops = self._ops_after(tensor)
        later = set(self._results(ops))
        piece = self._planner.piece(self._planner.names_of(ops))
        wrong = with_only_wrong_values(tensor, right, wrong, self._probe.tolerance)
        try:
            fed = self._probe.slicer.compute_tensors(tensors_fed_to(piece), self._probe.reference)
            sides = {**fed, tensor: right}, {**fed, tensor: wrong}
            if self._changed(piece, [output for output in self._outputs if output in later], *sides):
                return False
            between_launches = [each for each in self._probe.tensors_between_launches if each in later]
            inheritors = self._changed(piece, self._probe.batches(between_launches)[0], *sides)
        except OpblameError:  # The wrong values may be what stops the rest, as an index out of range does.
            return False
        self.discarded.append(tensor)
        self.explained.update([tensor, *inheritors])
        return True

    def _changed(
        self, piece: Piece, watched: list[str], right: Mapping[str, Array], wrong: Mapping[str, Array]
    ) -> list[str]:
        """Returns those of the watched tensors that differ at all between two runs of the piece."""
        piece = piece._replace(outputs=watched)
        before = self._probe.slicer.run(piece, right, self._probe.reference)
        after = self._probe.slicer.run(piece, wrong, self._probe.reference)
        return [name for name in watched if not compare_arrays(name, before[name], after[name], _EXACT)["ok"]]

    def _ops_after(self, tensor: str) -> list[int]:
        """Returns the ops on the way from a tensor to the wrong outputs."""
        reached = {tensor}
        ops = []
        for position in self._planner.up_to(self._outputs).ops:
            op = self._probe.graph.ops[position]
            if not reached.isdisjoint(op.inputs):
                reached.update(op.outputs)
                ops.append(position)
        return ops

    def _results(self, ops: Sequence[int]) -> list[str]:
        return [tensor for position in ops for tensor in self._probe.graph.ops[position].outputs]
