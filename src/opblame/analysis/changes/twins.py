"""Finds the nodes of a model that compute the same, of which a runtime may keep any one."""

from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE
from opblame.model.graph import Graph
from opblame.model.op_kinds import HELPERS, is_varying


def twins_of_nodes(capture: Capture) -> dict[int, list[int]]:
    """Returns, for each node that has twins, all of them and itself.

    Twins apply equal ops to equal operands. A capture has no values of large weights, so weights of one
    shape count as equal here. That a runtime has dropped one of two such nodes is the rest of the evidence.
    """
    graph = capture.graph(SOURCE) or Graph()
    def_use = capture.def_use(SOURCE)
    source = capture.listing(SOURCE)
    digests: dict[int, int] = {}
    by_digest: dict[int, list[int]] = {}
    for index in def_use.topological_order:
        op = def_use.ops[index]
        operands: list[object] = []
        for name, definition in zip(op.inputs, def_use.definitions[index], strict=True):
            if isinstance(definition, int):
                operands.append((digests.get(definition), def_use.ops[definition].outputs.index(name)))
            else:
                operands.append(definition or graph.constants.get(name) or def_use.tensor(index, name))
        if op.bodies or not op.inputs + list(op.attributes) or is_varying(op.type):
            digests[index] = index
            continue
        digests[index] = hash((op.type, *sorted(op.attributes.items()), *operands))
        if def_use.kinds[index] not in HELPERS:
            by_digest.setdefault(digests[index], []).extend(source[op.line].nodes[:1])
    return {node: nodes for nodes in by_digest.values() if len(nodes) > 1 for node in nodes}
