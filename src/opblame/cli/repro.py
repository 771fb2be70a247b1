"""Defines `opblame repro`."""

from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.printing import print_answer
from opblame.cli.progress import showing_progress
from opblame.cli.shared_options import (
    PATH,
    force_option,
    json_option,
    model_options,
    seed_option,
    seeded_weights_option,
    timeout_option,
)


@click.command()
@click.argument("model", type=PATH)
@click.argument("node")
@click.option(
    "-o",
    "--output",
    type=PATH,
    default="repro",
    metavar="DIR",
    help="The folder to write; by default repro here.",
)
@model_options
@click.option("--grow", default=0, metavar="N", help="Add N layers of neighbouring nodes.")
@seeded_weights_option
@seed_option
@timeout_option
@force_option
@json_option
def repro(model: Path, as_json: bool, **options: Any) -> None:
    """Cut a node out of a model, with its real inputs and a script that needs only the runtime.

    \b
    Example: opblame repro model.onnx /layer1/conv2/Conv --on openvino -o bug
    """
    from opblame.views.reproducer import draw_repro

    with showing_progress() as progress:
        result = opblame.repro(model, progress=progress, **options)
    print_answer(result, as_json, draw_repro)
