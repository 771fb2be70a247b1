from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.common import PATH, answer, json_option, model_options, opened, progress


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.argument("other", metavar="[RUN_B]", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, metavar="F.html", help="The page; by default RUN.html here.")
@json_option
@model_options
def report(path: Path, other: Path | None, output: Path | None, as_json: bool, **model: Any) -> None:
    """One page that works offline: overview, graph, passes, instructions, memory.

    With RUN_B, or a comparison from `compare -o`, it leads with what changed.

    Example: opblame report model.opb -o model.html
    """
    from opblame.api.destination import destination
    from opblame.store.comparison import is_comparison
    from opblame.views.written import draw_reported

    file = output or Path(f"{path.absolute().stem}.html")
    with ExitStack() as stack:
        runs = [
            each if is_comparison(each) else stack.enter_context(opened(each, model))
            for each in filter(None, (path, other))
        ]
        with progress() as say:
            page = opblame.report(*runs, progress=say)
    page.save(destination(file, path, other, what="page", may_be_pipe=True))
    answer(page.data, as_json, lambda screen, result: draw_reported(screen, result, file))
