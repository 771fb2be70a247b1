"""Defines `opblame compare`."""

import sys
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.exit_status import gate_status
from opblame.cli.printing import print_changes
from opblame.cli.progress import showing_progress
from opblame.cli.shared_options import (
    PATH,
    complete_backend,
    force_option,
    format_option,
    input_options,
    json_option,
    max_option,
    seed_option,
    seeded_weights_option,
    timeout_option,
    verdict_options,
)


@click.command()
@click.argument("model", type=PATH)
@click.argument("model_b", type=PATH, required=False)
@click.option(
    "--on",
    multiple=True,
    metavar="SETUP",
    shell_complete=complete_backend,
    help="Side A's setup, then side B's; or one setup for both.",
)
@input_options
@click.option("--rounds", type=int, metavar="N", help="Run N rounds; by default, until the answer is known.")
@click.option("--budget", type=float, metavar="SECONDS", help="End the rounds after this time.")
@click.option(
    "--no-passes", is_flag=True, help="Do not look for the first pass that differs, which is quicker."
)
@click.option("--no-layers", is_flag=True, help="Do not look at two models' inner tensors, which is quicker.")
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Keep the result, with both sides' captures.")
@click.option("--repro", type=PATH, metavar="DIR", help="Write and try a reproducer of the worst regression.")
@seeded_weights_option
@verdict_options
@format_option
@max_option
@seed_option
@timeout_option
@force_option
@json_option
def compare(
    model: Path,
    no_passes: bool,
    no_layers: bool,
    output_format: str,
    limit: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run two setups or two models in turns, to find what got slower and why.

    ort==1.20.1 as a setup installs that release. Given a file that -o wrote, it prints that result again.

    \b
    Example: opblame compare model.onnx --on ort==1.20.1 --on ort --repro bug
    Example: opblame compare old.onnx new.onnx --on openvino --fail-above 5
    """
    from opblame.views.comparison import comparison_csv, comparison_page

    def print_result(result: Any) -> None:
        page = comparison_page(result, limit is not None)
        print_changes(page, "json" if as_json else output_format, lambda: comparison_csv(result))

    try:
        with showing_progress() as progress:
            result = opblame.compare(
                model,
                passes=not no_passes,
                layers=not no_layers,
                limit=limit or None,
                progress=progress,
                **options,
            )
    except opblame.RunError as error:
        if error.result:  # Some rounds finished before the failure.
            print_result(error.result)
        raise
    print_result(result)
    sys.exit(gate_status(result))
