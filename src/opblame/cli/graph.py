"""Defines `opblame graph`."""

from pathlib import Path
from typing import Any

import click

from opblame.cli.printing import print_answer
from opblame.cli.run_argument import argument_guard, opened_run
from opblame.cli.shared_options import PATH, force_option, json_option, model_options


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="FILE", help="F.svg or F.dot; by default RUN.svg here.")
@click.option("--stage", metavar="STAGE", help="The stage to draw: graph, which is what runs, or source.")
@click.option("--scope", metavar="NAME", help="Draw only the ops in this scope.")
@click.option(
    "--max",
    "limit",
    type=click.IntRange(0),
    metavar="N",
    help="Collapse scopes to stay within N boxes; 0 collapses none.",
)
@force_option
@json_option
@model_options
def graph(
    path: Path,
    output: Path | None,
    stage: str | None,
    scope: str | None,
    limit: int | None,
    force: bool,
    as_json: bool,
    **model: Any,
) -> None:
    """Draw the graph, coloured by time.

    Example: opblame graph model.opb -o model.svg
    """
    from opblame.api.picture import picture_kind
    from opblame.views.picture import draw_graph_written

    file = output or Path(f"{path.absolute().stem}.svg")
    writes_file = output is not None or not as_json
    if writes_file:  # The output is checked before a model is recorded, which can take minutes.
        argument_guard(path, model, force).check(file, picture_kind(file))
    with opened_run(path, model, passes=False) as run:
        picture = run.graph(stage, scope=scope, limit=limit)
    if writes_file:
        picture.save(file, force=force)
    print_answer(picture.data, as_json, lambda screen, drawing: draw_graph_written(screen, drawing, file))
