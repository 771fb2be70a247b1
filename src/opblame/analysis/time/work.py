"""Counts the operations and the bytes that a call of a launch cannot do without.

A count is either right or absent. Where a profiler states the shapes of each call, those count, and the
answer is the mean over the calls. Otherwise the launch's nodes count, since they are the same on every
runtime, or else the launch's own op.
"""

import re
from collections import Counter
from collections.abc import Sequence

from opblame.analysis.time.call_tensors import Call, CallTensors, mean_per_call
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
from opblame.model.graph import UNKNOWN, Graph, Op, Tensor
from opblame.model.op_kinds import CONTRACTIONS, Kind
from opblame.model.timing import Work

_PARTIAL_READERS = (Kind.GATHER, Kind.SLICE)
"""These kinds of op read only as much of their input as they write."""
_MOVES_NOTHING = (Kind.VIEW, Kind.SHAPE, Kind.IDENTITY, Kind.CONTROL)
_READS_UNKNOWN_PART = re.compile(r"Embed|Rotary|GroupQuery|Paged|MoE|RoiAlign|Sequence|Like$|^Memory")
"""These ops read a part of a table or a cache, and their shapes do not say how much."""
_WEIGHTS_ARE_SECOND_INPUT = ("MatMul", "FusedMatMul", "Conv", "FusedConv")
_BLOCKED_DOMAIN = "com.microsoft.nchwc"
_BLOCKED_MARK = "_nchwc"


def _is_blocked(op: Op) -> bool:
    """Says whether ONNX Runtime runs the op in its NCHWc layout, whose shapes include the padding."""
    if op.inputs:
        return op.details.get("domain") == _BLOCKED_DOMAIN
    # A profile states no domain and no layout, so an op that is known only from there goes by its name.
    return _BLOCKED_MARK in op.name


def _sum_if_known(counts: Sequence[int | None]) -> int | None:
    """Returns the sum, or None if any count is unknown."""
    known = [count for count in counts if count is not None]
    return sum(known) if len(known) == len(counts) else None


class _WorkCounter:
    """Counts the work of launches, from the model's graph and the graph that the runtime executes.

    An argument named `op` is an index into the executed graph, and one named `source_op` into the model's.
    """

    def __init__(self, capture: Capture, executed: Graph) -> None:
        self._source = capture.def_use(SOURCE)
        self._executed = capture.def_use(GRAPH)
        self._has_edges = executed.has_edges
        self._is_import = capture.about.is_sum
        self._call_tensors = CallTensors(self._executed)
        source_op_at_line = {op.line: index for index, op in enumerate(self._source.ops)}
        self._source_op_of_node = [source_op_at_line.get(node.line) for node in capture.nodes]
        self._launch_counts = Counter(
            node for launch in capture.launches if not launch.inserted for node in launch.nodes
        )
        """Says how many launches compute each node."""

    def count(self, launch: Launch, op: int | None, is_shared: bool) -> Work:
        """Returns the work of a launch of `op`. The op `is_shared` if other launches do a part of it."""
        if op is not None and self._executed.kinds[op] is Kind.CONTROL:
            return Work()
        if op is None or is_shared:
            flops = None if launch.inserted else self._flops_of_nodes(launch, None)
            return Work(flops=flops or None)
        calls = self._call_tensors.calls_of(op)
        flops = (
            None if launch.inserted else self._flops(launch, op, calls) or self._executed.ops[op].operations
        )
        size = mean_per_call(calls, lambda call: self._bytes(launch, op, call))
        return Work(flops=flops or None, bytes=size)

    def _source_ops(self, launch: Launch) -> list[int]:
        """Returns the launch's nodes as ops of the model's graph."""
        source_ops = (self._source_op_of_node[node] for node in launch.nodes)
        return [source_op for source_op in source_ops if source_op is not None]

    def _flops(self, launch: Launch, op: int, calls: list[Call]) -> int | None:
        """Chooses between the count of the launch's own op and that of its nodes."""
        op_flops = mean_per_call(calls, lambda call: self._flops_of_call(launch, op, call))
        has_profiled_shapes = bool(self._executed.ops[op].calls)
        if has_profiled_shapes and op_flops is not None and self._executed.kinds[op] in CONTRACTIONS:
            return op_flops
        if self._nodes_have_shapes_of_op(launch, op, calls):
            node_flops = self._flops_of_nodes(launch, op)
            if node_flops is not None:
                return node_flops
        return op_flops

    def _flops_of_call(self, launch: Launch, op: int, call: Call) -> int | None:
        executed_op = self._executed.ops[op]
        is_conv = self._executed.kinds[op] is Kind.CONV
        if is_conv and _is_blocked(executed_op):
            return self._flops_without_padding(launch, executed_op, call)
        inputs = list(call.inputs)
        if not executed_op.inputs and inputs and is_one_contraction(executed_op.type):
            # Without edges, nothing says which input a listed tensor is, once one was left out.
            if is_conv and launch.is_matched:
                weights = self._conv_weights(launch)
            elif executed_op.type in _WEIGHTS_ARE_SECOND_INPUT and len(inputs) > 1:
                weights = inputs[1]
            else:
                weights = UNKNOWN
            inputs_between = [UNKNOWN] * (weights_position(executed_op.type) - 1)
            inputs = [inputs[0], *inputs_between, weights]
        return operations(executed_op, inputs, call.outputs)

    def _flops_without_padding(self, launch: Launch, conv: Op, call: Call) -> int | None:
        """Counts a convolution in a blocked layout. The model did not ask for work on padded channels."""
        padded = weights_of(conv.type, call.inputs)
        plain = self._conv_weights(launch)
        flops = operations(conv, call.inputs, call.outputs)
        if not flops or not padded.sizes or not plain.sizes:
            return None
        if padded.sizes[2:] != plain.sizes[2:]:  # The window, which follows the two channel axes, differs.
            return None
        return flops // (padded.elements or 1) * (plain.elements or 0)

    def _conv_weights(self, launch: Launch) -> Tensor:
        """Returns the weights of the launch's convolution in the model, if it has exactly one."""
        source = self._source
        convs = [source_op for source_op in self._source_ops(launch) if source.kinds[source_op] is Kind.CONV]
        if len(convs) != 1:
            return UNKNOWN
        return weights_of(source.ops[convs[0]].type, source.inputs(convs[0]))

    def _nodes_have_shapes_of_op(self, launch: Launch, op: int, calls: list[Call]) -> bool:
        """Says whether the op ran with the shapes that the model states for the launch's nodes.

        A profile may have other sizes than the model states, and a loop's body others each time.
        """
        profiled_shapes = self._executed.ops[op].calls
        if len(calls) > 1:
            return False
        if self._call_tensors.shapes_vary and not all(shapes.inputs for shapes in profiled_shapes):
            return False
        outputs = calls[0].outputs
        elements = outputs[0].elements if outputs else None
        if elements is None or not (self._is_import or profiled_shapes):
            return True
        return any(
            tensor.elements == elements
            for source_op in self._source_ops(launch)
            for tensor in self._source.outputs(source_op)
        )

    def _can_count_nodes(self, launch: Launch, op: int | None) -> bool:
        """Says whether the launch's nodes are all known, and each is run once."""
        source = self._source
        source_ops = self._source_ops(launch)
        if not launch.is_matched:
            return False
        for source_op in source_ops:
            if source.ops[source_op].bodies or is_foreign(source.ops[source_op]):
                return False
            # XLA compiles a small loop into one kernel, which runs the other nodes many times.
            if source.kinds[source_op] is Kind.CONTROL:
                return False
        if self._has_edges:
            return True
        # Names lead only to some of the nodes of a fused op.
        op_type = "" if op is None else self._executed.ops[op].type
        has_contraction = any(source.kinds[source_op] in CONTRACTIONS for source_op in source_ops)
        return op_type == launch.type or (is_one_contraction(op_type) and has_contraction)

    def _flops_of_node(self, node: int) -> int | None:
        """Returns a node's operations, or None unless one launch computes all of it."""
        source = self._source
        source_op = self._source_op_of_node[node]
        if source_op is None or self._launch_counts[node] != 1:
            return None
        return operations(source.ops[source_op], source.inputs(source_op), source.outputs(source_op))

    def _is_contraction(self, node: int) -> bool:
        source_op = self._source_op_of_node[node]
        return source_op is not None and self._source.kinds[source_op] in CONTRACTIONS

    def _flops_of_nodes(self, launch: Launch, op: int | None) -> int | None:
        """Adds up the operations of the launch's nodes. A launch with contractions counts only those."""
        if not self._can_count_nodes(launch, op):
            return None
        contractions = [node for node in launch.nodes if self._is_contraction(node)]
        if not contractions and op is not None and self._executed.kinds[op] in CONTRACTIONS:
            return None
        return _sum_if_known([self._flops_of_node(node) for node in contractions or launch.nodes])

    def _partial_reads(self, launch: Launch) -> dict[int, int | None]:
        """Maps the size of each table to the bytes that a lookup or a slice among the nodes reads of it."""
        source = self._source
        bytes_read: dict[int, int | None] = {}
        for node in launch.nodes:
            source_op = self._source_op_of_node[node]
            if source_op is None or source.kinds[source_op] not in _PARTIAL_READERS:
                continue
            inputs = source.inputs(source_op)
            if not inputs:
                continue
            table_bytes = inputs[0].bytes or 0
            outputs = source.outputs(source_op)
            written_bytes = _sum_if_known([tensor.bytes for tensor in outputs])
            writes_all_outputs = self._launch_counts[node] == 1 or len(outputs) == 1
            if written_bytes is not None and writes_all_outputs:
                bytes_read[table_bytes] = min(table_bytes, written_bytes)
            else:
                bytes_read[table_bytes] = None
        return bytes_read

    def _bytes(self, launch: Launch, op: int, call: Call) -> int | None:
        """Returns the bytes that a call reads and writes. Each tensor counts once."""
        executed_op = self._executed.ops[op]
        kind = self._executed.kinds[op]
        if kind in _MOVES_NOTHING or not executed_op.outputs:
            return None
        outputs = zip(executed_op.outputs, call.outputs, strict=True)
        written = [tensor.bytes for name, tensor in outputs if name]
        if kind in _PARTIAL_READERS:
            return _sum_if_known(written + written)

        partial_reads = self._partial_reads(launch)
        if partial_reads and len(executed_op.calls) > 1:
            return None
        if not partial_reads and _READS_UNKNOWN_PART.search(executed_op.type):
            return None
        inputs = {name: tensor for name, tensor in zip(executed_op.inputs, call.inputs, strict=True) if name}
        read = []
        for tensor in inputs.values():
            size = tensor.bytes
            if size and size in partial_reads:
                size = partial_reads.pop(size)
            read.append(size)
        return _sum_if_known(written + read)


def executed_ops(capture: Capture) -> dict[int, int | None]:
    """Returns, by launch, the index of its op in the executed graph."""
    executed = capture.graph(GRAPH)
    if executed is None:
        return {}
    op_at_line = {op.line: index for index, (_, op) in enumerate(executed.walk())}
    return {time.launch: op_at_line.get(time.line) for time in place_times(capture, GRAPH).times}


def launch_work(capture: Capture) -> list[Work]:
    """Returns the work of one call of each launch."""
    source = capture.graph(SOURCE)
    executed = capture.graph(GRAPH)
    if source is None or executed is None:
        return [Work()] * len(capture.launches)
    op_of_launch = executed_ops(capture)
    launches_per_op = Counter(op_of_launch.values())
    counter = _WorkCounter(capture, executed)
    work = []
    for index, launch in enumerate(capture.launches):
        op = op_of_launch.get(index)
        work.append(counter.count(launch, op, is_shared=launches_per_op[op] > 1))
    return work
