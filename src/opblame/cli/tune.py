"""Defines `opblame tune`."""

import signal
import sys
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli import exit_status
from opblame.cli.printing import print_answer
from opblame.cli.progress import showing_progress
from opblame.cli.shared_options import PATH, force_option, json_option, model_options, seed_option


@click.command()
@click.argument("model", type=PATH)
@model_options
@click.option(
    "--budget", type=float, default=300, metavar="SECONDS", help="The time for it all; by default 300."
)
@click.option(
    "--min-cosine",
    type=float,
    metavar="C",
    help="Also try changes that cost accuracy, if each output keeps this cosine.",
)
@click.option("--search-threads", is_flag=True, help="Also try other numbers of threads.")
@click.option("--search-backends", is_flag=True, help="Also try the other installed backends.")
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="DIR",
    help="The folder for a changed model; by default MODEL-tuned here.",
)
@seed_option
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="Give up on one candidate after this long; by default a quarter of the budget.",
)
@force_option
@json_option
def tune(model: Path, as_json: bool, **options: Any) -> None:
    """Search for a faster setup or model, and prove the gain.

    It tries first what the model's profile points at. Ctrl-C gives the best so far, unconfirmed.

    \b
    Example: opblame tune model.onnx --on iree,threads=1
    Example: opblame tune model.onnx --min-cosine 0.99 --inputs samples/ -o tuned
    """
    from opblame.views.tuning import draw_tuned

    with showing_progress() as progress:
        result = opblame.tune(model, progress=progress, **options)
    print_answer(result, as_json, draw_tuned)
    if result["interrupted"]:
        sys.exit(exit_status.SIGNAL_BASE + signal.SIGINT)
