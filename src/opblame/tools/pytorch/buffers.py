"""Makes the memory plan of a graph whose tensors are known to share storages."""

from collections.abc import Collection, Mapping

from opblame.model.compilation import GRAPH
from opblame.model.graph import UNKNOWN, Graph
from opblame.model.memory import Buffer, Plan


def plan_of_storages(
    graph: Graph,
    storage_of: Mapping[str, str],
    views: Collection[int],
    held_until: Mapping[str, int],
    source: str,
) -> Plan:
    """Returns a buffer for each storage that an op allocates, other than those of the model's results.

    The ops at the positions `views` move nothing. A storage is live up to its last use, or to its line in
    `held_until`.
    """
    outside = {storage_of.get(name, name) for name in (*graph.inputs, *graph.constants, *graph.outputs)}
    buffers: dict[str, Buffer] = {}
    for position, op in enumerate(graph.ops):
        for name in op.inputs:
            if buffer := buffers.get(storage_of.get(name, name)):
                used = buffer.with_use(op.line, "view" if position in views else "read")
                buffers[buffer.name] = used._replace(last=op.line)
        for name in () if position in views else op.outputs:
            storage = storage_of.get(name, name)
            size = graph.tensors.get(name, UNKNOWN).bytes
            if storage in outside or not size:
                continue
            buffer = buffers.get(storage, Buffer(storage, size, first=op.line, last=op.line))
            written = buffer.with_use(op.line, "write")
            buffers[storage] = written._replace(bytes=max(size, buffer.bytes), last=op.line)
    held = [
        buffer._replace(last=max(buffer.last, held_until.get(name, 0))) for name, buffer in buffers.items()
    ]
    return Plan(GRAPH, held, arenas={}, source=source)
