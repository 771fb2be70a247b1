"""Defines `opblame passes`."""

from pathlib import Path
from typing import Any

import click

from opblame.cli.printing import print_answer
from opblame.cli.run_argument import opened_run
from opblame.cli.shared_options import PATH, json_option, max_option, model_options


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option("--node", metavar="NAME", help="List only the stages that changed this node.")
@max_option
@json_option
@model_options
def passes(path: Path, node: str | None, limit: int | None, as_json: bool, **model: Any) -> None:
    """List the stages, what each changed, and which lost origins.

    Example: opblame passes model.opb --node conv1
    """
    from opblame.views.passes import draw_passes

    with opened_run(path, model) as run:
        print_answer(run.passes(node=node, limit=limit or None), as_json, draw_passes)
