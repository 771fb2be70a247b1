"""The graph behind a profile that was made without us. The profile has names and no edges."""

from collections.abc import Container, Hashable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from opblame.build.matching.hints import hints_of
from opblame.formats.onnx.renamed import write_copy
from opblame.model.errors import RunError
from opblame.model.graph import Graph, Op
from opblame.model.setup import Setup
from opblame.runtime.host import Host
from opblame.runtime.processes import Processes
from opblame.tools.ort.optimised import read_optimised
from opblame.tools.ort.options import Options
from opblame.tools.ort.session import HOSTED
from opblame.tools.ort.site_matching import Stated, Tie, Ties
from opblame.tools.ort.sites import Scope, Site, walk


class Model(NamedTuple):
    """The user's model."""

    content: Path
    shown: Path
    graph: Graph
    """Its nodes have the names that a recording gives them."""
    stated: dict[int, Stated]
    """What a profile would say of each of those, by its `id`."""


class Fit(NamedTuple):
    """A graph whose ops are just those of the profile."""

    graph: Graph
    ties: dict[Site, Tie]
    maker: str
    """The release and the level that made it."""


class Replay(NamedTuple):
    fit: Fit | None
    graphs: list[Graph]
    """All that were tried."""
    failure: str
    """Why the installed release could not load the model, if it could not."""


class _Optimiser:
    def __init__(self, processes: Processes) -> None:
        self._setup, self.folder = Setup.parse("ort"), processes.folder
        self._host = Host(processes, self._setup, HOSTED)
        self.about = self._host.about()

    def graph(self, model: Path, level: int) -> Graph:
        saved, settings = self.folder / "optimised.onnx", Options(self._setup).settings(self.about, {}, level)
        self._host.call("save its graph", "save", model=model.absolute(), settings=settings, save=saved)
        return read_optimised(saved)


def _may_explain(graph: Graph, top: Scope) -> bool:
    """Whether it has as many ops of each type. Each of several profiles has its own reorders."""
    first = min((op.session for op in top if op.session), default=0)
    return sorted(op.type for op in graph.ops) == sorted(op.type for op in top if op.session <= first)


def _by_structure(
    graph: Graph, tensors: Container[str], numbers: dict[Hashable, int]
) -> dict[Hashable, list[Op]]:
    """Groups ops by what they compute from the model's own `tensors`. Graphs that share `numbers` compare."""
    made: dict[str, Hashable] = {}
    groups: dict[Hashable, list[Op]] = {}
    for op in graph.ops:
        reads = tuple(
            name if name in tensors else made.get(name, graph.tensors.get(name)) for name in op.inputs
        )
        writes = tuple(name for name in op.outputs if name in tensors)
        described = op.type, hints_of(op).named_after, reads, writes, frozenset(op.attributes.items())
        key = numbers.setdefault(described, len(numbers))
        made |= {name: (key, position) for position, name in enumerate(op.outputs)}
        groups.setdefault(key, []).append(op)
    return groups


def _twins(first: Graph, second: Graph, tensors: Container[str]) -> Iterator[tuple[Op, Op]]:
    """Pairs the ops of graphs that differ in names and order. Raises ValueError if they differ in more."""
    numbers: dict[Hashable, int] = {}
    ours, theirs = _by_structure(first, tensors, numbers), _by_structure(second, tensors, numbers)
    if ours.keys() != theirs.keys():
        raise ValueError
    for key, ops in ours.items():
        for a, b in zip(ops, theirs[key], strict=True):
            yield a, b
            for name, body in a.bodies.items():
                yield from _twins(body, b.bodies[name], tensors)


def _with_names(optimiser: _Optimiser, model: Model, level: int, bare: Graph) -> tuple[Graph, Ties]:
    """Optimises the model as a recording does, with a name for each node, which leads to the node's index."""
    nodes = [op for _, op in model.graph.walk()]
    by_name = {op.name: model.stated[id(op)] for op in nodes if id(op) in model.stated}
    graph, pairs = bare, [(op, op) for _, op in bare.walk()]
    if any(name != stated.name for name, stated in by_name.items()):
        folder = optimiser.folder / f"model-{level}"
        copy = write_copy(model.content, model.shown, [op.name for op in nodes], folder)
        tensors = {name for op in nodes for name in (*op.inputs, *op.outputs)}
        with suppress(RunError, ValueError):
            named = optimiser.graph(copy, level)
            graph, pairs = named, list(_twins(bare, named, tensors))
    stated = {id(op): by_name.get(op.name, Stated(""))._replace(name=seen.name) for seen, op in pairs}
    return graph, Ties(stated)


def replay(model: Model, top: Scope) -> Replay:
    """Has the installed release optimise the model at each level, until its ops are those of the profile."""
    graphs: list[Graph] = []
    with Processes({}, None) as processes:
        optimiser = _Optimiser(processes)
        for level in reversed(optimiser.about["levels"]):
            try:
                graphs.append(bare := optimiser.graph(model.content, level))
            except RunError as error:
                return Replay(None, [], error.message)
            if _may_explain(bare, top):
                graph, rules = _with_names(optimiser, model, level, bare)
                ties = rules.of(top, graph)
                if all(site in ties for site in walk(top)):
                    maker = f"ONNX Runtime {optimiser.about['version']} at opt={level}"
                    return Replay(Fit(graph, ties, maker), graphs, "")
    return Replay(None, graphs, "")
