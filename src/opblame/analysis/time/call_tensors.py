"""Works out the tensors of each call of an op, from its graph and from the shapes that a profiler lists."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from opblame.model.def_use import DefUse
from opblame.model.graph import UNKNOWN, Shapes, Tensor


class Call(NamedTuple):
    """Holds the tensors of an op's inputs and outputs, each at its own position."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    repeats: int
    """The op was called this many times with these tensors."""


def mean_per_call(calls: Sequence[Call], measure: Callable[[Call], int | None]) -> int | None:
    """Returns the mean of a measure over the calls, or None if it is unknown for any of them."""
    total = 0
    for call in calls:
        amount = measure(call)
        if amount is None:
            return None
        total += amount * call.repeats
    return round(total / sum(call.repeats for call in calls))


class CallTensors:
    """Lines up the tensors that a profiler lists with the inputs and outputs of a graph's ops.

    The profiler's list lacks the weights that the kernel has packed.
    """

    def __init__(self, def_use: DefUse) -> None:
        self._def_use = def_use
        self.shapes_vary = any(len(op.calls) > 1 for op in def_use.ops)
        """If any op ran with several shapes, the graph's own shapes do not count for computed tensors."""

    def calls_of(self, index: int) -> list[Call]:
        """Returns the op's distinct calls. If no profiler listed any, there is one, typed by the graph."""
        op = self._def_use.ops[index]
        calls = []
        for shapes, repeats in (op.calls or {Shapes(): 1}).items():
            if op.inputs or op.outputs:
                calls.append(Call(self._inputs(index, shapes), self._outputs(index, shapes), repeats))
            else:
                calls.append(Call(shapes.inputs, shapes.outputs, repeats))
        return calls

    def _outputs(self, index: int, shapes: Shapes) -> list[Tensor]:
        outputs = self._def_use.outputs(index)
        written = [position for position, name in enumerate(self._def_use.ops[index].outputs) if name]
        if len(written) == len(shapes.outputs):
            for position, tensor in zip(written, shapes.outputs, strict=True):
                outputs[position] = tensor
        elif self.shapes_vary:
            outputs = [UNKNOWN] * len(outputs)
        return outputs

    def _inputs(self, index: int, shapes: Shapes) -> list[Tensor]:
        inputs = self._def_use.inputs(index)
        definitions = self._def_use.definitions[index]
        computed = [position for position, definition in enumerate(definitions) if definition is not None]
        listed = list(shapes.inputs)
        if len(listed) < len(computed):
            if self.shapes_vary:
                for position in computed:
                    inputs[position] = UNKNOWN
            return inputs

        # Every computed input is listed. The other listed tensors are weights, told apart by their sizes.
        listed_weights = len(listed) - len(computed)
        for position, name in enumerate(self._def_use.ops[index].inputs):
            if definitions[position] is not None:
                inputs[position] = listed.pop(0)
            elif name and listed_weights and inputs[position].sizes in (None, listed[0].sizes):
                inputs[position] = listed.pop(0)
                listed_weights -= 1
        return inputs
