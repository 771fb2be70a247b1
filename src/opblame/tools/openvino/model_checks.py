"""Refuses counters and execution graphs that are of another model than each other, or than the one given."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from opblame.build.matching.hints import hints_of
from opblame.build.precision_check import (
    is_quantising,
    quantising_nodes,
    refuse_float_run,
    refuse_quantised_run,
)
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.tools.base.import_steps import check_names
from opblame.tools.openvino.counter_matching import NameMatches, completions, has_same_type
from opblame.tools.openvino.counter_reports import CUT_MARK, Counter

_INTEGER_KERNEL = re.compile(r"_[iu]8$", re.IGNORECASE)


class _LayerKernel(NamedTuple):
    """Holds what both a counter and an execution graph say of a layer."""

    name: str
    type: str
    kernel: str


def _layers_of_graph(graph: Graph) -> list[_LayerKernel]:
    return [_LayerKernel(op.name, op.type, op.details.get("kernel", "")) for op in graph.ops]


def _layers_of_counters(counters: Sequence[Counter]) -> list[_LayerKernel]:
    return [_LayerKernel(counter.name, counter.type, counter.kernel) for counter in counters if counter.ran]


def _is_integer_contraction(layer: _LayerKernel) -> bool:
    return kind_of_op(layer.type) in CONTRACTIONS and bool(_INTEGER_KERNEL.search(layer.kernel))


def check_counters_fit_graph(
    counters: Sequence[Counter], graph: Graph, matches: NameMatches, counters_name: str, graph_name: str
) -> None:
    """Refuses counters of which less than half fit the graph, or that ran in another precision."""
    pairs = [
        (counter, graph.ops[position])
        for counter, position in zip(counters, matches.positions, strict=True)
        if position is not None
    ]
    fitting = sum(has_same_type(counter, op) for counter, op in pairs) + len(matches.ambiguous)
    if fitting < len(counters) / 2:
        raise OpblameError(f"{counters_name} counts other layers than {graph_name} has", ONE_BUILD)
    # An op's kernel is `TYPE/KERNEL`, so it ends with the slash if the graph does not name it.
    layers_with_kernel = [layer for layer in _layers_of_graph(graph) if not layer.kernel.endswith("/")]
    if not pairs or not layers_with_kernel:
        return
    counters_are_quantised = any(map(_is_integer_contraction, _layers_of_counters(counters)))
    graph_is_quantised = any(map(_is_integer_contraction, layers_with_kernel))
    if counters_are_quantised != graph_is_quantised:
        raise OpblameError(f"only one of {counters_name} and {graph_name} is of a quantised model", ONE_BUILD)


def _signs_of_quantisation(layers: Sequence[_LayerKernel]) -> list[str]:
    """Returns the names of the layers that show a quantised model.

    One integer kernel among several contractions shows nothing: the first may just read an image's bytes.
    """
    contractions = [layer for layer in layers if kind_of_op(layer.type) in CONTRACTIONS]
    in_integers = [layer.name for layer in contractions if _is_integer_contraction(layer)]
    quantisers = [layer.name for layer in layers if is_quantising(layer.type)]
    if quantisers or len(in_integers) > 1 or len(contractions) == 1:
        return in_integers + quantisers
    return []


def _names_a_quantiser(layer_names: Sequence[Sequence[str]], model: Graph) -> bool:
    """Says whether a layer has the name of one of the model's quantising nodes.

    Without integer kernels, OpenVINO runs a quantiser as plain arithmetic, under the node's name.
    """
    quantisers = set(quantising_nodes(model))
    sorted_quantisers = sorted(quantisers)

    def is_quantiser(name: str) -> bool:
        if name.endswith(CUT_MARK):
            return bool(completions(name, sorted_quantisers))
        return name in quantisers

    return any(is_quantiser(name) for names in layer_names for name in names)


def check_model(
    model: Graph, title: str, counters: Sequence[Counter], execution_graph: Graph | None, shown: object
) -> None:
    """Refuses a model whose names or quantisation do not fit the execution graph, or else the counters."""
    if execution_graph:
        layer_names = [(op.name, *hints_of(op).made_from) for op in execution_graph.ops]
        layers = _layers_of_graph(execution_graph)
    else:
        layer_names = [(counter.name,) for counter in counters]
        layers = _layers_of_counters(counters)
    check_names(layer_names, model, shown, title)

    signs = _signs_of_quantisation(layers)
    if not signs:
        signs = [counter.name for counter in counters if is_quantising(counter.type)]
    refuse_quantised_run(model, signs, shown, title)
    may_be_quantised = (
        signs or any(map(_is_integer_contraction, layers)) or _names_a_quantiser(layer_names, model)
    )
    if not may_be_quantised:
        refuse_float_run(model, shown, title)
