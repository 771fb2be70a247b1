from pathlib import Path
from typing import Annotated

import typer

import opblame
from opblame.cli.common import Json, On, answer, progress

_ROWS = 4


def demo(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="RUN", help="The capture.")] = Path(
        "demo.opb"
    ),
    on: On = None,
    as_json: Json = False,
) -> None:
    """The whole story on a built-in model.

    Example: opblame demo
    """
    from opblame.views.demo import draw_demo

    with progress() as report:
        run = opblame.demo(output, on, progress=report)
    with run:
        top = run.top(limit=_ROWS)
        slowest = run.blame(top["rows"][0]["nodes"][0])
        answer(slowest, as_json, lambda screen, blamed: draw_demo(screen, top, blamed, output))
