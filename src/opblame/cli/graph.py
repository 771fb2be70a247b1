from pathlib import Path
from typing import Any

import click

from opblame.cli.common import PATH, answer, force_option, json_option, model_guard, model_options, opened


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="FILE", help="F.svg or F.dot; by default RUN.svg here.")
@click.option("--stage", metavar="STAGE", help="graph, as it runs, or source.")
@click.option("--scope", metavar="NAME", help="Only the ops in this scope.")
@click.option(
    "--max", "limit", type=click.IntRange(0), metavar="N", help="Close scopes beyond N boxes; 0 for none."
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
    """A picture of the graph, coloured by time.

    Example: opblame graph model.opb -o model.svg
    """
    from opblame.api.picture import picture_kind
    from opblame.views.picture import draw_pictured

    file = output or Path(f"{path.absolute().stem}.svg")
    is_written = output or not as_json
    if is_written:  # Before a model is recorded, which can take minutes.
        model_guard(path, model, force).check(file, picture_kind(file))
    with opened(path, model, passes=False) as run:
        picture = run.graph(stage, scope=scope, limit=limit)
    if is_written:
        picture.save(file, force=force)
    answer(picture.data, as_json, lambda screen, drawing: draw_pictured(screen, drawing, file))
