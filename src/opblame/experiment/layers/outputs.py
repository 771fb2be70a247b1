"""Compares the outputs of two sides on every file of inputs."""

from collections.abc import Mapping
from typing import NamedTuple

from opblame.analysis.accuracy.output_tally import OutputTally
from opblame.analysis.accuracy.tolerances import Tolerance
from opblame.analysis.results.runs import OutputRow
from opblame.experiment.layers.measuring import InputPair
from opblame.experiment.request import Request
from opblame.experiment.reruns import paired_reruns
from opblame.experiment.sides import Side
from opblame.runtime.inputs import Array


class TalliedOutputs(NamedTuple):
    """A row for each output, and the inputs that they were compared on."""

    rows: list[OutputRow]
    inputs: list[InputPair]


def tally_outputs(
    a: Side, b: Side, tolerance: Tolerance, reference: tuple[Request, Mapping[str, Array]] | None = None
) -> TalliedOutputs:
    """Sets B against A. With a `reference`, that request and its first outputs stand for A's."""
    request, expected = reference or (a.request, a.outputs)
    tally = OutputTally(tolerance)
    tally.add(expected, b.outputs, a.request.inputs_name)
    inputs = [InputPair(a.session.inputs, b.session.inputs)]
    for file, of_a, of_b in paired_reruns(request, b.request, a.request.input_files[1:]):
        tally.add(a.named(of_a.outputs), b.named(of_b.outputs), file.name)
        inputs.append(InputPair(of_a.inputs, of_b.inputs))
    return TalliedOutputs(tally.rows(), inputs)
