"""Turns a graph's ops into the vertices and edges of a picture."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from opblame.analysis.graph.scopes import Scope, ops_of
from opblame.analysis.results.drawing import Edge, Summary, Vertex
from opblame.model.def_use import Definition, DefUse
from opblame.model.graph import UNKNOWN, Graph, Tensor
from opblame.model.sums import largest

_MAX_TYPES_LISTED = 8
"""The details of a closed scope list this many types of op."""


class _Flow(NamedTuple):
    """Describes a tensor's way from an op or a graph input to an op or a graph output."""

    producer: Definition
    consumer: Definition
    name: str
    tensor: Tensor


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
        row = rows.setdefault(name, {"name": name, "ms": 0.0, "count": 0})
        row["ms"] += ms
        row["count"] += 1
    return sorted(rows.values(), key=lambda row: (-row["ms"], -row["count"]))


def scope_vertex(scope: Scope, ops: Mapping[int, Vertex]) -> Vertex:
    """Returns the one vertex that stands for all the ops of a closed scope."""
    members = [ops[op] for op in scope.ops]
    node_types: dict[str, str] = {}
    for member in members:
        node_types.update(zip(member["nodes"], member["node_types"], strict=True))
    by_type = summarise_by_name((member["type"], member["ms"]) for member in members)
    contents = ", ".join(f"{row['count']} {row['name']}" for row in by_type[:_MAX_TYPES_LISTED])
    return {
        **new_vertex(f"scope:{scope.name}", "scope", scope.name, by_type[0]["name"]),
        "ms": sum(member["ms"] for member in members),
        "ops": len(members),
        "nodes": list(node_types),
        "node_types": list(node_types.values()),
        "basis": largest((member["basis"], member["ms"]) for member in members if member["basis"]),
        "details": {"holds": contents},
    }


def _flows(graph: Graph, def_use: DefUse) -> Iterator[_Flow]:
    """Yields every use of a tensor. A loop or a branch stands for the inputs and outputs of its bodies."""
    for index, op in enumerate(def_use.ops):
        parent = def_use.parents[index]
        for name, producer in zip(op.inputs, def_use.definitions[index], strict=True):
            is_body_input = isinstance(producer, str) and parent is not None and name not in graph.inputs
            yield _Flow(parent if is_body_input else producer, index, name, def_use.tensor(index, name))
        if parent is not None:
            for name in op.outputs:
                if name and name in def_use.graphs[index].outputs:
                    yield _Flow(index, parent, name, def_use.tensor(index, name))
    for name in graph.outputs:
        producer = name if name in graph.inputs else def_use.producer(name)
        yield _Flow(producer, consumer=name, name=name, tensor=graph.tensors.get(name, UNKNOWN))


def merged_edge(source: str, target: str, tensors: Mapping[str, Tensor]) -> Edge:
    """Returns one edge for several tensors, with the type of the largest and the size of all."""
    largest_tensor = max(tensors.values(), key=lambda tensor: tensor.bytes or 0)
    sizes = [tensor.bytes for tensor in tensors.values()]
    known_sizes = [size for size in sizes if size is not None]
    return {
        "source": source,
        "target": target,
        "tensors": list(tensors),
        "dtype": largest_tensor.dtype,
        "shape": None if largest_tensor.shape is None else list(largest_tensor.shape),
        "layout": largest_tensor.layout,
        "bytes": sum(known_sizes) if known_sizes else None,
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

    def endpoint(end: Definition, kind: str, tensor: str) -> str:
        """Returns the id of an edge's end, after adding an input or output vertex if that is needed."""
        id_ = vertex_ids.get(end) or f"{kind}:{tensor}"
        if id_ not in vertices:
            vertices[id_] = new_vertex(id_, kind, tensor)
        return id_

    tensors_by_ends: dict[tuple[str, str], dict[str, Tensor]] = {}
    for flow in _flows(graph, def_use):
        if not is_drawable(flow.producer) or not is_drawable(flow.consumer):
            continue
        if vertex_ids.get(flow.producer) == vertex_ids.get(flow.consumer):
            continue  # Both ends are in one closed scope, or neither is shown.
        source = endpoint(flow.producer, "input", flow.name)
        target = endpoint(flow.consumer, "output", flow.name)
        tensors_by_ends.setdefault((source, target), {})[flow.name] = flow.tensor
    edges = [merged_edge(source, target, tensors) for (source, target), tensors in tensors_by_ends.items()]
    return list(vertices.values()), edges
