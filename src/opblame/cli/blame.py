from typing import Annotated

import typer

from opblame.cli.common import Inputs, Json, On, RunArgument, Shapes, answer, opened


def blame(
    path: RunArgument,
    what: Annotated[
        str, typer.Argument(metavar="WHAT", help="A node, an id from `top`, STAGE:LINE or 0xADDRESS.")
    ],
    as_json: Json = False,
    on: On = None,
    shape: Shapes = None,
    inputs: Inputs = None,
) -> None:
    """Follow a node, launch, line or address both ways.

    Example: opblame blame model.opb launch:12
    """
    from opblame.views.blame import draw_blame

    with opened(path, on, shape, inputs) as run:
        answer(run.blame(what), as_json, draw_blame)
