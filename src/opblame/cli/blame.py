"""Defines `opblame blame`."""

from pathlib import Path
from typing import Any

import click

from opblame.cli.printing import print_answer
from opblame.cli.run_argument import opened_run
from opblame.cli.shared_options import PATH, json_option, model_options, timeline_option


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.argument("what")
@timeline_option
@json_option
@model_options
def blame(path: Path, what: str, as_json: bool, timeline: str | None, **model: Any) -> None:
    """Follow a node, launch, line or address through every stage.

    WHAT is a line of Python such as net.py:12, a node's name, an id from `top`, a part of a kernel's name,
    STAGE:LINE or 0xADDRESS.

    Example: opblame blame model.opb launch:12
    """
    from opblame.views.blame import draw_blame

    with opened_run(path, model, timeline=timeline) as run:
        print_answer(run.blame(what), as_json, draw_blame)
