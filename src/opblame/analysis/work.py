"""The operations and the bytes that a launch cannot do without, counted from shapes."""

import math
from collections import Counter

from opblame.analysis.projection import place_times
from opblame.analysis.wiring import Wiring
from opblame.formats.mlir.ops import is_matmul
from opblame.formats.op_kinds import CONTRACTIONS, Kind
from opblame.model.capture import Capture
from opblame.model.program import GRAPH, SOURCE, Launch
from opblame.model.timing import Work

_PER_OUTPUT = (Kind.ARITHMETIC, Kind.FUNCTION, Kind.QUANTISE)
_PER_INPUT = (Kind.REDUCE, Kind.POOL, Kind.NORMALISE)
_PARTIAL = (Kind.GATHER, Kind.SLICE)
_UNKNOWN = (Kind.OTHER, Kind.CONTROL)
_RECURRENT = ("Attention", "LSTM", "GRU", "RNN", "Einsum", "MHA", "QKV", "MLP")


def _contraction(wiring: Wiring, index: int) -> int | None:
    """A multiply-add counts as two."""
    op, inputs = wiring.ops[index], [tensor.sizes for tensor in wiring.inputs(index)]
    result = next((tensor.sizes for tensor in wiring.outputs(index)), None)
    if (
        not result
        or len(inputs) < 2
        or not (left := inputs[0])
        or any(word in op.type for word in _RECURRENT)
    ):
        return None
    if wiring.kinds[index] is not Kind.CONV:
        # The last two sizes of the left side are the rows and the depth, whichever way it is transposed.
        whole = len(left) > 1 and len(result) > 1 and result[-2] in left[-2:] and result[-2]
        return 2 * math.prod(result) * (left[-1] * left[-2] // result[-2] if whole else left[-1])
    weights = inputs[3 if op.type == "QLinearConv" else 1]
    per_channel = left if any(word in op.type for word in ("Transpose", "Deconv", "Backprop")) else result
    if not weights or len(per_channel) < 2 or not per_channel[1]:
        return None
    return 2 * math.prod(per_channel) * math.prod(weights) // per_channel[1]


def _flops(wiring: Wiring, index: int) -> int | None:
    kind = wiring.kinds[index]
    if kind in CONTRACTIONS or is_matmul(wiring.ops[index].type):
        return _contraction(wiring, index)
    if kind in (*_PER_OUTPUT, *_PER_INPUT):
        side = wiring.outputs(index) if kind in _PER_OUTPUT else wiring.inputs(index)
        return side[0].elements if side else None
    return None if kind in _UNKNOWN else 0


def _bytes(wiring: Wiring, index: int, parts: dict[int, int | None]) -> int | None:
    """Each tensor once. A lookup or a slice reads only as much as it writes, and a view moves nothing.

    `parts` has, by a table's size, how much of it is read by a lookup or a slice that was fused into the op.
    """
    op, kind = wiring.ops[index], wiring.kinds[index]
    if kind in (Kind.VIEW, Kind.SHAPE, Kind.IDENTITY, Kind.CONTROL):
        return None
    sizes = [wiring.tensor(index, name).bytes for name in op.outputs if name]
    if kind in _PARTIAL:
        sizes *= 2
    else:
        left = dict(parts)
        read = (wiring.tensor(index, name).bytes for name in dict.fromkeys(op.inputs) if name)
        sizes += [size and left.pop(size, size) for size in read]
    return None if None in sizes else sum(filter(None, sizes))


def launch_work(capture: Capture) -> list[Work]:
    source_graph, graph = capture.graph(SOURCE), capture.graph(GRAPH)
    if source_graph is None or graph is None:
        return [Work()] * len(capture.launches)
    source, target = Wiring(source_graph), Wiring(graph)
    op_at, node_at = ({op.line: index for index, op in enumerate(w.ops)} for w in (target, source))
    ops = {time.launch: op_at.get(time.line) for time in place_times(capture, GRAPH).times}
    uses = Counter(node for launch in capture.launches if not launch.inserted for node in launch.nodes)

    def flops(launch: Launch, op: int | None) -> int | None:
        """By the nodes where it has them whole, as they are the same on every runtime; else by its own op."""
        found = [(node, node_at.get(capture.nodes[node].line)) for node in launch.nodes]
        counts = [_flops(source, at) if at is not None and uses[node] == 1 else None for node, at in found]
        heavy = [at is not None and source.kinds[at] in CONTRACTIONS for _, at in found]
        if any(heavy) and None not in (
            needed := [n for n, is_heavy in zip(counts, heavy, strict=True) if is_heavy]
        ):
            return sum(filter(None, needed))
        if counts and None not in counts:
            return sum(filter(None, counts))
        return None if op is None else _flops(target, op)

    def parts(launch: Launch) -> dict[int, int | None]:
        found: dict[int, int | None] = {}
        for node in launch.nodes:
            at = node_at.get(capture.nodes[node].line)
            if at is not None and source.kinds[at] in _PARTIAL and source.inputs(at):
                whole, taken = source.inputs(at)[0].bytes or 0, [each.bytes for each in source.outputs(at)]
                is_known = None not in taken and 1 in (uses[node], len(taken))
                found[whole] = min(whole, sum(filter(None, taken))) if is_known else None
        return found

    work, sharing = [], Counter(ops.values())
    for index, launch in enumerate(capture.launches):
        op = ops.get(index)
        is_loop = op is not None and target.kinds[op] is Kind.CONTROL
        count = None if launch.inserted or is_loop else flops(launch, op)
        work.append(
            Work(count or None, None if op is None or sharing[op] > 1 else _bytes(target, op, parts(launch)))
        )
    return work
