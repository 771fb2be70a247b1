"""Defines `opblame onednn`."""

from typing import Any

import click

from opblame.cli.printing import print_notes, print_output
from opblame.cli.shared_options import PATH, force_option, onednn_version_option


@click.command()
@click.argument("log1", type=PATH)
@click.argument("log2", type=PATH)
@click.option(
    "-p",
    "--primitive",
    "--primitive_kind",
    default="all",
    metavar="KIND",
    help="Keep only this kind of primitive, such as conv or convolution.",
)
@click.option(
    "-t", "--threshold", default="0.0", metavar="PCT", help="Keep a row if its Delta is below this."
)
@click.option(
    "-m", "--max", "max_rows", type=click.IntRange(-1), default=-1, metavar="N", help="Print at most N rows."
)
@click.option("-g", "--generate", is_flag=True, help="Write benchdnn_inputs.DRIVER for the rows, from LOG2.")
@click.option("--impl", is_flag=True, help="Add each log's implementation.")
@click.option("-o", "--output", is_flag=True, expose_value=False, help="Does nothing, as in the script.")
@onednn_version_option
@force_option
def onednn(**options: Any) -> None:
    """Compare two logs as oneDNN's verbose log reproducer script does.

    A negative Delta is slower. It writes shape_analysis.csv here. `opblame diff` tells changes from noise.

    Example: opblame onednn old.log new.log -p conv -t -20 -g
    """
    from opblame.api.onednn_command import run_script

    text, notes = run_script(**options)
    print_output(text)
    print_notes(notes)
