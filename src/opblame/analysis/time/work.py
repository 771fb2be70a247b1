"""The operations and the bytes that a call of a launch cannot do without: right, or absent.

Where a profiler states the shapes of each call, those count, and the answer is the mean over the calls.
Otherwise the launch's nodes count, since they are the same on every runtime, or else its own op.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from opblame.analysis.time.projection import place_times
from opblame.build.operation_counts import (
    is_foreign,
    is_one_contraction,
    operations,
    weights_of,
    weights_position,
)
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SOURCE, Launch
from opblame.model.def_use import DefUse
from opblame.model.graph import UNKNOWN, Graph, Op, Shapes, Tensor
from opblame.model.op_kinds import CONTRACTIONS, Kind
from opblame.model.timing import Work

_PARTIAL = (Kind.GATHER, Kind.SLICE)
_MOVES_NOTHING = (Kind.VIEW, Kind.SHAPE, Kind.IDENTITY, Kind.CONTROL)
_READS_A_PART = re.compile(r"Embed|Rotary|GroupQuery|Paged|MoE|RoiAlign|Sequence|Like$")
"""These ops read a part of a table or a cache, and their shapes do not say how much."""
_BLOCKED_DOMAIN = "com.microsoft.nchwc"
_BLOCKED_MARK = "_nchwc"


class _Call(NamedTuple):
    """The tensors of an op's inputs and outputs, each at its own position."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


def _mean(calls: Sequence[tuple[_Call, int]], count: Callable[[_Call], int | None]) -> int | None:
    total = 0
    for call, times in calls:
        if (own := count(call)) is None:
            return None
        total += own * times
    return round(total / sum(times for _, times in calls))


def _is_blocked(op: Op) -> bool:
    """Returns whether ONNX Runtime runs the op in its NCHWc layout, whose shapes include the padding."""
    if op.inputs:
        return op.details.get("domain") == _BLOCKED_DOMAIN
    # A profile states no domain and no layout, so an op that is known only from there goes by its name.
    return _BLOCKED_MARK in op.name


class _Counter:
    def __init__(self, capture: Capture, source: Graph, graph: Graph) -> None:
        self._source, self._target, self._has_edges = DefUse(source), DefUse(graph), graph.has_edges
        positions = {op.line: index for index, op in enumerate(self._source.ops)}
        self._source_ops = [positions.get(node.line) for node in capture.nodes]
        self._uses = Counter(node for each in capture.launches if not each.inserted for node in each.nodes)
        self._shapes_vary = any(len(op.calls) > 1 for op in self._target.ops)
        self._is_import = capture.about.is_sum

    def work(self, launch: Launch, op: int | None, is_shared: bool) -> Work:
        """`op` is the launch's in the graph. It `is_shared` if other launches do a part of it."""
        if op is not None and self._target.kinds[op] is Kind.CONTROL:
            return Work()
        if op is None or is_shared:
            return Work(None if launch.inserted else self._flops_of_nodes(launch, None) or None)
        calls = self._calls(op)
        flops = None if launch.inserted else self._flops(launch, op, calls)
        return Work(flops or None, _mean(calls, lambda call: self._bytes(launch, op, call)))

    def _calls(self, op: int) -> list[tuple[_Call, int]]:
        stated = self._target.ops[op].calls or {Shapes(): 1}
        return [(self._call(op, shapes), times) for shapes, times in stated.items()]

    def _call(self, index: int, shapes: Shapes) -> _Call:
        """Lines up the tensors that a profiler lists, which lack the weights that the kernel has packed."""
        op, target = self._target.ops[index], self._target
        if not op.inputs and not op.outputs:
            return _Call(*shapes)
        outputs = target.outputs(index)
        written = [position for position, name in enumerate(op.outputs) if name]
        if len(written) == len(shapes.outputs):
            for position, tensor in zip(written, shapes.outputs, strict=True):
                outputs[position] = tensor
        elif self._shapes_vary:
            outputs = [UNKNOWN] * len(outputs)

        inputs, listed = target.inputs(index), list(shapes.inputs)
        feeds = target.definitions[index]
        computed = [position for position, feed in enumerate(feeds) if feed is not None]
        if len(listed) < len(computed):
            for position in computed if self._shapes_vary else ():
                inputs[position] = UNKNOWN
            return _Call(inputs, outputs)
        spare = len(listed) - len(computed)
        for position, name in enumerate(op.inputs):
            if feeds[position] is not None:
                inputs[position] = listed.pop(0)
            elif name and spare and inputs[position].sizes in (None, listed[0].sizes):
                inputs[position] = listed.pop(0)
                spare -= 1
        return _Call(inputs, outputs)

    def _flops(self, launch: Launch, op: int, calls: list[tuple[_Call, int]]) -> int | None:
        own = _mean(calls, lambda call: self._flops_of_call(launch, op, call))
        has_own_shapes = bool(self._target.ops[op].calls)
        if has_own_shapes and own is not None and self._target.kinds[op] in CONTRACTIONS:
            return own
        if self._nodes_have_its_shapes(launch, op, calls):
            of_nodes = self._flops_of_nodes(launch, op)
            if of_nodes is not None:
                return of_nodes
        return own

    def _flops_of_call(self, launch: Launch, index: int, call: _Call) -> int | None:
        op, inputs = self._target.ops[index], list(call.inputs)
        is_conv = self._target.kinds[index] is Kind.CONV
        if is_conv and _is_blocked(op):
            return self._unpadded(launch, index, call)
        if not op.inputs and inputs and is_one_contraction(op.type):
            # Without edges, nothing says which input a listed tensor is, once one was left out.
            if is_conv and launch.is_matched:
                weights = self._weights_of_node(launch)
            elif op.type in ("MatMul", "FusedMatMul", "Conv", "FusedConv") and len(inputs) > 1:
                weights = inputs[1]
            else:
                weights = UNKNOWN
            inputs = [inputs[0], *[UNKNOWN] * (weights_position(op.type) - 1), weights]
        return operations(op, inputs, call.outputs)

    def _unpadded(self, launch: Launch, index: int, call: _Call) -> int | None:
        """A blocked layout pads the channels, and the model did not ask for the work on the padding."""
        op = self._target.ops[index]
        padded, plain = weights_of(op.type, call.inputs), self._weights_of_node(launch)
        flops = operations(op, call.inputs, call.outputs)
        if not (flops and padded.sizes and plain.sizes) or padded.sizes[2:] != plain.sizes[2:]:
            return None
        return flops // (padded.elements or 1) * (plain.elements or 0)

    def _weights_of_node(self, launch: Launch) -> Tensor:
        convs = [at for at in self._nodes(launch) if self._source.kinds[at] is Kind.CONV]
        if len(convs) != 1:
            return UNKNOWN
        return weights_of(self._source.ops[convs[0]].type, self._source.inputs(convs[0]))

    def _nodes(self, launch: Launch) -> list[int]:
        """Returns the launch's nodes as ops of the source's graph."""
        return [at for node in launch.nodes if (at := self._source_ops[node]) is not None]

    def _nodes_have_its_shapes(self, launch: Launch, op: int, calls: list[tuple[_Call, int]]) -> bool:
        """A profile may have other sizes than the model states, and a loop's body others each time."""
        stated = self._target.ops[op].calls
        if len(calls) > 1 or (self._shapes_vary and not all(shapes.inputs for shapes in stated)):
            return False
        written = next((tensor.elements for tensor in calls[0][0].outputs), None)
        if written is None or not (self._is_import or stated):
            return True
        sizes = [tensor.elements for at in self._nodes(launch) for tensor in self._source.outputs(at)]
        return written in sizes

    def _flops_of_nodes(self, launch: Launch, op: int | None) -> int | None:
        """A launch with contractions counts only those. It must have each node whole, and run it once."""
        source, nodes = self._source, self._nodes(launch)
        if not launch.is_matched or any(source.ops[at].bodies or is_foreign(source.ops[at]) for at in nodes):
            return None
        if any(source.kinds[at] is Kind.CONTROL for at in nodes):
            return None  # XLA compiles a small loop into one kernel, which runs the other nodes many times.
        if not self._has_edges:
            # Names lead only to some of the nodes of a fused op.
            own_type = "" if op is None else self._target.ops[op].type
            has_contraction = any(source.kinds[at] in CONTRACTIONS for at in nodes)
            if own_type != launch.type and not (is_one_contraction(own_type) and has_contraction):
                return None
        counts: list[int | None] = []
        heavy: list[int | None] = []
        for node in launch.nodes:
            at, count = self._source_ops[node], None
            if at is not None and self._uses[node] == 1:
                count = operations(source.ops[at], source.inputs(at), source.outputs(at))
            counts.append(count)
            if at is not None and source.kinds[at] in CONTRACTIONS:
                heavy.append(count)
        if not heavy and op is not None and self._target.kinds[op] in CONTRACTIONS:
            return None
        counts = heavy or counts
        return None if None in counts else sum(filter(None, counts))

    def _parts(self, launch: Launch) -> dict[int, int | None]:
        """Returns, by a table's size, how much of it is read by a lookup or a slice among the nodes."""
        source, parts = self._source, dict[int, int | None]()
        for node in launch.nodes:
            at = self._source_ops[node]
            if at is not None and source.kinds[at] in _PARTIAL and source.inputs(at):
                whole, taken = source.inputs(at)[0].bytes or 0, [each.bytes for each in source.outputs(at)]
                is_known = None not in taken and 1 in (self._uses[node], len(taken))
                parts[whole] = min(whole, sum(filter(None, taken))) if is_known else None
        return parts

    def _bytes(self, launch: Launch, index: int, call: _Call) -> int | None:
        """Each tensor counts once. A lookup or a slice reads only as much as it writes."""
        op, kind = self._target.ops[index], self._target.kinds[index]
        if kind in _MOVES_NOTHING or not op.outputs:
            return None
        sizes = [tensor.bytes for name, tensor in zip(op.outputs, call.outputs, strict=True) if name]
        if kind in _PARTIAL:
            sizes *= 2
        else:
            parts = self._parts(launch)
            if (parts and len(op.calls) > 1) or (not parts and _READS_A_PART.search(op.type)):
                return None
            read = {name: tensor.bytes for name, tensor in zip(op.inputs, call.inputs, strict=True) if name}
            sizes += [size and parts.pop(size, size) for size in read.values()]
        return None if None in sizes else sum(filter(None, sizes))


def launch_work(capture: Capture) -> list[Work]:
    source, graph = capture.graph(SOURCE), capture.graph(GRAPH)
    if source is None or graph is None:
        return [Work()] * len(capture.launches)
    positions = {op.line: index for index, (_, op) in enumerate(graph.walk())}
    ops = {time.launch: positions.get(time.line) for time in place_times(capture, GRAPH).times}
    counter, sharing = _Counter(capture, source, graph), Counter(ops.values())
    return [
        counter.work(launch, ops.get(index), sharing[ops.get(index)] > 1)
        for index, launch in enumerate(capture.launches)
    ]
