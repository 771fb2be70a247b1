"""Estimates a plan where the compiler states none: a tensor lives from its writer to its last reader."""

from opblame.model.def_use import DefUse
from opblame.model.graph import Graph
from opblame.model.memory import Buffer, Plan
from opblame.model.op_kinds import is_view

_Value = tuple[int, str]
"""An op, and one of its results."""


def _ends(def_use: DefUse) -> list[int]:
    """Each op's last line, with its bodies."""
    ends = [op.line for op in def_use.ops]
    for index in reversed(range(len(ends))):
        if (parent := def_use.parents[index]) is not None:
            ends[parent] = max(ends[parent], ends[index])
    return ends


def estimate(stage: str, graph: Graph) -> tuple[Plan, int]:
    """And how many tensors it lacks, since their size is not known."""
    def_use = DefUse(graph)
    ends, constant = _ends(def_use), def_use.foldable()
    homes: dict[_Value, _Value | None] = {}
    buffers: dict[_Value, Buffer] = {}
    unknown: set[_Value] = set()
    outputs: set[_Value | None] = set()

    def until(reader: int, writer: int) -> int:
        """What a body reads from outside must outlast the loop."""
        while (
            def_use.parents[reader] != def_use.parents[writer]
            and (outer := def_use.parents[reader]) is not None
        ):
            reader = outer
        return ends[reader]

    for index in def_use.topological_order:
        op = def_use.ops[index]
        feeds = zip(def_use.definitions[index], op.inputs, strict=True)
        read = [homes.get((feed, name)) if isinstance(feed, int) else None for feed, name in feeds]
        renames = bool(read) and (is_view(op.type) or not op.line)
        for home in dict.fromkeys(read):
            if home and (old := buffers.get(home)) and op.line:
                used = old.used(op.line, "view" if renames and home == read[0] else "read")
                buffers[home] = used._replace(last=max(old.last, until(index, home[0])))
        for name, tensor in zip(op.outputs, def_use.outputs(index), strict=True):
            value = index, name
            homes[value] = read[0] if renames else value
            if name in graph.outputs and def_use.parents[index] is None:
                outputs.add(homes[value])
            if renames or not name or not op.line or index in constant:
                continue
            if (size := tensor.bytes) is None:
                unknown.add(value)
            else:
                buffers[value] = Buffer(name, size, op.line, ends[index], (op.line,))
    kept = [buffer for value, buffer in buffers.items() if value not in outputs]
    return Plan(stage, kept, {}, "tensor lifetimes"), len(unknown - outputs)
