"""Ranks the layers of a rewritten model by the accuracy that each loses by itself."""

from contextlib import ExitStack

from opblame.experiment.comparing import QUICK_RUNS
from opblame.experiment.layers.measuring import InputPair
from opblame.experiment.layers.of_comparison import layers_of
from opblame.experiment.request import Request
from opblame.experiment.sides import Side, record_alone
from opblame.model.errors import OpblameError
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op


def sensitive_nodes(start: Side, rewritten: Request) -> list[str]:
    """Returns the start's products and convolutions that the rewrite changed, the most damaged first."""
    with ExitStack() as stack:
        side = record_alone(rewritten, stack, QUICK_RUNS)
        layers, notes = layers_of(start, side, [InputPair(start.session.inputs, side.session.inputs)])
    if not layers:
        raise OpblameError(notes[0] if notes else "the models have no layer in common")
    contractions = {node.name for node in start.capture.nodes if kind_of_op(node.type) in CONTRACTIONS}
    sqnr_by_node = {
        node: layer["own_sqnr_db"]
        for layer in layers
        if layer["reduced_precision"] and layer["own_sqnr_db"] is not None
        for node in layer["a_nodes"]
        if node in contractions
    }
    return sorted(sqnr_by_node, key=lambda node: sqnr_by_node[node])
