import sys
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.common import (
    PATH,
    answer,
    force_option,
    json_option,
    model_options,
    progress,
    seed_option,
    timeout_option,
)


@click.command()
@click.argument("model", type=PATH)
@model_options
@click.option(
    "--against", metavar="SETUP", help="Another reference; `reference` shares no kernel with any runtime."
)
@click.option("--rtol", type=float, metavar="R", help="By default it suits the data type.")
@click.option("--atol", type=float, metavar="A", help="By default it suits the type and the values.")
@click.option("--dump", type=PATH, metavar="DIR", help="Save intermediate tensors of both sides as .npy.")
@click.option("--node", "nodes", multiple=True, metavar="NAME", help="For --dump: a node, tensor or pattern.")
@click.option("--repro", type=PATH, metavar="DIR", help="On a mismatch, write a reproducer.")
@seed_option
@timeout_option
@force_option
@json_option
def check(model: Path, as_json: bool, **options: Any) -> None:
    """Whether a setup computes what the reference does; if not, the first node that goes wrong.

    \b
    Example: opblame check model.onnx --on iree,flag=--iree-opt-level=O3
    """
    from opblame.views.check import draw_check
    from opblame.views.screen import command

    with progress() as report:
        result = opblame.check(model, progress=report, **options)
    again = command(*sys.argv[1:], "--repro", "bug")
    answer(result, as_json, lambda screen, checked: draw_check(screen, checked, again))
    if not result["ok"]:
        sys.exit(3 if result["only_rounding"] else 1)
