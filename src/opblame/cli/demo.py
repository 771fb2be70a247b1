from pathlib import Path

import click

import opblame
from opblame.cli.common import PATH, answer, force_option, json_option, on_option, progress

_ROWS = 5


@click.command()
@click.option("-o", "--output", type=PATH, default="demo.opb", metavar="RUN", help="The capture: demo.opb.")
@on_option
@force_option
@json_option
def demo(output: Path, on: str | None, force: bool, as_json: bool) -> None:
    """The whole story on a built-in model.

    Example: opblame demo
    """
    from opblame.api.demo import page_of
    from opblame.views.demo import draw_demo

    with progress() as report:
        run = opblame.demo(output, on, force=force, progress=report)
    with run:
        top = run.top(limit=_ROWS)
        slowest = run.blame(next(row["nodes"][0] for row in top["rows"] if row["nodes"]))
        answer(
            slowest, as_json, lambda screen, blamed: draw_demo(screen, top, blamed, output, page_of(output))
        )
