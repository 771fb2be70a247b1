from pathlib import Path
from typing import Annotated

import typer

from opblame.cli.common import Inputs, Json, Max, On, RunArgument, Shapes, answer, opened
from opblame.model.errors import OpblameError


def show(
    path: RunArgument,
    stage: Annotated[
        str | None,
        typer.Argument(metavar="[STAGE]", help="source, graph, schedule, asm, or one from `passes`."),
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this node's or launch's lines.")
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Only what the stage changed.")] = False,
    hot: Annotated[bool, typer.Option("--hot", help="Only the lines that hold time.")] = False,
    ir: Annotated[
        str | None, typer.Option(metavar="PHASE", help="The IR to set between asm's lines.")
    ] = None,
    wide: Annotated[bool, typer.Option("--wide", help="Do not cut lines to the terminal's width.")] = False,
    every: Annotated[bool, typer.Option("--all", help="Write every stage as a file; needs -o.")] = False,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="DIR", help="For --all.")] = None,
    limit: Max = None,
    as_json: Json = False,
    on: On = None,
    shape: Shapes = None,
    inputs: Inputs = None,
) -> None:
    """A stage, with the time beside each line.

    Example: opblame show model.opb asm --node conv1
    """
    from opblame.views.listing import draw_show, draw_written

    if every != bool(output) or every == bool(stage) or (every and (node or diff or hot or ir or limit)):
        raise OpblameError(
            "show takes either one stage, or --all with -o DIR and no filter",
            "opblame show RUN source; opblame show RUN --all -o DIR; `opblame passes RUN` lists the stages",
        )
    with opened(path, on, shape, inputs) as run:
        if output:
            answer(
                run.write_stages(output), as_json, lambda screen, index: draw_written(screen, index, output)
            )
        elif stage:
            result = run.show(stage, node=node, diff=diff, hot=hot, ir=ir, limit=limit or None)
            answer(result, as_json, lambda screen, shown: draw_show(screen, shown, wide))
