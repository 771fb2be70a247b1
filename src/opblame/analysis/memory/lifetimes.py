"""Estimates a plan where the compiler states none: a tensor lives from its writer to its last reader."""

from opblame.model.def_use import Wiring
from opblame.model.graph import Graph
from opblame.model.memory import Buffer, Plan
from opblame.model.op_kinds import is_view

_Value = tuple[int, str]
"""An op, and one of its results."""


def _ends(wiring: Wiring) -> list[int]:
    """Each op's last line, with its bodies."""
    ends = [op.line for op in wiring.ops]
    for index in reversed(range(len(ends))):
        if (parent := wiring.parents[index]) is not None:
            ends[parent] = max(ends[parent], ends[index])
    return ends


def estimate(stage: str, graph: Graph) -> tuple[Plan, int]:
    """And how many tensors it lacks, since their size is not known."""
    wiring = Wiring(graph)
    ends, constant = _ends(wiring), wiring.foldable()
    homes: dict[_Value, _Value | None] = {}
    buffers: dict[_Value, Buffer] = {}
    unknown: set[_Value] = set()
    outputs: set[_Value | None] = set()

    def until(reader: int, writer: int) -> int:
        """What a body reads from outside must outlast the loop."""
        while (
            wiring.parents[reader] != wiring.parents[writer] and (outer := wiring.parents[reader]) is not None
        ):
            reader = outer
        return ends[reader]

    for index in wiring.order:
        op = wiring.ops[index]
        feeds = zip(wiring.feeds[index], op.inputs, strict=True)
        read = [homes.get((feed, name)) if isinstance(feed, int) else None for feed, name in feeds]
        renames = bool(read) and (is_view(op.type) or not op.line)
        for home in dict.fromkeys(read):
            if home and (old := buffers.get(home)) and op.line:
                used = old.used(op.line, "view" if renames and home == read[0] else "read")
                buffers[home] = used._replace(last=max(old.last, until(index, home[0])))
        for name, tensor in zip(op.outputs, wiring.outputs(index), strict=True):
            value = index, name
            homes[value] = read[0] if renames else value
            if name in graph.outputs and wiring.parents[index] is None:
                outputs.add(homes[value])
            if renames or not name or not op.line or index in constant:
                continue
            if (size := tensor.bytes) is None:
                unknown.add(value)
            else:
                buffers[value] = Buffer(name, size, op.line, ends[index], (op.line,))
    kept = [buffer for value, buffer in buffers.items() if value not in outputs]
    return Plan(stage, kept, {}, "tensor lifetimes"), len(unknown - outputs)
