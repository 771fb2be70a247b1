from pathlib import Path
from typing import Any

import click

from opblame.cli.common import PATH, answer, json_option, max_option, model_options, opened


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option("--node", metavar="NAME", help="Only the stages that changed this node.")
@max_option
@json_option
@model_options
def passes(path: Path, node: str | None, limit: int | None, as_json: bool, **model: Any) -> None:
    """The stages: what each changed, and which lost origins.

    Example: opblame passes model.opb --node conv1
    """
    from opblame.views.passes import draw_passes

    with opened(path, model) as run:
        answer(run.passes(node=node, limit=limit or None), as_json, draw_passes)
