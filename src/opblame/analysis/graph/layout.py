"""Turns a graph's ops into the vertices and edges of a picture."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from opblame.analysis.graph.scopes import Scope, ops_of
from opblame.analysis.results.drawing import Edge, Summary, Vertex
from opblame.model.def_use import Definition, DefUse
from opblame.model.graph import UNKNOWN, Graph, Tensor
from opblame.model.sums import largest

_MAX_TYPES_LISTED = 8
"""The details of a closed scope list this many types of op."""


_Flow = tuple[Definition, Definition, str, Tensor]
"""This is the producer, the consumer, the name and the type of a tensor."""


def new_vertex(id_: str, kind: str, name: str, type_: str = "") -> Vertex:
    """Returns a vertex with no time and no nodes."""
    return {
        "id": id_,
        "kind": kind,
        "name": name,
        "type": type_,
        "ms": 0.0,
        "ops": 1 if kind == "op" else 0,
        "nodes": [],
        "node_types": [],
        "inserted": False,
        "basis": None,
        "details": {},
    }


def summarise_by_name(parts: Iterable[tuple[str, float]]) -> list[Summary]:
    """Counts and adds up the times that have the same name, and returns the slowest first."""
    rows: dict[str, Summary] = {}
    for name, ms in parts:
        if name not in rows:
            rows[name] = {"name": name, "ms": 0.0, "count": 0}
        row = rows[name]
        row["ms"] += ms
        row["count"] += 1
    return sorted(rows.values(), key=lambda row: (-row["ms"], -row["count"]))


def scope_summary(scope: Scope, ops: Mapping[int, Vertex]) -> Vertex:
    """Returns the one vertex that stands for all the ops of a scope, but without its nodes."""
    members = [ops[op] for op in scope.ops]
    by_type = summarise_by_name([(member["type"], member["ms"]) for member in members])
    contents = ", ".join([f"{row['count']} {row['name']}" for row in by_type[:_MAX_TYPES_LISTED]])
    vertex = new_vertex(f"scope:{scope.name}", "scope", scope.name, by_type[0]["name"])
    vertex["ms"] = sum([member["ms"] for member in members])
    vertex["ops"] = len(members)
    vertex["basis"] = largest([(member["basis"], member["ms"]) for member in members if member["basis"]])
    vertex["details"] = {"holds": contents}
    return vertex


def scope_vertex(scope: Scope, ops: Mapping[int, Vertex]) -> Vertex:
    """Returns the one vertex that stands for all the ops of a closed scope."""
    node_types: dict[str, str] = {}
    for op in scope.ops:
        node_types.update(zip(ops[op]["nodes"], ops[op]["node_types"], strict=True))
    return {**scope_summary(scope, ops), "nodes": list(node_types), "node_types": list(node_types.values())}


def _flows(graph: Graph, def_use: DefUse) -> Iterator[_Flow]:
    """Yields every use of a tensor. A loop or a branch stands for the inputs and outputs of its bodies."""
    for index, op in enumerate(def_use.ops):
        parent = def_use.parents[index]
        for name, producer in zip(op.inputs, def_use.definitions[index], strict=True):
            is_body_input = isinstance(producer, str) and parent is not None and name not in graph.inputs
            yield parent if is_body_input else producer, index, name, def_use.tensor(index, name)
        if parent is not None:
            for name in op.outputs:
                if name and name in def_use.graphs[index].outputs:
                    yield index, parent, name, def_use.tensor(index, name)
    for name in graph.outputs:
        producer = name if name in graph.inputs else def_use.producer(name)
        yield producer, name, name, graph.tensors.get(name, UNKNOWN)


def merged_edge(source: str, target: str, tensors: Mapping[str, Tensor]) -> Edge:
    """Returns one edge for several tensors, with the type of the largest and the size of all."""
    if len(tensors) == 1:
        [largest_tensor] = tensors.values()
        size = largest_tensor.bytes
    else:
        largest_tensor = max(tensors.values(), key=lambda tensor: tensor.bytes or 0)
        known_sizes = [tensor.bytes for tensor in tensors.values() if tensor.bytes is not None]
        size = sum(known_sizes) if known_sizes else None
    return {
        "source": source,
        "target": target,
        "tensors": list(tensors),
        "dtype": largest_tensor.dtype,
        "shape": None if largest_tensor.shape is None else list(largest_tensor.shape),
        "layout": largest_tensor.layout,
        "bytes": size,
    }


def arrange(
    graph: Graph, def_use: DefUse, ops: Mapping[int, Vertex], shown: Sequence[Scope | int]
) -> tuple[list[Vertex], list[Edge]]:
    """Returns the vertices of the ops and closed scopes in `shown`, and the edges between them.

    A tensor that comes from or goes to one of `ops` that is not shown is drawn as an input or an output.
    """
    vertices: dict[str, Vertex] = {}
    vertex_ids: dict[Definition, str] = {}
    for item in shown:
        row = scope_vertex(item, ops) if isinstance(item, Scope) else ops[item]
        vertices[row["id"]] = row
        for op in ops_of(item):
            vertex_ids[op] = row["id"]

    def is_drawable(end: Definition) -> bool:
        return isinstance(end, str) or end in ops

    def add_end(kind: str, tensor: str) -> str:
        """Adds the vertex of an input or an output unless it is there, and returns its id."""
        id_ = f"{kind}:{tensor}"
        if id_ not in vertices:
            vertices[id_] = new_vertex(id_, kind, tensor)
        return id_

    tensors_by_ends: dict[tuple[str, str], dict[str, Tensor]] = {}
    for producer, consumer, name, tensor in _flows(graph, def_use):
        source = vertex_ids.get(producer)
        target = vertex_ids.get(consumer)
        if source == target:
            continue  # Both ends are in one closed scope, or neither is shown.
        if not source or not target:
            if not is_drawable(producer) or not is_drawable(consumer):
                continue
            source = source or add_end("input", name)
            target = target or add_end("output", name)
        tensors_by_ends.setdefault((source, target), {})[name] = tensor
    edges = [merged_edge(source, target, tensors) for (source, target), tensors in tensors_by_ends.items()]
    return list(vertices.values()), edges
