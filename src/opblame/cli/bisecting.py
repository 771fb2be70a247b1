"""Defines `opblame bisect`."""

from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.printing import print_answer
from opblame.cli.progress import showing_progress
from opblame.cli.shared_options import (
    PATH,
    input_options,
    json_option,
    seed_option,
    timeout_option,
    tolerance_options,
)


@click.command()
@click.argument("model", type=PATH)
@click.option("--good", required=True, metavar="SETUP", help="A release without the change: ort==1.18.0.")
@click.option("--bad", required=True, metavar="SETUP", help="A release with it, which may be the older one.")
@click.option("--check", is_flag=True, help="Search for a wrong result, and not for a change of time.")
@tolerance_options
@input_options
@seed_option
@timeout_option
@json_option
def bisect(model: Path, as_json: bool, **options: Any) -> None:
    """Find the release of a runtime that changed a model's time or result.

    It installs the releases that it tries.

    \b
    Example: opblame bisect model.onnx --good ort==1.18.0 --bad ort==1.22.0
    """
    from opblame.views.bisection import draw_bisection

    with showing_progress() as progress:
        result = opblame.bisect(model, progress=progress, **options)
    print_answer(result, as_json, draw_bisection)
