"""Defines `opblame.repro`."""

from pathlib import Path

from opblame.analysis.results.runs import Repro
from opblame.experiment.reproducers.node import reproduce_node
from opblame.experiment.request import Request, Shapes
from opblame.io.files import StrPath
from opblame.io.output_folder import REPRODUCER, check_folder
from opblame.model.errors import OpblameError
from opblame.runtime.decoder_inputs import Step
from opblame.tools.base.tool import Progress


def repro(
    model: StrPath,
    node: str,
    output: StrPath,
    on: str | None = None,
    *,
    shapes: Shapes | None = None,
    prompt: int | None = None,
    context: int | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    grow: int = 0,
    seeded_weights: bool = False,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Repro:
    """Writes `node`, with the nodes that are fused with it, into the folder `output`, and runs that piece.

    The arguments are the options of `opblame repro`.
    """
    if grow < 0:
        raise OpblameError(f"--grow is {grow}", "give 0 or more")
    request = Request(model, on, shapes, inputs, seed, timeout, progress, Step.of(prompt, context))
    guard = request.guard(force)
    check_folder(Path(output), REPRODUCER, guard)
    result = reproduce_node(request, node, Path(output), guard, grow=grow, seeded_weights=seeded_weights)
    result["folder"] = str(output)  # The answer spells it as the caller did.
    return result
