from pathlib import Path
from typing import Any

import click

from opblame.cli.common import PATH, answer, force_option, json_option, max_option, model_options, opened
from opblame.model.errors import OpblameError


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.argument("stage", required=False)
@click.option("--with", "other", metavar="schedule", help="Set the schedule beside graph or source.")
@click.option("--node", metavar="NAME", help="Only this node's or launch's lines.")
@click.option("--diff", is_flag=True, help="Only what the stage changed.")
@click.option("--hot", is_flag=True, help="Only the lines that hold time.")
@click.option("--ir", metavar="PHASE", help="The IR to set between the lines of asm.")
@click.option("--details", is_flag=True, help="Each op's kernel, layout and precision, in source or graph.")
@click.option("--wide", is_flag=True, help="Do not cut lines to the terminal's width.")
@click.option("--all", "every", is_flag=True, help="Write every stage as a file; needs -o.")
@click.option("-o", "--output", type=PATH, metavar="DIR", help="The folder for --all.")
@max_option
@force_option
@json_option
@model_options
def show(
    path: Path,
    stage: str | None,
    other: str | None,
    wide: bool,
    every: bool,
    output: Path | None,
    force: bool,
    as_json: bool,
    **model: Any,
) -> None:
    """A stage, with the time beside each line.

    STAGE is source, graph, schedule, asm, or a name or number from `passes`.

    Example: opblame show model.opb asm --node conv1
    """
    from opblame.views.levels import draw_levels
    from opblame.views.listing import draw_show, draw_written

    filters = {
        name: value
        for name in ("node", "diff", "hot", "ir", "details", "limit")
        if (value := model.pop(name))
    }
    if every != bool(output) or every == bool(stage) or (every and (filters or other)):
        raise OpblameError(
            "show takes either one stage, or --all with -o DIR and no filter",
            "opblame show RUN source; opblame show RUN --all -o DIR; `opblame passes RUN` lists the stages",
        )
    if other and filters.keys() - {"node", "limit"}:
        raise OpblameError("--with takes no filter but --node and --max", "leave the others out")
    with opened(path, model, passes=not other) as run:
        if output:
            answer(
                run.write_stages(output, force=force),
                as_json,
                lambda screen, index: draw_written(screen, index, output),
            )
        elif stage and other:
            both = run.beside(stage, other, **filters)
            answer(both, as_json, lambda screen, shown: draw_levels(screen, shown, wide))
        elif stage:
            answer(run.show(stage, **filters), as_json, lambda screen, shown: draw_show(screen, shown, wide))
