"""Optimises a model again, to find the graph behind an imported profile, which has names and no edges."""

from collections.abc import Container, Hashable, Iterator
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
from opblame.tools.ort.site_matching import ExpectedEvent, Match, SiteMatcher
from opblame.tools.ort.sites import Scope, Site, walk_sites


class SourceModel(NamedTuple):
    """Is the user's model."""

    content: Path
    shown: Path
    """This is the path that messages name."""
    graph: Graph
    """Its nodes have the names that a recording gives them."""
    expected_events: dict[int, ExpectedEvent]
    """This has what a profile would say of each of those nodes, by its `id`."""


class MatchingGraph(NamedTuple):
    """Is an optimised graph whose ops are exactly those of the profile."""

    graph: Graph
    matches: dict[Site, Match]
    optimiser: str
    """This names the release and the level that made it."""


class SearchResult(NamedTuple):
    """Says what came of trying the levels of optimisation."""

    matching: MatchingGraph | None
    tried_graphs: list[Graph]
    load_error: str = ""
    """This says why the installed release could not load the model, if it could not."""


class _Optimiser:
    """Runs the optimiser of the installed release in a worker."""

    def __init__(self, processes: Processes) -> None:
        self.folder = processes.folder
        self._setup = Setup.parse("ort")
        self._host = Host(processes, self._setup, HOSTED)
        self.about = self._host.about()

    def optimise(self, model: Path, level: int) -> Graph:
        """Returns the graph that the model has at one level."""
        saved = self.folder / "optimised.onnx"
        settings = Options(self._setup).settings(self.about, {}, level)
        self._host.call("save its graph", "save", model=model.absolute(), settings=settings, save=saved)
        return read_optimised(saved)


def _has_same_op_types(graph: Graph, root: Scope) -> bool:
    """Says whether the graph has as many ops of each type as the profile.

    Each of several profiles has its own reorders, so only those of the first count.
    """
    first_session = min((op.session for op in root if op.session), default=0)
    profiled_types = [op.type for op in root if op.session <= first_session]
    return sorted(op.type for op in graph.ops) == sorted(profiled_types)


def _group_by_value_number(
    graph: Graph, model_tensors: Container[str], value_numbers: dict[Hashable, int]
) -> dict[int, list[Op]]:
    """Groups ops by what they compute from the model's own tensors, whatever they are called.

    The groups of graphs that share `value_numbers` can be compared.
    """
    producers: dict[str, Hashable] = {}

    def identify(tensor: str) -> Hashable:
        if tensor in model_tensors:
            return tensor
        return producers.get(tensor, graph.tensors.get(tensor))

    groups: dict[int, list[Op]] = {}
    for op in graph.ops:
        inputs = tuple(map(identify, op.inputs))
        outputs = tuple(name for name in op.outputs if name in model_tensors)
        computation = op.type, hints_of(op).named_after, inputs, outputs, frozenset(op.attributes.items())
        number = value_numbers.setdefault(computation, len(value_numbers))
        for position, name in enumerate(op.outputs):
            producers[name] = number, position
        groups.setdefault(number, []).append(op)
    return groups


def _pair_ops(first: Graph, second: Graph, model_tensors: Container[str]) -> Iterator[tuple[Op, Op]]:
    """Pairs the ops of graphs that differ in names and order. Raises ValueError if they differ in more."""
    value_numbers: dict[Hashable, int] = {}
    first_groups = _group_by_value_number(first, model_tensors, value_numbers)
    second_groups = _group_by_value_number(second, model_tensors, value_numbers)
    if first_groups.keys() != second_groups.keys():
        raise ValueError
    for number, ops in first_groups.items():
        for first_op, second_op in zip(ops, second_groups[number], strict=True):
            yield first_op, second_op
            for name, body in first_op.bodies.items():
                yield from _pair_ops(body, second_op.bodies[name], model_tensors)


def _optimise_with_names(
    optimiser: _Optimiser, model: SourceModel, level: int, as_profiled: Graph
) -> tuple[Graph, SiteMatcher]:
    """Optimises the model as a recording does, with a name for each node, which leads to the node's index.

    `as_profiled` is the optimised graph of the user's own file, whose names the profile has. It is used if
    no node was renamed, or if the renamed model gives another graph.
    """
    nodes = [op for _, op in model.graph.walk()]
    expected_by_name = {
        op.name: model.expected_events[id(op)] for op in nodes if id(op) in model.expected_events
    }
    graph = as_profiled
    op_pairs = [(op, op) for _, op in as_profiled.walk()]
    if any(name != event.name for name, event in expected_by_name.items()):
        folder = optimiser.folder / f"model-{level}"
        renamed_model = write_copy(model.content, model.shown, [op.name for op in nodes], folder).path
        model_tensors = {name for op in nodes for name in (*op.inputs, *op.outputs)}
        try:
            renamed = optimiser.optimise(renamed_model, level)
            op_pairs = list(_pair_ops(as_profiled, renamed, model_tensors))
        except (RunError, ValueError):
            pass
        else:
            graph = renamed

    expected = {}
    for profiled_op, op in op_pairs:
        event = expected_by_name.get(op.name, ExpectedEvent(""))
        expected[id(op)] = event._replace(name=profiled_op.name)
    return graph, SiteMatcher(expected)


def find_profiled_graph(model: SourceModel, root: Scope) -> SearchResult:
    """Has the installed release optimise the model at each level, until its ops are those of the profile."""
    tried_graphs: list[Graph] = []
    with Processes({}, None) as processes:
        optimiser = _Optimiser(processes)
        for level in reversed(optimiser.about["levels"]):
            try:
                candidate = optimiser.optimise(model.content, level)
            except RunError as error:
                return SearchResult(None, [], load_error=error.message)
            tried_graphs.append(candidate)
            if not _has_same_op_types(candidate, root):
                continue
            graph, matcher = _optimise_with_names(optimiser, model, level, candidate)
            matches = matcher.match(root, graph)
            if all(site in matches for site in walk_sites(root)):
                title = f"ONNX Runtime {optimiser.about['version']} at opt={level}"
                return SearchResult(MatchingGraph(graph, matches, title), tried_graphs)
    return SearchResult(None, tried_graphs)
