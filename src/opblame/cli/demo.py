"""Defines `opblame demo`."""

from pathlib import Path

import click

import opblame
from opblame.cli.printing import print_answer
from opblame.cli.progress import showing_progress
from opblame.cli.shared_options import PATH, force_option, json_option, on_option

_TOP_ROWS = 5


@click.command()
@click.option(
    "-o",
    "--output",
    type=PATH,
    default="demo.opb",
    metavar="RUN",
    help="The capture; by default demo.opb here.",
)
@on_option
@force_option
@json_option
def demo(output: Path, on: str | None, force: bool, as_json: bool) -> None:
    """Record a built-in model, and show where its time goes.

    Example: opblame demo
    """
    from opblame.api.demo import model_beside, page_beside
    from opblame.views.demo import draw_demo

    with showing_progress() as progress:
        run = opblame.demo(output, on, force=force, progress=progress)
    with run:
        top = run.top(limit=_TOP_ROWS)
        slowest_row = next(row for row in top["rows"] if row["nodes"])
        slowest = run.blame(slowest_row["nodes"][0])
        page = page_beside(output)
        model = model_beside(output)
        print_answer(
            slowest, as_json, lambda screen, blamed: draw_demo(screen, top, blamed, output, page, model)
        )
