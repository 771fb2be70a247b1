from pathlib import Path
from typing import Any

import click

from opblame.cli.common import PATH, answer, json_option, model_options, opened


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.argument("what")
@json_option
@model_options
def blame(path: Path, what: str, as_json: bool, **model: Any) -> None:
    """Follow a node, launch, line or address both ways.

    WHAT is a node's name, an id from `top`, a part of a kernel's name, STAGE:LINE or 0xADDRESS.

    Example: opblame blame model.opb launch:12
    """
    from opblame.views.blame import draw_blame

    with opened(path, model) as run:
        answer(run.blame(what), as_json, draw_blame)
