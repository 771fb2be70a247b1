"""Turns a graph's ops into the vertices and edges of a picture."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from opblame.analysis.graph.scopes import Scope
from opblame.analysis.results.drawing import Edge, Summary, Vertex
from opblame.model.def_use import Definition, DefUse
from opblame.model.graph import UNKNOWN, Graph, Tensor
from opblame.model.sums import largest


def vertex(id_: str, kind: str, name: str, type_: str = "") -> Vertex:
    """One with no time and no nodes."""
    return {
        "id": id_,
        "kind": kind,
        "name": name,
        "type": type_,
        "ms": 0.0,
        "ops": int(kind == "op"),
        "nodes": [],
        "node_types": [],
        "inserted": False,
        "basis": None,
        "details": {},
    }


def summaries(parts: Iterable[tuple[str, float]]) -> list[Summary]:
    """Slowest first."""
    found: dict[str, Summary] = {}
    for name, ms in parts:
        row = found.setdefault(name, {"name": name, "ms": 0.0, "count": 0})
        row["ms"], row["count"] = row["ms"] + ms, row["count"] + 1
    return sorted(found.values(), key=lambda row: (-row["ms"], -row["count"]))


def closed(scope: Scope, members: Sequence[Vertex]) -> Vertex:
    nodes = {name: kind for op in members for name, kind in zip(op["nodes"], op["node_types"], strict=True)}
    slowest = summaries((op["type"], op["ms"]) for op in members)
    return {
        **vertex(f"scope:{scope.name}", "scope", scope.name, slowest[0]["name"]),
        "ms": sum(op["ms"] for op in members),
        "ops": len(members),
        "nodes": list(nodes),
        "node_types": list(nodes.values()),
        "basis": largest((op["basis"], op["ms"]) for op in members if op["basis"]),
        "details": {"holds": ", ".join(f"{row['count']} {row['name']}" for row in slowest[:8])},
    }


def _flows(graph: Graph, def_use: DefUse) -> Iterator[tuple[Definition, Definition, str, Tensor]]:
    """From an op or an input, to an op or an output. A loop or branch stands for the ends of its bodies."""
    for index, op in enumerate(def_use.ops):
        parent, holder = def_use.parents[index], def_use.graphs[index]
        for name, feed in zip(op.inputs, def_use.definitions[index], strict=True):
            passed_in = isinstance(feed, str) and parent is not None and name not in graph.inputs
            yield parent if passed_in else feed, index, name, def_use.tensor(index, name)
        for name in filter(None, op.outputs):
            if parent is not None and name in holder.outputs:
                yield index, parent, name, def_use.tensor(index, name)
    for name in graph.outputs:
        source = name if name in graph.inputs else def_use.producer(name)
        yield source, name, name, graph.tensors.get(name, UNKNOWN)


def merged_edge(source: str, target: str, tensors: Mapping[str, Tensor]) -> Edge:
    """It has the form of the largest of its tensors, and the size of all."""
    main = max(tensors.values(), key=lambda tensor: tensor.bytes or 0)
    sizes = [size for tensor in tensors.values() if (size := tensor.bytes) is not None]
    return {
        "source": source,
        "target": target,
        "tensors": list(tensors),
        "dtype": main.dtype,
        "shape": None if main.shape is None else list(main.shape),
        "layout": main.layout,
        "bytes": sum(sizes) if sizes else None,
    }


def arrange(
    graph: Graph, def_use: DefUse, ops: Mapping[int, Vertex], shown: Sequence[Scope | int]
) -> tuple[list[Vertex], list[Edge]]:
    """A tensor that comes from or goes to one of `ops` that is not `shown` is an input or an output."""
    rows: dict[str, Vertex] = {}
    ids: dict[Definition, str] = {}
    for item in shown:
        row = closed(item, [ops[op] for op in item.ops]) if isinstance(item, Scope) else ops[item]
        rows[row["id"]] = row
        ids |= dict.fromkeys(item.ops if isinstance(item, Scope) else [item], row["id"])

    def end(feed: Definition, kind: str, tensor: str) -> str:
        id_ = ids.get(feed) or f"{kind}:{tensor}"
        return id_ if id_ in rows else rows.setdefault(id_, vertex(id_, kind, tensor))["id"]

    links: dict[tuple[str, str], dict[str, Tensor]] = {}
    for source, target, name, tensor in _flows(graph, def_use):
        drawable = all(isinstance(feed, str) or feed in ops for feed in (source, target))
        if drawable and ids.get(source) != ids.get(target):
            links.setdefault((end(source, "input", name), end(target, "output", name)), {})[name] = tensor
    return list(rows.values()), [merged_edge(*ends, tensors) for ends, tensors in links.items()]
