"""Defines `opblame check`."""

import sys
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli import exit_status
from opblame.cli.printing import print_answer
from opblame.cli.progress import showing_progress
from opblame.cli.shared_options import (
    PATH,
    force_option,
    json_option,
    max_option,
    model_options,
    seed_option,
    timeout_option,
    tolerance_options,
)


@click.command()
@click.argument("model", type=PATH)
@click.argument("model_b", type=PATH, required=False)
@model_options
@click.option(
    "--against",
    metavar="SETUP",
    help="The setup to compare with. `reference` shares no kernel with any runtime.",
)
@tolerance_options
@click.option(
    "--min-cosine", type=float, metavar="C", help="Between two models, pass if each output has this cosine."
)
@click.option("--dump", type=PATH, metavar="DIR", help="Save intermediate tensors of both sides as .npy.")
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="NAME",
    help="What --dump saves: a node, a tensor or a pattern; repeatable.",
)
@click.option("--repro", type=PATH, metavar="DIR", help="On a mismatch, write a reproducer.")
@max_option
@seed_option
@timeout_option
@force_option
@json_option
def check(model: Path, limit: int | None, as_json: bool, **options: Any) -> None:
    """Check a setup against a reference, or model B against A, and find the first wrong node.

    --inputs may name a folder of .npz files.

    \b
    Example: opblame check model.onnx --on iree,flag=--iree-opt-level=O3
    Example: opblame check model.onnx model-int8.onnx --inputs samples/
    """
    from opblame.views.check import draw_check
    from opblame.views.screen import command

    with showing_progress() as progress:
        result = opblame.check(model, progress=progress, **options)
    repro_command = command(*sys.argv[1:], "--repro", "bug")
    print_answer(result, as_json, lambda screen, checked: draw_check(screen, checked, repro_command, limit))
    if not result["ok"]:
        sys.exit(exit_status.ONLY_ROUNDING if result["only_rounding"] else exit_status.FAILED)
