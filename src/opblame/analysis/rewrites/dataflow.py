"""Sees a model as ops that work on its data, with quantise steps and shape arithmetic set aside.

A step only changes how a tensor is stored, so the tensors before and after it count as one. That one goes by
the name of its *root*, which is the first of them.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE
from opblame.model.def_use import DefUse
from opblame.model.graph import UNKNOWN, Graph
from opblame.model.op_kinds import Kind
from opblame.model.piece import flattened

_QUANTISED_SUFFIX = "_quantized"
"""ONNX Runtime's quantiser adds this to the name of a tensor that stays in integers between two ops."""
_READS_LEVELS = re.compile(r"DequantizeLinear|QLinear\w+|QGemm")
"""These ops take an integer tensor's scale and zero point as the two operands after it."""
_KEEPS_LEVELS = (Kind.IDENTITY, Kind.VIEW, Kind.TRANSPOSE, Kind.SLICE, Kind.POOL, Kind.PAD)


class Levels(NamedTuple):
    """An integer `n` of a quantised tensor stands for the number `scale * (n - zero_point)`."""

    scale: float
    zero_point: float


class Cone(NamedTuple):
    """The ops that lead to some tensors, back to a boundary."""

    ops: set[int]
    boundary: set[str]
    """These tensors of the boundary, and inputs of the model, are read by those ops."""


class Dataflow:
    """Holds one model without bodies. An op is known by its position in the graph."""

    def __init__(self, graph: Graph, nodes_by_op: Sequence[tuple[str, ...]]) -> None:
        self.graph = graph
        self.ops = graph.ops
        self.nodes_by_op = nodes_by_op
        self.def_use = DefUse(graph)
        self.kinds = self.def_use.kinds
        self.idle = self._idle_ops()
        """These ops see no data, but only weights and shapes."""
        on_data = [op for op in self.def_use.topological_order if op not in self.idle]
        self.steps = {op for op in on_data if self.kinds[op] is Kind.QUANTISE}
        self.working = [op for op in on_data if op not in self.steps]
        """These are all the other ops, in an order in which they can run."""
        self._outputs = set(graph.outputs)
        self.roots = [
            tensor
            for op in self.working
            for tensor in self.ops[op].outputs
            if tensor in self._outputs or self.def_use.consumers(tensor)
        ]

    def _idle_ops(self) -> set[int]:
        """A look-up in a table of weights does work even if shapes alone decide it, as for positions."""
        constant = self.def_use.foldable()
        from_shapes = self.def_use.foldable((Kind.SHAPE,)) - constant
        idle = set(constant)
        for op in self.def_use.topological_order:
            if op not in from_shapes:
                continue
            table = self.ops[op].inputs[0] if self.kinds[op] is Kind.GATHER else None
            is_look_up = table in self.graph.constants and not self.graph.constants[table]
            if self.kinds[op] is Kind.SHAPE or (
                not is_look_up and idle.issuperset(self.def_use.predecessors[op])
            ):
                idle.add(op)
        return idle

    @classmethod
    def of_capture(cls, capture: Capture) -> "Dataflow":
        """Returns the dataflow of a capture's model."""
        graph = capture.graph(SOURCE) or Graph()
        source = capture.listing(SOURCE)
        nodes_by_op = []
        for op in graph.ops:
            nested = [inner for body in op.bodies.values() for _, inner in body.walk()]
            nodes = (node for each in (op, *nested) for node in source[each.line].nodes)
            nodes_by_op.append(tuple(capture.nodes[node].name for node in nodes))
        return cls(flattened(graph), nodes_by_op)

    def producer(self, root: str) -> int:
        """Returns the op that computes one of `roots`."""
        op = self.def_use.producer(root)
        assert op is not None
        return op

    def root_of(self, tensor: str) -> str:
        """Returns the tensor as it was before any steps."""
        while (op := self.def_use.producer(tensor)) in self.steps:
            assert op is not None
            tensor = self.ops[op].inputs[0]
        return tensor

    def forms_of(self, root: str) -> list[str]:
        """Returns a root, and the tensors that steps make of it."""
        forms = [root]
        for tensor in forms:
            for op in self.def_use.consumers(tensor):
                if op in self.steps and self.ops[op].inputs[0] == tensor:
                    forms += self.ops[op].outputs
        return forms

    def names_of(self, root: str) -> list[str]:
        """Returns the names under which another model may know a root. An SSA name is no identity."""
        names = (name.removesuffix(_QUANTISED_SUFFIX) for name in self.forms_of(root))
        return [name for name in dict.fromkeys(names) if not name.startswith("%")]

    def sizes_of(self, root: str) -> tuple[int, ...] | None:
        """Returns a tensor's shape, if all of it is known."""
        return self.graph.tensors.get(root, UNKNOWN).sizes

    def readers(self, tensor: str) -> list[int]:
        """Returns the working ops that read a tensor, or anything that steps make of it."""
        readers = {op for form in self.forms_of(tensor) for op in self.def_use.consumers(form)}
        return sorted(readers - self.steps - self.idle)

    def cone(self, tensors: Collection[str], boundary: Collection[str], *, with_idle: bool) -> Cone:
        """Returns the ops that compute these tensors from the boundary, whose own are not among them."""
        cone = Cone(set(), set())
        pending = [self.def_use.producer(tensor) for tensor in tensors]
        while pending:
            op = pending.pop()
            if op is None or op in cone.ops or (op in self.idle and not with_idle):
                continue
            cone.ops.add(op)
            for operand in self.ops[op].inputs:
                producer = self.def_use.producer(operand)
                if producer is not None and operand not in boundary:
                    pending.append(producer)
                elif operand not in self.graph.constants:
                    cone.boundary.add(operand)
        return cone

    def served_ops(self) -> dict[int, int]:
        """Returns the working op for whose sake each step, and each op without data, is there."""
        served: dict[int, int] = {}
        for step in self.steps:
            op = self._served_by_step(step)
            if op is not None:
                served[step] = op
        for op in reversed(self.def_use.topological_order):
            if op in self.idle:
                for consumer in self.def_use.successors[op]:
                    is_working = consumer not in self.idle and consumer not in self.steps
                    if is_working or consumer in served:
                        served[op] = served.get(consumer, consumer)
                        break
        return served

    def _served_by_step(self, step: int) -> int | None:
        """A step serves the op before it if that op is quantised, and otherwise the first after it.

        Between two quantised ops, the step that dequantises is the second one's.
        """
        root = self.root_of(self.ops[step].inputs[0])
        producer = self.def_use.producer(root)
        readers = self.readers(self.ops[step].outputs[0])
        if producer is None or producer in self.idle:
            return readers[0] if readers else None
        if not readers:
            return producer
        if self._dequantises(step) and self._has_quantised_result(readers[0]):
            return readers[0]
        is_integer_result = self._dequantises(step) and self.ops[step].inputs[0] == root
        return producer if is_integer_result or self._has_quantised_result(producer) else readers[0]

    def _dequantises(self, op: int | None) -> bool:
        return op is not None and self.ops[op].type.startswith("Dequantize")

    def _has_quantised_result(self, op: int) -> bool:
        """Says whether an op lies between steps that a runtime can fuse with it into an integer kernel."""
        reads_dequantised = any(map(self._dequantises, self.def_use.predecessors[op]))
        consumers = [each for each in self.def_use.successors[op] if each not in self.idle]
        only_quantised = all(each in self.steps and not self._dequantises(each) for each in consumers)
        return reads_dequantised and bool(consumers) and only_quantised

    def visible_form(self, root: str) -> str:
        """Returns the tensor that has a root's values as later ops see them."""
        if self._has_quantised_result(self.producer(root)):
            for form in self.forms_of(root):
                if self._dequantises(self.def_use.producer(form)):
                    return form
        return root

    def levels_of(self, tensor: str) -> Levels | None:
        """Returns what the integers of a tensor stand for, if an op that reads them states it."""
        for op, position in self._uses(tensor):
            if not _READS_LEVELS.fullmatch(self.ops[op].type):
                continue
            operands = self.ops[op].inputs[position + 1 : position + 3]
            numbers = [self.graph.constants.get(name, "").strip("[]") for name in operands]
            try:
                return Levels(float(numbers[0]), float(numbers[1]) if len(numbers) > 1 else 0.0)
            except (ValueError, IndexError):  # There is a scale for each channel, or a computed one.
                return None
        return None

    def _uses(self, tensor: str) -> Iterator[tuple[int, int]]:
        """Yields each op that reads these integers, perhaps rearranged, with their place in its operands."""
        for op in self.def_use.consumers(tensor):
            position = self.ops[op].inputs.index(tensor)
            yield op, position
            if position == 0 and self.kinds[op] in _KEEPS_LEVELS:
                yield from self._uses(self.ops[op].outputs[0])
