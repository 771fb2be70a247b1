"""Measures the layers of a comparison's two models, where its answer needs them."""

from opblame.analysis.results.layers import Layer
from opblame.analysis.results.runs import Outputs
from opblame.analysis.rewrites.node_sets import may_be_rewritten, only_adds_nodes
from opblame.experiment.layers.exposing import ExposedModel
from opblame.experiment.layers.measuring import InputPair, measure_layers
from opblame.experiment.sides import Side
from opblame.model.errors import OpblameError


def needs_layers(a: Side, b: Side, outputs: Outputs) -> bool:
    """Says whether values could tell anything: B is another model, which differs or has lost some names."""
    if not may_be_rewritten(a.capture, b.capture):
        return False
    return outputs["agree"] is False or not only_adds_nodes(a.capture, b.capture)


def layers_of(a: Side, b: Side, inputs: list[InputPair]) -> tuple[list[Layer], list[str]]:
    """Returns the layers and notes. The models run on their references, or else on the sides' own setups.

    A compiler takes long over a model with hundreds of outputs, and the error of a rewrite is the model's.
    """
    choices = [
        [side.request.reference_setup() for side in (a, b)],
        [str(side.request.setup) for side in (a, b)],
    ]
    reason = ""
    for setup_a, setup_b in dict.fromkeys(map(tuple, choices)):
        try:
            measured = measure_layers(
                ExposedModel(a, setup_a), ExposedModel(b, setup_b), inputs, a.tolerance()
            )
        except OpblameError as error:
            reason = error.message
        else:
            return [layer.layer() for layer in measured.layers], measured.notes
    return [], [f"the models are aligned without their values, since one does not run in pieces: {reason}"]
