from typing import Annotated

import typer

from opblame.cli.common import Inputs, Json, Max, On, RunArgument, Shapes, answer, opened


def passes(
    path: RunArgument,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those that changed this node.")
    ] = None,
    limit: Max = None,
    as_json: Json = False,
    on: On = None,
    shape: Shapes = None,
    inputs: Inputs = None,
) -> None:
    """The stages: what each changed, and which lost origins.

    Example: opblame passes model.opb --node conv1
    """
    from opblame.views.passes import draw_passes

    with opened(path, on, shape, inputs) as run:
        answer(run.passes(node=node, limit=limit or None), as_json, draw_passes)
