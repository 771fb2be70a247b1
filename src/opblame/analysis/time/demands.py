"""Works out what each launch asks of the machine: its operations, their precision, and its bytes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from opblame.analysis.time.precisions import meant_precision, narrowest, precision_by_type
from opblame.analysis.time.work import executed_ops
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SOURCE, Launch
from opblame.model.def_use import DefUse
from opblame.model.graph import Tensor
from opblame.model.op_kinds import CONTRACTIONS, Kind, kind_of_op
from opblame.model.timing import Work

_COUNT_IS_NEEDED = (*CONTRACTIONS, Kind.OTHER, Kind.CONTROL)
"""For these kinds of op, bytes alone say nothing of what limits them."""
_CHANNEL_AXES = 2
"""A convolution's tensors have this many axes before their spatial ones."""


class Demand(NamedTuple):
    """What one call of a launch asks of the machine. A count is 0 if it is not known."""

    flops: float = 0
    bytes: int = 0
    precision: str | None = None
    """It computes in this, or at best could."""
    weights: str = ""
    """This names a contraction's weights, which other launches may share."""
    weight_bytes: int = 0
    stated_precision: str | None = None
    """The executed op of a contraction says that it computes in this."""
    meant_precision: str | None = None
    """The model states its contraction in this."""


def _share_inside(size: int, window: int, places: int) -> float:
    """Returns the share of a convolution's steps along one axis that read the input, and not its padding."""
    stride = max(1, round(size / places))
    before = math.ceil(max(0, (places - 1) * stride + window - size) / 2)
    starts = range(-before, places * stride - before, stride)
    inside = sum(max(0, min(size, start + window) - max(0, start)) for start in starts)
    return inside / (places * window)


def _unpadded_share(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> float:
    """A kernel may skip the products with a convolution's padding, which are a fifth of a small image's."""
    if len(inputs) < 2 or not outputs:
        return 1.0
    image, weights, result = inputs[0].sizes, inputs[1].sizes, outputs[0].sizes
    if not image or not weights or not result or not len(image) == len(weights) == len(result):
        return 1.0
    if 0 in (*image, *weights, *result) or weights[0] != result[1]:  # Its channels come last, or the like.
        return 1.0
    axes = zip(image[_CHANNEL_AXES:], weights[_CHANNEL_AXES:], result[_CHANNEL_AXES:], strict=True)
    return math.prod(_share_inside(*axis) for axis in axes)


def _weights(def_use: DefUse, ops: Sequence[int]) -> dict[str, int]:
    """Returns the bytes of the ops' constants. Those of a loop's body are in the cache after one pass."""
    sizes = {}
    for op in ops:
        if def_use.parents[op] is not None:
            continue
        for name, tensor in zip(def_use.ops[op].inputs, def_use.inputs(op), strict=True):
            if name in def_use.graphs[op].constants and tensor.bytes:
                sizes[name] = tensor.bytes
    return sizes


class _Demands:
    """Reads the model's graph and the executed one. Either may be empty."""

    def __init__(self, capture: Capture) -> None:
        self._source = capture.def_use(SOURCE)
        self._executed = capture.def_use(GRAPH)
        op_at_line = {op.line: index for index, op in enumerate(self._source.ops)}
        self._op_of_node = [op_at_line.get(node.line) for node in capture.nodes]

    def of(self, launch: Launch, op: int | None, work: Work) -> Demand:
        """Returns the demand of a launch of the executed op `op`."""
        source = self._source
        nodes = () if launch.inserted else launch.nodes
        source_ops = [each for each in (self._op_of_node[node] for node in nodes) if each is not None]
        kinds = {kind_of_op(launch.type), *(source.kinds[each] for each in source_ops)}
        if not work.flops and not launch.inserted and not kinds.isdisjoint(_COUNT_IS_NEEDED):
            work = Work()

        tensors = [tensor for each in source_ops for tensor in source.inputs(each)[:2]]
        if op is not None:
            tensors += self._operands(op)
        demand = Demand(work.flops or 0, work.bytes or 0, narrowest(tensors))
        contractions = [each for each in source_ops if source.kinds[each] in CONTRACTIONS]
        if kinds.isdisjoint(CONTRACTIONS):
            return demand
        return self._with_weights(self._with_precisions(demand, op, contractions), op, contractions)

    def _operands(self, op: int) -> list[Tensor]:
        """Returns an executed op's inputs. One that is known only from a profile has those of its calls."""
        calls = self._executed.ops[op].calls
        return self._executed.inputs(op) or [tensor for shapes in calls for tensor in shapes.inputs]

    def _with_precisions(self, demand: Demand, op: int | None, contractions: list[int]) -> Demand:
        source = self._source
        meant = meant_precision(source, contractions[0]) if contractions else None
        if op is None or self._executed.kinds[op] not in CONTRACTIONS:
            # A compiler's fusion does not say which of its operands are multiplied, nor in what.
            stated = precision_by_type(source.ops[contractions[0]], []) if contractions else None
            return demand._replace(stated_precision=stated, meant_precision=meant)

        operands = self._operands(op)
        executed_op = self._executed.ops[op]
        if (
            contractions
            and not executed_op.attributes
            and source.ops[contractions[0]].type == executed_op.type
        ):
            executed_op = source.ops[contractions[0]]  # A profile lists no attributes.
        stated = precision_by_type(executed_op, operands) or narrowest(operands[:1])
        # OpenVINO may quantise the activations for a product with small weights, and does not say so.
        has_small_weights = "precision" in executed_op.details and narrowest(operands[1:2]) == "i8"
        precision = "i8" if has_small_weights else stated or demand.precision
        return demand._replace(precision=precision, stated_precision=stated, meant_precision=meant)

    def _with_weights(self, demand: Demand, op: int | None, contractions: list[int]) -> Demand:
        source = self._source
        weights = _weights(self._executed, [] if op is None else [op]) or _weights(source, contractions)
        share = 1.0
        if len(contractions) == 1 and source.kinds[contractions[0]] is Kind.CONV:
            share = _unpadded_share(source.inputs(contractions[0]), source.outputs(contractions[0]))
        return demand._replace(
            flops=demand.flops * share,
            weights=max(weights, key=lambda name: weights[name], default=""),
            weight_bytes=min(sum(weights.values()), demand.bytes),
        )


def launch_demands(capture: Capture, work: Sequence[Work]) -> list[Demand]:
    """Returns the demand of each launch of a capture that is being built."""
    demands = _Demands(capture)
    ops = executed_ops(capture)
    return [demands.of(launch, ops.get(index), work[index]) for index, launch in enumerate(capture.launches)]
